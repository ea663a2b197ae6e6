"""Judges score every class for a row.

The three that work on embeddings leave the row's own label out, in closed form, so they cannot
memorise it as a network does.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.method.beliefs import Beliefs, by_chunks, chunks
from protosemi_cli.method.neighbours import centroids

Scorer = Callable[[slice | Tensor], Tensor]  # rows -> scores [rows, K]

LANDMARKS = 768
KERNEL_SHARPNESS = 2.0
RIDGE_PENALTY = 0.5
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
