"""The neighbour graph. It is built once, and shared by the judges, the checks of the data and the review."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from protosemi_cli.labels.projection import Projection
from protosemi_cli.labels.search import nearest
from protosemi_cli.tensors.chunks import by_chunks

NEIGHBOURS = 30


@dataclass(frozen=True, kw_only=True)
class NeighbourGraph:
    projection: Projection
    points: Tensor  # [N, D] unit vectors.
    index: Tensor  # [N, k] int32: each row's nearest other rows, nearest first.
    similarity: Tensor  # [N, k]; -inf where there is no neighbour.
    original: Tensor  # [N]: the row that stands for each row's group of copies. Only originals are neighbours.
    judges: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)  # Costly to build, so kept.

    @staticmethod
    def build(embeddings: Tensor, whitening: float) -> "NeighbourGraph":
        projection = Projection.fit(embeddings, whitening)
        points, rows = projection(embeddings), torch.arange(len(embeddings))
        similarity, index = _others(*nearest(points, points, NEIGHBOURS + 1), rows, rows)
        return NeighbourGraph(projection=projection, points=points, index=index, similarity=similarity, original=rows)

    @property
    def is_original(self) -> Tensor:
        return self.original == torch.arange(len(self.original))

    def with_copies(self, original: Tensor) -> "NeighbourGraph":
        """Copies leave the lists of neighbours. A row whose list they crowded is searched for again."""
        rows = torch.arange(len(original))
        if torch.equal(original, self.original):
            return self
        similarity, index = _others(self.similarity, self.index, original, original)
        crowded, originals = rows[similarity[:, NEIGHBOURS // 2].isinf()], rows[original == rows]
        if len(crowded):
            again, places = nearest(self.points[crowded], self.points[originals], NEIGHBOURS + 1)
            similarity[crowded], index[crowded] = _others(again, originals[places], original[crowded], original)
        return replace(self, index=index, similarity=similarity, original=original)

    def mean_over_neighbours(self, values: Tensor, count: int) -> Tensor:
        """values [N] -> [N]. A row without neighbours keeps its own."""
        exists = self.similarity[:, :count].isfinite()
        total = (values[self.index[:, :count]] * exists).sum(1)
        return torch.where(exists.any(1), total / exists.sum(1), values)

    def agreement(self, labels: Tensor, count: int = NEIGHBOURS) -> Tensor:
        """[N]: the share of each row's nearest neighbours that have its label."""
        exists = self.similarity[:, :count].isfinite()
        return ((labels[self.index[:, :count]] == labels[:, None]) & exists).sum(1) / exists.sum(1).clamp(min=1)


def _others(similarity: Tensor, index: Tensor, own: Tensor, original: Tensor) -> list[Tensor]:
    """The nearest originals among those found, less the row's `own` original."""

    def work(rows: slice) -> tuple[Tensor, Tensor]:
        found = index[rows]
        is_excluded = (found == own[rows, None]) | (original[found] != found)
        top = similarity[rows].masked_fill(is_excluded, -torch.inf).topk(NEIGHBOURS)
        return top.values, found.gather(1, top.indices).int()

    return by_chunks(work, *index.shape)
