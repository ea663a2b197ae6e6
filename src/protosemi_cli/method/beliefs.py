"""Distributions over classes that keep only each row's likeliest few, so nothing is N × K."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

CANDIDATES = 12
BLANK = -1
CHUNK_CELLS = 1 << 21


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Row ranges small enough for a dense [rows, width] array."""
    size = max(64, CHUNK_CELLS // width)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def by_chunks(work: Callable[[slice], Sequence[Tensor]], count: int, width: int) -> list[Tensor]:
    """Joins the results of `work` over all chunks.

    They go straight into whole arrays: small pieces kept between large temporaries fragment the
    heap, until it holds rows × width after all.
    """
    results: list[Tensor] = []
    for rows in chunks(count, width):
        parts = work(rows)
        results = results or [part.new_empty((count, *part.shape[1:])) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return results


def top_classes(scores: Tensor) -> Tensor:
    """scores [n, K] -> candidate classes [n, C]."""
    rows, class_count = scores.shape
    if class_count <= CANDIDATES:
        return torch.arange(class_count, device=scores.device).expand(rows, -1)
    return scores.topk(CANDIDATES).indices


@dataclass(frozen=True)
class Beliefs:
    classes: Tensor  # [N, C]
    probs: Tensor  # [N, C]

    @staticmethod
    def from_dense(probs: Tensor) -> "Beliefs":
        classes = top_classes(probs)
        return Beliefs(classes, probs.gather(1, classes))

    @staticmethod
    def certain(labels: Tensor) -> "Beliefs":
        """All weight on each label, and none in a blank row."""
        return Beliefs(labels.clamp(min=0)[:, None], (labels != BLANK).float()[:, None])

    @staticmethod
    def join(parts: list["Beliefs"]) -> "Beliefs":
        return Beliefs(torch.cat([part.classes for part in parts]), torch.cat([part.probs for part in parts]))

    def __getitem__(self, rows: Tensor | slice) -> "Beliefs":
        return Beliefs(self.classes[rows], self.probs[rows])

    def dense(self, class_count: int) -> Tensor:
        return self.probs.new_zeros(len(self.probs), class_count).scatter_add_(1, self.classes, self.probs)

    def best(self) -> Tensor:
        return self.classes.gather(1, self.probs.argmax(1, keepdim=True))[:, 0]

    def of(self, labels: Tensor) -> Tensor:
        return (self.probs * (self.classes == labels[:, None])).sum(1)

    def totals(self, class_count: int) -> Tensor:
        return self.probs.new_zeros(class_count).index_add_(0, self.classes.flatten(), self.probs.flatten())

    def only(self, rows: Tensor) -> "Beliefs":
        return self.times(rows[:, None])

    def times(self, factors: Tensor) -> "Beliefs":
        return Beliefs(self.classes, self.probs * factors)

    def settle(self, rows: Tensor, labels: Tensor) -> "Beliefs":
        """Makes the masked rows certain of their labels."""
        first = torch.zeros_like(self.probs)
        first[:, 0] = 1
        mask = rows[:, None]
        return Beliefs(torch.where(mask, labels[:, None], self.classes), torch.where(mask, first, self.probs))

    def weighted_sums(self, features: Tensor, class_count: int) -> Tensor:
        """features [N, D] -> [K, D]: each class's rows, added up by their probability."""
        sums = self.probs.new_zeros(class_count, features.shape[1])
        for rows in chunks(len(features), max(class_count, features.shape[1])):
            sums.addmm_(self[rows].dense(class_count).T, features[rows].float())
        return sums
