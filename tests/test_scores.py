"""Floors under the quality of the results, on seeded data. Each is what version 0.2.0 scored, less two points."""

from pathlib import Path

import pytest
from helpers import blobs, result_of

FOUR_JUDGES = ["--set=judges=[ridge,neighbours,prototypes,network]"]
CASES = {
    "heavy noise": ({"sizes": (400,) * 5, "noise": 0.4, "spread": 1.5}, []),
    "light noise": ({"sizes": (400,) * 5, "noise": 0.08, "spread": 1.5}, []),
    "long tail": ({"sizes": (900, 400, 150, 60, 30), "noise": 0.15, "spread": 1.2}, []),
    "four judges": ({"sizes": (400,) * 5, "noise": 0.3, "spread": 1.5}, FOUR_JUDGES),
}
# F1, AUROC, the share of right labels afterwards, and balanced test accuracy.
SCORES = {
    "four judges": (0.882, 0.988, 0.897, 0.847),
    "heavy noise": (0.908, 0.984, 0.899, 0.847),
    "light noise": (0.718, 0.992, 0.946, 0.847),
    "long tail": (0.909, 0.996, 0.966, 0.953),
}


@pytest.mark.parametrize("case", CASES)
def test_scores_stay_above_their_floors(case):
    shape, settings = CASES[case]
    data = blobs(Path(), **shape)
    result = result_of("run", *data.source, *data.test_set, "--truth", "truth.csv", *settings)
    found = result["report"]["detection"]
    scores = found["f1"], found["auroc"], 1 - found["wrong_after"], result["eval"]["balanced_accuracy"]
    assert all(score > floor - 0.02 for score, floor in zip(scores, SCORES[case], strict=True)), scores
