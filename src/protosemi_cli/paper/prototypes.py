"""Prototypes (Eq. 4) and each row's similarity to them (Eq. 5)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.paper.partition import Partition
from protosemi_cli.tensors.chunks import by_chunks, chunks


@dataclass(frozen=True)
class Nearest:
    label: Tensor  # [N]: the class of the most similar prototype.
    similarity: Tensor  # [N]: the cosine similarity to it.
    runner_up: Tensor  # [N]: the similarity to the second most similar.

    @staticmethod
    def from_scores(scores: dict[str, Tensor]) -> "Nearest":
        return Nearest(scores["nearest"], scores["similarity"], scores["runner_up"])

    def as_scores(self) -> dict[str, Tensor]:
        return {"nearest": self.label, "similarity": self.similarity, "runner_up": self.runner_up}


def prototypes(embeddings: Tensor, partition: Partition, class_count: int) -> Tensor:
    """embeddings [N, D] -> [K, D]: the mean of each class's confident rows."""
    sums = torch.zeros(class_count, embeddings.shape[1])
    for rows in chunks(*embeddings.shape):
        confident = partition.confident[rows]
        sums.index_add_(0, partition.label[rows][confident], embeddings[rows][confident].float())
    counts = torch.bincount(partition.label[partition.confident], minlength=class_count)
    return sums / counts.clamp(min=1)[:, None]


def nearest(embeddings: Tensor, centres: Tensor) -> Nearest:
    """In float32: bf16 moves in steps of 0.004 near α."""
    directions, empty = normalize(centres).T, ~centres.any(1)

    def work(rows: slice) -> tuple[Tensor, ...]:
        top = (normalize(embeddings[rows].float()) @ directions).masked_fill(empty, -1).topk(2)
        return top.indices[:, 0], *top.values.clamp(-1, 1).unbind(1)

    return Nearest(*by_chunks(work, len(embeddings), max(centres.shape)))


def similarities(embeddings: Tensor, centres: Tensor, classes: Tensor) -> Tensor:
    """classes [N, C] -> [N, C]: each row's similarity to those classes' prototypes."""
    directions = normalize(centres).T

    def work(rows: slice) -> list[Tensor]:
        return [(normalize(embeddings[rows].float()) @ directions).gather(1, classes[rows])]

    return by_chunks(work, len(embeddings), max(centres.shape))[0]
