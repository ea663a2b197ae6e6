"""Judges score every class for a row.

The three that work on embeddings leave the row's own label out, in closed form, so they cannot
memorise it as a network does. They leave out those of its near-copies too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.method import copies
from protosemi_cli.method.beliefs import Beliefs, by_chunks, chunks
from protosemi_cli.method.labels import Labels
from protosemi_cli.method.neighbours import centroids, neighbours

Scorer = Callable[[slice | Tensor], Tensor]  # rows -> scores [rows, K]

LANDMARKS = 768
KERNEL_SHARPNESS = 2.0
RIDGE_PENALTY = 0.5
NEIGHBOURS = 30
NEIGHBOUR_SHARPNESS = 15.0
CROWDING_COPIES = 0.1  # From this share of the rows, copies crowd out other neighbours.


class Judge(Protocol):
    usual_weight: float  # Turns its scores into rough logits; the noise model fits it from there.

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer: ...


class NetworkJudge:
    usual_weight = 1.0

    def __init__(self, predictions: Beliefs, class_weights: Tensor | None = None) -> None:
        """Class weights in the loss make rare classes seem common, which the judge undoes."""
        self.predictions = predictions
        self.offsets = 0 if class_weights is None else class_weights.log()

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        return lambda rows: (self.predictions[rows].dense(class_count) + 1e-6).log() - self.offsets


class RidgeJudge:
    """Kernel ridge regression on Nyström features."""

    usual_weight = 4.0

    def __init__(self, points: Tensor, active: Tensor, generator: torch.Generator) -> None:
        landmarks = centroids(points, LANDMARKS, generator)

        def kernel(rows: Tensor) -> Tensor:
            return (rows.float() @ landmarks.T).sub_(1).mul_(KERNEL_SHARPNESS).exp_()

        identity = torch.eye(len(landmarks), device=points.device)
        gram = RIDGE_PENALTY * (kernel(landmarks) + 0.01 * identity).cpu().double()
        # Centred in float32, then restored in float64: the raw products would round the penalty away.
        mean = kernel(landmarks).mean(0)
        total = torch.zeros(len(landmarks), dtype=torch.float64)
        for rows in chunks(len(points), len(landmarks)):
            centred = kernel(points[rows][active[rows]]) - mean
            gram += (centred.T @ centred).cpu()
            total += centred.sum(0).cpu()
        offset = mean.cpu().double()
        gram += total.outer(offset) + offset.outer(total) + int(active.sum()) * offset.outer(offset)
        whitener = torch.linalg.inv(torch.linalg.cholesky(gram)).T.float().to(points.device)

        def work(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            """The features are a run's largest array, so each is kept as a byte, with a scale for its row."""
            features = kernel(points[rows]) @ whitener
            scales = features.abs().amax(1, keepdim=True) / 127
            codes = features.div_(scales).round_()
            return codes.to(torch.int8), scales, (codes.norm(dim=1, keepdim=True) * scales).square()

        self.codes, self.scales, leverage = by_chunks(work, len(points), max(len(landmarks), points.shape[1]))
        self.leverage = leverage.clamp(max=0.99) * active[:, None]

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        coefficients = beliefs.times(self.scales).weighted_sums(self.codes, class_count).T

        def score(rows: slice | Tensor) -> Tensor:
            fitted, own = self.codes[rows].float() @ coefficients * self.scales[rows], self.leverage[rows]
            return (fitted - own * beliefs[rows].dense(class_count)) / (1 - own)

        return score


class NeighbourJudge:
    """The log of the nearest rows' beliefs, weighted by similarity."""

    usual_weight = 0.5

    def __init__(self, similarity: Tensor, index: Tensor, active: Tensor) -> None:
        self.index = index.int()
        self.weights = (similarity * NEIGHBOUR_SHARPNESS).masked_fill_(~active[index], -torch.inf).softmax(1)
        self.weights.nan_to_num_()

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        def score(rows: slice | Tensor) -> Tensor:
            index = self.index[rows]
            theirs = beliefs.probs.index_select(0, index.flatten()).mul_(self.weights[rows].reshape(-1, 1))
            classes = beliefs.classes.index_select(0, index.flatten())
            pooled = Beliefs(classes.view(len(index), -1), theirs.view(len(index), -1))
            return (pooled.dense(class_count) + 0.01).log()

        return score


class PrototypeJudge:
    """Similarity to soft prototypes after whitening, which is close to linear discriminant analysis."""

    usual_weight = 4.0

    def __init__(self, embeddings: Tensor, mean: Tensor, generator: torch.Generator) -> None:
        """The whitened unit vectors are never stored: the whitening is folded into the prototypes."""
        count, width = embeddings.shape
        sample = normalize(embeddings[torch.randperm(count, generator=generator)[:20_000]].float() - mean)
        variances, axes = torch.linalg.eigh((sample.T @ sample / len(sample)).cpu())
        shrinkage = variances.mean() * (0.3 + 2 * width / count) + 1e-9
        whitener = (axes / (variances.clamp(min=0) + shrinkage).sqrt()).to(mean.device)
        (lengths,) = by_chunks(lambda rows: [((embeddings[rows] - mean) @ whitener).norm(dim=1)], count, width)
        self.scales = torch.where(lengths > 1e-4 * lengths.max(), 1 / lengths, 0)[:, None]
        self.embeddings, self.mean, self.whitener = embeddings, mean, whitener

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        scaled = beliefs.times(self.scales)
        sums = scaled.weighted_sums(self.embeddings, class_count) - scaled.totals(class_count).outer(self.mean)
        sums = sums @ self.whitener
        directions, squared_lengths = self.whitener @ sums.T, sums.square().sum(1)

        def score(rows: slice | Tensor) -> Tensor:
            dots = (self.embeddings[rows].float() @ directions - self.mean @ directions) * self.scales[rows]
            own = beliefs[rows].dense(class_count)
            return (dots - own) / (squared_lengths - 2 * own * dots + own * own).clamp(min=0.01).sqrt()

        return score


class OnOriginals:
    """A judge that hears one row of each group of copies, and gives all of them that row's scores."""

    def __init__(self, judge: Judge, original: Tensor, is_heard: Tensor) -> None:
        self.judge, self.original, self.is_heard = judge, original, is_heard
        self.usual_weight = judge.usual_weight

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        score = self.judge.fit(beliefs.only(self.is_heard), class_count)
        return lambda rows: score(self.original[rows])


@dataclass(frozen=True)
class Panel:
    judges: list[Judge]
    is_crowded: bool = False  # With copies, whose labels a network sees several times an epoch.


def embedding_judges(names: Sequence[str], embeddings: Tensor, labels: Labels, seed: int) -> Panel:
    def draws() -> torch.Generator:
        return torch.Generator().manual_seed(seed)

    mean = torch.stack([embeddings[rows].float().sum(0) for rows in chunks(*embeddings.shape)]).sum(0) / len(embeddings)
    (points,) = by_chunks(lambda rows: [normalize(embeddings[rows].float() - mean).half()], *embeddings.shape)
    nearest = neighbours(points, labels.active, NEIGHBOURS, draws())
    original = copies.originals(*nearest, labels)
    is_heard = labels.active & (original == torch.arange(len(points), device=points.device))
    if is_crowded := bool(is_heard.sum() < (1 - CROWDING_COPIES) * labels.active.sum()):
        nearest = neighbours(points, is_heard, NEIGHBOURS, draws())

    judges: list[Judge] = [NeighbourJudge(*nearest, is_heard)] if "neighbours" in names else []
    del nearest
    if "ridge" in names:
        judges.append(RidgeJudge(points, is_heard, draws()))
    if "prototypes" in names:
        judges.append(PrototypeJudge(embeddings, mean, draws()))
    return Panel([OnOriginals(judge, original, is_heard) for judge in judges], is_crowded)
