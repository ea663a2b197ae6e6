"""Approximate nearest neighbours among unit vectors, in time near linear in the rows."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.tensors.chunks import by_chunks, spread

CELL_ROWS = 200
CELLS_PER_ROW = 8
MOST_SEARCHED_WHOLE = 2400


def nearest(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Similarities and indices [n, count] of the nearest points, nearest first. Where too few are found, -inf.

    Each point is filed under several nearby cells, and a query searches only its own cell. Filing is itself a search
    among the cells, so with very many of them it is approximate in turn.
    """
    if min(len(queries), len(points)) <= MOST_SEARCHED_WHOLE and len(points) >= count:
        return exact(queries, points, count)
    centres = centroids(points, max(1, len(points) // CELL_ROWS))
    filed = nearest(points, centres, min(CELLS_PER_ROW, len(centres)))[1]
    homes = filed[:, 0] if queries is points else nearest(queries, centres, 1)[1][:, 0]

    def by_cell(cells: Tensor) -> tuple[Tensor, ...]:
        return cells.argsort(stable=True).split(torch.bincount(cells, minlength=len(centres)).tolist())

    similarity = torch.full((len(queries), count), -torch.inf)
    index = torch.zeros(len(queries), count, dtype=torch.long)
    for asking, entries in zip(by_cell(homes), by_cell(filed.flatten()), strict=True):
        # Thousands of identical rows share one cell; a spread of them is as good as all.
        members = spread(entries // filed.shape[1], 8 * CELL_ROWS * CELLS_PER_ROW)
        if len(asking) and (found := min(count, len(members))):
            similarity[asking, :found], places = exact(queries[asking], points.index_select(0, members), found)
            index[asking, :found] = members[places]
    return similarity, index


def exact(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    if len(points) > len(queries) and len(points) > 16 * MOST_SEARCHED_WHOLE:  # Never copy all the points at once.
        half = len(points) // 2
        (near, first), (far, second) = exact(queries, points[:half], count), exact(queries, points[half:], count)
        top = torch.cat([near, far], 1).topk(count)
        return top.values, torch.cat([first, second + half], 1).gather(1, top.indices)
    transposed = points.float().T
    similarity, index = by_chunks(
        lambda rows: (queries[rows].float() @ transposed).topk(count), len(queries), max(points.shape)
    )
    return similarity, index


def centroids(points: Tensor, count: int) -> Tensor:
    """points [N, D] -> [count, D], by two rounds of spherical k-means on a sample."""
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
    sample = points[order[: count * 12]].float()
    centres = sample[:count]
    for _ in range(2 if len(sample) > count else 0):
        centres = normalize((centres * 1e-3).index_add_(0, nearest(sample, centres, 1)[1][:, 0], sample))
    return centres
