"""Approximate nearest neighbours among unit vectors, in time near linear in the rows."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.method.beliefs import by_chunks

CELL_ROWS = 200
CELLS_PER_ROW = 8


def centroids(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """points [N, D] -> [count, D], by two rounds of spherical k-means on a sample."""
    sample = points[torch.randperm(len(points), generator=generator)[: count * 12]].float()
    centres = sample[:count]
    for _ in range(2 if len(sample) > count else 0):
        cells = closest(sample, centres, 1)[1][:, 0]
        centres = normalize((centres * 1e-3).index_add_(0, cells, sample))
    return centres


def closest(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Similarities and indices [n, count] of the nearest points, nearest first."""
    transposed = points.float().T
    similarity, index = by_chunks(
        lambda rows: (queries[rows].float() @ transposed).topk(count), len(queries), max(points.shape)
    )
    return similarity, index


def neighbours(points: Tensor, pool: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Similarities and indices [N, count] of each row's nearest other rows among `pool` [N] bool.

    A row is filed under several nearby cells and searches only its own. Where a cell has too few
    rows, the similarity is -inf.
    """
    centres = centroids(points, max(1, len(points) // CELL_ROWS), generator)
    filed = closest(points, centres, min(CELLS_PER_ROW, len(centres)))[1]

    def by_cell(rows: Tensor, cells: Tensor) -> tuple[Tensor, ...]:
        return rows[cells.argsort(stable=True)].split(torch.bincount(cells, minlength=len(centres)).tolist())

    everyone = torch.arange(len(points), device=points.device)
    members = by_cell(everyone[pool].repeat_interleave(filed.shape[1]), filed[pool].flatten())
    similarity = torch.full((len(points), count + 1), -torch.inf, device=points.device)
    index = torch.zeros_like(similarity, dtype=torch.long)
    for queries, candidates in zip(by_cell(everyone, filed[:, 0]), members, strict=True):
        if len(queries) and len(candidates):
            found = min(count + 1, len(candidates))
            # Thousands of identical rows share one cell; a spread of them is as good as all.
            candidates = candidates[:: 1 + len(candidates) // (8 * CELL_ROWS * CELLS_PER_ROW)]
            similarity[queries, :found], positions = closest(points[queries], points[candidates], found)
            index[queries, :found] = candidates[positions]
    top = similarity.masked_fill(index == everyone[:, None], -torch.inf).topk(count)
    return top.values, index.gather(1, top.indices)
