"""Synthetic label noise, by the conventions of the papers that report it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from protosemi_cli.data import names, pixels
from protosemi_cli.data.dataset import Dataset, votes_of
from protosemi_cli.data.images import Framing
from protosemi_cli.errors import ProtosemiError

KINDS = ("symmetric", "asymmetric", "instance")
INSTANCE_RATE_DEVIATION = 0.1


def parse(spec: str) -> tuple[str, float]:
    kind, _, rate = spec.partition(":")
    try:
        if kind in KINDS and 0 <= float(rate) <= 1:
            return kind, float(rate)
    except ValueError:
        pass
    raise ProtosemiError(f"--noise cannot be {spec!r}. Valid: {', '.join(KINDS)}, then `:` and a rate from 0 to 1.")


def inject(data: Dataset, spec: str, seed: int, usual_mistakes: Callable[[], dict[str, str]] | None) -> Dataset:
    """The original labels become the truth, unless the source knows better ones."""
    kind, rate = parse(spec)
    random = np.random.default_rng(seed)
    classes, original = data.classes(), data.given()
    codes = names.encode(original, classes)
    if kind == "instance":
        wrong = _instance_mistakes(_features(data), codes, len(classes), random)
        chance = _truncated_normal(rate, len(data), random)
    elif kind == "symmetric":  # Redrawn from all classes, its own included, as in DivideMix.
        wrong, chance = random.integers(len(classes), size=len(data)), np.full(len(data), rate)
    else:
        ordered = sorted(classes)
        mistakes = usual_mistakes() if usual_mistakes else dict(zip(ordered, ordered[1:] + ordered[:1], strict=True))
        wrong = names.encode([mistakes.get(name, name) for name in classes], classes)[codes]
        chance = np.full(len(data), rate)
    noisy = np.where((random.random(len(data)) < chance) & (codes >= 0), wrong, codes)
    truth = original if data.truth is None else data.truth
    return replace(data, votes=votes_of(names.decode(noisy, classes)), truth=truth, known_classes=classes)


def _features(data: Dataset) -> np.ndarray:
    if isinstance(data.inputs, np.ndarray) and data.is_embedded:
        return data.inputs
    return pixels.byte_images(data, Framing(32)).reshape(len(data), -1)


def _instance_mistakes(features: np.ndarray, codes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Xia et al. (2020), Algorithm 2: a softmax over a random projection of the input, one for each class."""
    scale = 255 if features.dtype == np.uint8 else 1
    wrong = codes.copy()
    for code in range(count):
        rows = np.flatnonzero(codes == code)
        logits = features[rows] @ random.standard_normal((features.shape[1], count), dtype=np.float32) / scale
        logits[:, code] = -np.inf
        wrong[rows] = (logits + random.gumbel(size=logits.shape)).argmax(1)
    return wrong


def _truncated_normal(mean: float, count: int, random: np.random.Generator) -> np.ndarray:
    values = np.full(count, -1.0)
    while (outside := (values < 0) | (values > 1)).any():
        values[outside] = random.normal(mean, INSTANCE_RATE_DEVIATION, outside.sum())
    return values
