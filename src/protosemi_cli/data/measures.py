"""What the checks need from each image's pixels: a tiny grey copy, its brightness, and its sharpness."""

from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np
from PIL import Image

from protosemi_cli.artifacts.files import digest
from protosemi_cli.data import pixels
from protosemi_cli.data.cache import Store
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.images import Framing
from protosemi_cli.progress import track

THUMBNAIL_SIDE = 32
SIDE_WITHOUT_BACKBONE = 128
EXTREME_SHARE = 0.002  # Of the pixels, so that one hot pixel does not count, and a small object does.
ROWS_AT_ONCE = 1024
MEASURES = np.dtype([
    ("thumbnail", np.uint8, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)),
    ("darkest", np.uint8),
    ("brightest", np.uint8),
    ("sharpest", np.uint16),
])  # fmt: skip


def measure(squares: np.ndarray) -> np.ndarray:
    """[n, size, size, 3] bytes -> [n] of MEASURES."""
    count, size = squares.shape[:2]
    strip = Image.fromarray(squares.reshape(count * size, size, 3)).convert("L")
    grey = np.asarray(strip).reshape(count, size, size).astype(np.int16)
    curvature = (
        4 * grey[:, 1:-1, 1:-1] - grey[:, :-2, 1:-1] - grey[:, 2:, 1:-1] - grey[:, 1:-1, :-2] - grey[:, 1:-1, 2:]
    )
    values, edges = np.sort(grey.reshape(count, -1)), np.sort(np.abs(curvature).reshape(count, -1))
    skipped = int(EXTREME_SHARE * size * size)
    result = np.empty(count, MEASURES)
    small = strip.resize((THUMBNAIL_SIDE, count * THUMBNAIL_SIDE), Image.Resampling.BOX)
    result["thumbnail"] = np.asarray(small).reshape(count, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    result["darkest"], result["brightest"] = values[:, skipped], values[:, -1 - skipped]
    result["sharpest"] = edges[:, -1 - skipped]
    return result


def framing_without_backbone(usual_side: int, framing: Framing) -> Framing:
    """A network from scratch may see only 32 px, at which no photograph looks blurred."""
    return replace(framing, size=max(8, min(SIDE_WITHOUT_BACKBONE, usual_side)))


def remember(framing: Framing, measured: Iterable[tuple[str, np.ndarray]]) -> None:
    """For work that decodes the images anyway."""
    _store(framing).put((content, values.tobytes()) for content, values in measured)


def of_images(data: Dataset, framing: Framing) -> np.ndarray:
    """[N] of MEASURES. Only images that were never measured are decoded."""
    if isinstance(data.inputs, np.ndarray) and data.inputs.shape[1:3] == (framing.size, framing.size):
        starts = range(0, len(data), ROWS_AT_ONCE)
        return np.concatenate([measure(np.asarray(data.inputs[start : start + ROWS_AT_ONCE])) for start in starts])
    rows = {content: row for row, content in enumerate(data.contents)}
    found = dict(_store(framing).get(list(rows)))
    new = [content for content in rows if content not in found]
    results = pixels.in_parallel(lambda content: measure(pixels.square(data, rows[content], framing)[None]), new)
    with track("Measuring", len(new), "images") as advance:
        for content, values in zip(new, results, strict=True):
            found[content] = values.tobytes()
            advance(1)
    _store(framing).put((content, found[content]) for content in new)
    return np.frombuffer(bytearray().join(found[content] for content in data.contents), MEASURES)


def _store(framing: Framing) -> Store:
    return Store(f"measures-{digest(asdict(framing))}")
