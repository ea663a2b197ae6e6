"""Probabilities over classes that keep only each row's likeliest few."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.tensors.chunks import chunks

CANDIDATES = 12
BLANK = -1


def top_classes(scores: Tensor) -> Tensor:
    """scores [n, K] -> candidate classes [n, C]."""
    rows, class_count = scores.shape
    if class_count <= CANDIDATES:
        return torch.arange(class_count, device=scores.device).expand(rows, -1)
    return scores.topk(CANDIDATES).indices


@dataclass(frozen=True)
class TopKProbs:
    classes: Tensor  # [N, C]
    probs: Tensor  # [N, C]

    @staticmethod
    def from_dense(probs: Tensor) -> "TopKProbs":
        classes = top_classes(probs)
        return TopKProbs(classes, probs.gather(1, classes))

    @staticmethod
    def certain(labels: Tensor) -> "TopKProbs":
        """All weight on each label, and none in a blank row."""
        return TopKProbs(labels.clamp(min=0)[:, None], (labels != BLANK).float()[:, None])

    def __getitem__(self, rows: Tensor | slice) -> "TopKProbs":
        return TopKProbs(self.classes[rows], self.probs[rows])

    def to(self, device: torch.device | str) -> "TopKProbs":
        return TopKProbs(self.classes.to(device), self.probs.to(device))

    def dense(self, class_count: int) -> Tensor:
        return self.probs.new_zeros(len(self.probs), class_count).scatter_add_(1, self.classes, self.probs)

    def best(self) -> Tensor:
        return self.classes.gather(1, self.probs.argmax(1, keepdim=True))[:, 0]

    def top(self, count: int) -> "TopKProbs":
        probs, places = self.probs.topk(min(count, self.probs.shape[1]))
        return TopKProbs(self.classes.gather(1, places), probs)

    def of(self, labels: Tensor) -> Tensor:
        return (self.probs * (self.classes == labels[:, None])).sum(1)

    def totals(self, class_count: int) -> Tensor:
        return self.probs.new_zeros(class_count).index_add(0, self.classes.flatten(), self.probs.flatten())

    def only(self, rows: Tensor) -> "TopKProbs":
        return self.times(rows[:, None])

    def times(self, factors: Tensor) -> "TopKProbs":
        return TopKProbs(self.classes, self.probs * factors)

    def settle(self, rows: Tensor, labels: Tensor) -> "TopKProbs":
        """Makes the masked rows certain of their labels."""
        first = torch.zeros_like(self.probs)
        first[:, 0] = 1
        mask = rows[:, None]
        return TopKProbs(torch.where(mask, labels[:, None], self.classes), torch.where(mask, first, self.probs))

    def weighted_sums(self, features: Tensor, class_count: int) -> Tensor:
        """features [N, D] -> [K, D]: each class's rows, added up by their probability."""
        sums = self.probs.new_zeros(class_count, features.shape[1])
        for rows in chunks(len(features), max(class_count, features.shape[1])):
            sums.addmm_(self[rows].dense(class_count).T, features[rows].float())
        return sums
