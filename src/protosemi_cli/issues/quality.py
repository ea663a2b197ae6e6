"""Images of low quality, judged against the rest of the data. `detail` is a place in KINDS."""

import numpy as np
import pandas as pd
import torch

from protosemi_cli.issues.base import Images, Inspected, Issue

KINDS = ("", "blank", "tiny", "dark", "washed out", "blurred")
BLANK_CONTRAST = 6  # Of 255.
FAR_BELOW = pd.Series({"side": 0.3, "brightness": 0.3, "contrast": 0.3, "sharpness": 0.2})  # Of the median.
OUTLYING_DEVIATIONS = 3.5


def find(data: Inspected, reference: Images | None = None) -> Issue:
    """New images are judged against those of the `reference`."""
    if not data.images:
        return Issue(torch.zeros(len(data.labels), dtype=torch.bool), torch.zeros(len(data.labels), dtype=torch.long))
    ours, usual = _qualities(data.images), _qualities(reference or data.images)
    logs = np.log(usual + 1)
    deviation = 1.48 * (logs - logs.median()).abs().median()
    limit = np.minimum(FAR_BELOW * usual.median(), np.exp(logs.median() - OUTLYING_DEVIATIONS * deviation))
    is_low = ours < limit
    is_blank = (ours["contrast"] <= BLANK_CONTRAST) & (usual["contrast"].median() > 3 * BLANK_CONTRAST)
    is_dark = is_low["brightness"] | (is_low["contrast"] & (ours["brightness"] < usual["brightness"].median() / 2))
    # A clear object on a grey ground has little contrast too, but is not light.
    is_washed_out = is_low["contrast"] & (
        (ours["brightness"] > 0.9 * usual["brightness"].median()) | (ours["contrast"] < limit["contrast"] / 2)
    )
    kind = np.select([is_blank, is_low["side"], is_dark, is_washed_out, is_low["sharpness"]], range(1, len(KINDS)))

    # What much of a class shares is what that class looks like, as with scenes at night.
    labels = pd.Series(data.labels.given.numpy())
    sharing, class_sizes = labels.groupby([labels, kind]).transform("size"), labels.groupby(labels).transform("size")
    kind[(3 * sharing > class_sizes) & (labels >= 0) & (class_sizes > 1)] = 0
    return Issue(torch.from_numpy(kind > 0), torch.from_numpy(kind))


def _qualities(images: Images) -> pd.DataFrame:
    brightest = images.measures["brightest"].astype(float)
    contrast = brightest - images.measures["darkest"]
    sharpness = 255 * images.measures["sharpest"].astype(float) / (contrast + 8)
    return pd.DataFrame(
        {"side": images.short_sides, "brightness": brightest, "contrast": contrast, "sharpness": sharpness}
    )
