"""Copies that share a label: duplicates, frames of one clip, or augmented versions of one image.

They were labelled once, so they are one piece of evidence. Left apart, they would vouch for each other.
"""

import torch
from torch import Tensor

from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.tensors.labels import Labels

IDENTICAL = 0.99
CLOSEST = 3


def originals(graph: NeighbourGraph, labels: Labels, rarer_disputes: float, known: Tensor | None = None) -> Tensor:
    """[N]: the first row of each row's group of copies. `known` [N] names groups that were found in other ways."""
    given, rows, index = labels.given, torch.arange(len(labels)), graph.index
    agrees, may_link = given[index] == given[:, None], labels.is_labelled[index] & labels.is_labelled[:, None]
    may_link &= graph.similarity.isfinite()
    near = _linked(index, _too_alike(1 - graph.similarity, index, agrees, may_link, rarer_disputes) & agrees)
    identical = _linked(index, may_link & agrees & (graph.similarity > IDENTICAL))

    # A group that holds much of its class is the class, and a long chain of near rows is a trend in it.
    class_sizes = group_sizes(given + 1)
    # Wrong labels swell a rare class with scattered rows, which must not make its real members seem a small part.
    coherent_sizes = torch.bincount(given + 1, agrees[:, :CLOSEST].any(1).float())[given + 1]
    groups = [
        torch.where(2 * group_sizes(identical) < class_sizes, identical, rows),
        torch.where((group_sizes(near) <= index.shape[1]) & (2 * group_sizes(near) < coherent_sizes), near, rows),
    ]
    if known is not None:
        same_label = first_rows(torch.where(labels.is_labelled, known * labels.class_count + given, -1 - rows))
        groups.append(torch.where(2 * group_sizes(same_label) < class_sizes, same_label, rows))
    return components(len(rows), rows.repeat(len(groups)), torch.cat(groups))


def group_sizes(groups: Tensor) -> Tensor:
    return torch.bincount(groups)[groups]


def first_rows(keys: Tensor) -> Tensor:
    """[N]: the first row that has each row's key."""
    distinct, groups = keys.unique(return_inverse=True)
    return torch.full_like(distinct, len(keys)).scatter_reduce_(0, groups, torch.arange(len(keys)), "amin")[groups]


def components(count: int, rows: Tensor, others: Tensor) -> Tensor:
    """[count]: the lowest row that each row can reach over the links between `rows` and `others`."""
    lowest = torch.arange(count)
    while not torch.equal(ours := lowest[rows], theirs := lowest[others]):
        lowest.scatter_reduce_(0, ours.maximum(theirs), ours.minimum(theirs), "amin")
        while not torch.equal(lowest, further := lowest[lowest]):
            lowest = further
    return lowest


def _linked(index: Tensor, is_linked: Tensor) -> Tensor:
    return components(len(index), is_linked.nonzero()[:, 0], index[is_linked].long())


def _too_alike(distance: Tensor, index: Tensor, agrees: Tensor, may_link: Tensor, rarer_disputes: float) -> Tensor:
    """[N, k] bool: the pairs in the widest radius within which labels differ far more rarely than just outside.

    Look-alikes that were labelled apart still differ at the noise's rate, and their agreement is evidence.
    """
    reach = distance[:, -1].nan_to_num(posinf=0)  # With too few rows, nothing is near.
    relative = distance.div_(reach[index].clamp_(max=reach[:, None]))
    disputed = ~agrees
    for tenths in range(6, 0, -1):
        inside = may_link & (relative < tenths / 10)
        outside = may_link & ~inside & inside.roll(1, dims=1)  # The next neighbour.
        within = ((inside & disputed).count_nonzero() + 1) / inside.count_nonzero()
        if rarer_disputes * within < (outside & disputed).count_nonzero() / outside.count_nonzero():
            return inside
    return torch.zeros_like(agrees)
