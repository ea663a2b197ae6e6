"""Judges score every class for a row.

The three that work on embeddings leave the row's own label out, in closed form, so they cannot
memorise it as a network does.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.method.beliefs import Beliefs, chunks
from protosemi_cli.method.neighbours import centroids, neighbours

Scorer = Callable[[slice], Tensor]  # rows -> scores [rows, K]

LANDMARKS = 768
KERNEL_SHARPNESS = 2.0
RIDGE_PENALTY = 0.5
NEIGHBOURS = 30
NEIGHBOUR_SHARPNESS = 15.0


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
        self.features = _map_rows(points, len(landmarks), lambda rows: kernel(rows) @ whitener)
        self.leverage = torch.linalg.vector_norm(self.features, dim=1, keepdim=True).float().square()
        self.leverage = self.leverage.clamp(max=0.99) * active[:, None]

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        coefficients = beliefs.weighted_sums(self.features, class_count).T

        def score(rows: slice) -> Tensor:
            fitted, own = self.features[rows].float() @ coefficients, self.leverage[rows]
            return (fitted - own * beliefs[rows].dense(class_count)) / (1 - own)

        return score


class NeighbourJudge:
    """The log of the nearest rows' beliefs, weighted by similarity."""

    usual_weight = 0.5

    def __init__(self, points: Tensor, active: Tensor, generator: torch.Generator) -> None:
        similarity, self.index = neighbours(points, active, NEIGHBOURS, generator)
        self.weights = (similarity * NEIGHBOUR_SHARPNESS).softmax(1).nan_to_num()

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        def score(rows: slice) -> Tensor:
            index = self.index[rows]
            theirs = beliefs.probs.index_select(0, index.flatten()).mul_(self.weights[rows].reshape(-1, 1))
            classes = beliefs.classes.index_select(0, index.flatten())
            pooled = Beliefs(classes.view(len(index), -1), theirs.view(len(index), -1))
            return (pooled.dense(class_count) + 0.01).log()

        return score


class PrototypeJudge:
    """Similarity to soft prototypes after whitening, which is close to linear discriminant analysis."""

    usual_weight = 4.0

    def __init__(self, points: Tensor, active: Tensor, generator: torch.Generator) -> None:
        count, width = points.shape
        sample = points[torch.randperm(count, generator=generator)[:20_000]].float()
        variances, axes = torch.linalg.eigh((sample.T @ sample / len(sample)).cpu())
        shrinkage = variances.mean() * (0.3 + 2 * width / count) + 1e-9
        whitener = (axes / (variances.clamp(min=0) + shrinkage).sqrt()).to(points.device)
        self.points = _map_rows(points, width, lambda rows: normalize(rows.float() @ whitener))

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        sums = beliefs.weighted_sums(self.points, class_count)
        squared_lengths = sums.square().sum(1)

        def score(rows: slice) -> Tensor:
            dots, own = self.points[rows].float() @ sums.T, beliefs[rows].dense(class_count)
            return (dots - own) / (squared_lengths - 2 * own * dots + own * own).clamp(min=0.01).sqrt()

        return score


def embedding_judges(names: Sequence[str], embeddings: Tensor, active: Tensor, seed: int) -> list[Judge]:
    kinds: dict[str, Callable[..., Judge]] = {
        "ridge": RidgeJudge,
        "neighbours": NeighbourJudge,
        "prototypes": PrototypeJudge,
    }
    wanted = [kinds[name] for name in names if name in kinds]
    if not wanted:
        return []
    mean = sum(embeddings[rows].float().sum(0) for rows in chunks(*embeddings.shape)) / len(embeddings)
    points = _map_rows(embeddings, embeddings.shape[1], lambda rows: normalize(rows.float() - mean))
    return [kind(points, active, torch.Generator().manual_seed(seed)) for kind in wanted]


def _map_rows(rows: Tensor, width: int, transform: Callable[[Tensor], Tensor]) -> Tensor:
    """The result is kept in float16, which halves the largest arrays of a run."""
    result = rows.new_empty((len(rows), width), dtype=torch.float16)
    for part in chunks(len(rows), max(width, rows.shape[1])):
        result[part] = transform(rows[part])
    return result
