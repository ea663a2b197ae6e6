"""Judges score every class for a row, in rough logits.

The three that work on the neighbour graph leave the row's own label out, in closed form, so they cannot memorise it
as a network does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.search import centroids
from protosemi_cli.tensors.chunks import by_chunks, chunks
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs, top_classes

Scorer = Callable[[slice | Tensor], Tensor]  # rows -> scores [rows, K]

GRAPH_JUDGES = ("ridge", "neighbours", "prototypes")
LANDMARKS = 768
REST_SAMPLE = 6
TAUGHT_CLASSES = 4  # For each row. The others' probabilities cost time and teach next to nothing.
LOGITS_PER_UNIT = 4  # For scores that run from about 0 to 1. The fit moves each judge's weight from there.


@dataclass(frozen=True)
class Scores:
    """Of many classes, each row keeps a few candidates, and a sample that stands for the rest.

    Without the sample, judges would lose nothing by being vague, and would never find a label unlikely.
    """

    classes: Tensor  # [N, C + S]
    all_values: Tensor  # [N, C + S, J]
    rest_offsets: Tensor  # [N, S]: the log of how many classes each sampled one stands for.

    def __getitem__(self, rows: Tensor) -> "Scores":
        return Scores(self.classes[rows], self.all_values[rows], self.rest_offsets[rows])

    @property
    def candidates(self) -> Tensor:
        return self.classes[:, : self.classes.shape[1] - self.rest_offsets.shape[1]]

    @property
    def values(self) -> Tensor:
        return self.all_values[:, : self.candidates.shape[1]]


class Judge(Protocol):
    def fit(self, beliefs: TopKProbs, class_count: int) -> Scorer: ...


@dataclass(frozen=True)
class ProbabilityJudge:
    """Probabilities from elsewhere: the network being trained, or the user's own model."""

    predictions: TopKProbs
    class_weights: Tensor | None = None  # In a loss they make rare classes seem common, which the judge undoes.

    def fit(self, beliefs: TopKProbs, class_count: int) -> Scorer:
        offsets = 0 if self.class_weights is None else self.class_weights.log()

        def score(rows: slice | Tensor) -> Tensor:
            kept = self.predictions[rows]
            # Of many classes, those that were not kept are less likely than the last that was, but not impossible.
            floor = kept.probs.amin(1, keepdim=True) / 2
            return (kept.dense(class_count).maximum(floor) + 1e-6).log() - offsets

        return score


class RidgeJudge:
    """Kernel ridge regression on Nyström features."""

    def __init__(self, points: Tensor, is_heard: Tensor, constants: Constants) -> None:
        landmarks = centroids(points, LANDMARKS)

        def kernel(rows: Tensor) -> Tensor:
            return (rows.float() @ landmarks.T).sub_(1).mul_(constants.kernel_sharpness).exp_()

        gram = constants.ridge_penalty * (kernel(landmarks) + 0.01 * torch.eye(len(landmarks))).double()
        # Centred in float32, then restored in float64: the raw products would round the penalty away.
        mean = kernel(landmarks).mean(0)
        total = torch.zeros(len(landmarks), dtype=torch.float64)
        for rows in chunks(len(points), len(landmarks)):
            centred = kernel(points[rows][is_heard[rows]]) - mean
            gram += centred.T @ centred
            total += centred.sum(0)
        offset = mean.double()
        gram += total.outer(offset) + offset.outer(total) + int(is_heard.sum()) * offset.outer(offset)
        # A little more on the diagonal outweighs the rounding, where few dimensions make the kernel nearly singular.
        gram.diagonal().mul_(1 + 1e-7)
        whitener = torch.linalg.inv(torch.linalg.cholesky(gram)).T.float()

        def work(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            """The features are a run's largest array, so each is kept as a byte, with a scale for its row."""
            features = kernel(points[rows]) @ whitener
            scales = features.abs().amax(1, keepdim=True) / 127
            codes = features.div_(scales).round_()
            return codes.to(torch.int8), scales, (codes.norm(dim=1, keepdim=True) * scales).square()

        self.codes, self.scales, leverage = by_chunks(work, len(points), max(len(landmarks), points.shape[1]))
        self.leverage = leverage.clamp(max=0.99) * is_heard[:, None]

    def fit(self, beliefs: TopKProbs, class_count: int) -> Scorer:
        coefficients = beliefs.times(self.scales).weighted_sums(self.codes, class_count).T

        def score(rows: slice | Tensor) -> Tensor:
            fitted, own = self.codes[rows].float() @ coefficients * self.scales[rows], self.leverage[rows]
            return LOGITS_PER_UNIT * (fitted - own * beliefs[rows].dense(class_count)) / (1 - own)

        return score


class NeighbourJudge:
    """The log of the nearest rows' beliefs, weighted by similarity."""

    def __init__(self, graph: NeighbourGraph, is_heard: Tensor, constants: Constants) -> None:
        self.index = graph.index
        closeness = (graph.similarity * constants.neighbour_sharpness).masked_fill_(~is_heard[graph.index], -torch.inf)
        self.weights = closeness.softmax(1).nan_to_num_()

    def fit(self, beliefs: TopKProbs, class_count: int) -> Scorer:
        def score(rows: slice | Tensor) -> Tensor:
            index = self.index[rows]
            theirs = beliefs.probs.index_select(0, index.flatten()).mul_(self.weights[rows].reshape(-1, 1))
            classes = beliefs.classes.index_select(0, index.flatten())
            pooled = TopKProbs(classes.view(len(index), -1), theirs.view(len(index), -1))
            return (pooled.dense(class_count) + 0.01).log() / 2

        return score


class PrototypeJudge:
    """Similarity to soft prototypes after full whitening, which is close to linear discriminant analysis."""

    def __init__(self, graph: NeighbourGraph) -> None:
        """The whitened unit vectors are never stored: the whitening is folded into the prototypes."""
        self.points, self.whitener = graph.points, graph.projection.rest_of_whitening
        (lengths,) = by_chunks(lambda rows: [(self.points[rows] * self.whitener).norm(dim=1)], *self.points.shape)
        self.scales = torch.where(lengths > 1e-4 * lengths.max(), 1 / lengths, 0)[:, None]

    def fit(self, beliefs: TopKProbs, class_count: int) -> Scorer:
        sums = beliefs.times(self.scales).weighted_sums(self.points, class_count) * self.whitener
        directions, squared_lengths = (sums * self.whitener).T, sums.square().sum(1)

        def score(rows: slice | Tensor) -> Tensor:
            dots, own = self.points[rows].float() @ directions * self.scales[rows], beliefs[rows].dense(class_count)
            lengths = (squared_lengths - 2 * own * dots + own * own).clamp(min=0.01).sqrt()
            return LOGITS_PER_UNIT * (dots - own) / lengths

        return score


@dataclass(frozen=True)
class Judges:
    """Judges together. They hear one row of each group of copies, and give that row's scores to the whole group."""

    members: Sequence[Judge]
    labels: Labels
    original: Tensor

    @staticmethod
    def on_graph(graph: NeighbourGraph, labels: Labels, names: Sequence[str], constants: Constants) -> "Judges":
        is_heard = labels.is_active & graph.is_original
        makers: dict[str, Callable[[], Judge]] = {
            "ridge": lambda: RidgeJudge(graph.points, is_heard, constants),
            "neighbours": lambda: NeighbourJudge(graph, is_heard, constants),
            "prototypes": lambda: PrototypeJudge(graph),
        }
        keys = {name: (name, constants, hash(is_heard.numpy().tobytes())) for name in makers if name in names}
        graph.judges.update({key: makers[name]() for name, key in keys.items() if key not in graph.judges})
        return Judges([graph.judges[key] for key in keys.values()], labels, graph.original)

    def plus(self, *others: Judge) -> "Judges":
        return Judges([*self.members, *others], self.labels, self.original)

    @property
    def is_heard(self) -> Tensor:
        return self.labels.is_active & (self.original == torch.arange(len(self.original)))

    def score(self, beliefs: TopKProbs, candidates: Tensor | None = None, weights: Tensor | None = None) -> Scores:
        """Unless they are given, the candidates are the classes that were voted for and the likeliest others.

        `weights` [J] are the judges' weights as far as they are known.
        """
        labels, class_count = self.labels, self.labels.class_count
        taught = beliefs.top(TAUGHT_CLASSES).only(self.is_heard)
        scorers = [judge.fit(taught, class_count) for judge in self.members]

        def work(rows: slice) -> tuple[Tensor, ...]:
            dense = torch.stack([score(rows) for score in scorers], dim=1)
            copies = (self.original[rows] != torch.arange(rows.start, rows.stop)).nonzero()[:, 0]
            if len(copies):
                dense[copies] = torch.stack([score(self.original[rows][copies]) for score in scorers], dim=1)
            logits = dense.sum(1) if weights is None else weights @ dense
            if candidates is None:
                classes = top_classes(logits + 1e3 * labels.votes.counts(rows, class_count))
            else:
                classes = candidates[rows]
            rest, offsets = _sample_of_rest(logits, classes)
            classes = torch.cat([classes, rest], dim=1)
            return classes, dense.gather(2, classes[:, None, :].expand(-1, len(scorers), -1)).transpose(1, 2), offsets

        return Scores(*by_chunks(work, len(labels), max(class_count, 1024)))


def _sample_of_rest(logits: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Classes [n, S] that are not candidates, drawn by importance at even steps, and the logs of their weights."""
    if candidates.shape[1] == logits.shape[1]:
        return candidates[:, :0], logits[:, :0]
    probs = logits.scatter(1, candidates, -torch.inf).softmax(1)
    steps = ((torch.arange(REST_SAMPLE) + 0.5) / REST_SAMPLE).repeat(len(logits), 1)
    drawn = torch.searchsorted(probs.cumsum(1), steps)
    return drawn, -(REST_SAMPLE * probs.gather(1, drawn)).log()
