"""Near-copies that share a label: duplicates, frames of one clip, or augmented versions of one image.

They were labelled once, so they are one piece of evidence. Left apart, they would vouch for each other.
"""

import torch
from torch import Tensor

from protosemi_cli.method.labels import Labels

RADII = (0.6, 0.5, 0.4, 0.3, 0.2, 0.1)  # As shares of the distance to the farthest neighbour.
RARER_DISPUTES = 8
IDENTICAL = 0.99


def originals(similarity: Tensor, index: Tensor, labels: Labels) -> Tensor:
    """From the neighbours [N, k], nearest first, to [N]: the first row of each row's group of copies."""
    given, is_open = labels.given, labels.teachers & ~labels.fixed
    agrees, may_link = given[index] == given[:, None], is_open[index] & is_open[:, None]
    rows = torch.arange(len(given), device=given.device)
    near = _components(index, _too_alike(1 - similarity, index, agrees, may_link) & agrees)
    identical = _components(index, may_link & agrees & (similarity > IDENTICAL))

    # A group that holds much of its class is the class, and a long chain of near rows is a trend in it.
    class_sizes = _group_sizes(given + 1)
    first = torch.where(2 * _group_sizes(identical) < class_sizes, identical, rows)
    are_copies = (_group_sizes(near) <= index.shape[1]) & (2 * _group_sizes(near) < class_sizes)
    return torch.where(are_copies, near, rows)[first]


def _too_alike(distance: Tensor, index: Tensor, agrees: Tensor, may_link: Tensor) -> Tensor:
    """[N, k] bool: the pairs in the widest radius within which labels differ far more rarely than just outside.

    Look-alikes that were labelled apart still differ at the noise's rate, and their agreement is evidence.
    """
    reach = distance[:, -1].nan_to_num(posinf=0)  # With too few rows, nothing is near.
    reach = torch.minimum(reach[:, None], reach[index])
    for radius in RADII:
        inside = may_link & (distance < radius * reach)
        outside = may_link & ~inside & inside.roll(1, dims=1)  # The next neighbour.
        if RARER_DISPUTES * ((inside & ~agrees).sum() + 1) / inside.sum() < (outside & ~agrees).sum() / outside.sum():
            return inside
    return torch.zeros_like(agrees)


def _group_sizes(groups: Tensor) -> Tensor:
    return torch.bincount(groups)[groups]


def _components(index: Tensor, is_linked: Tensor) -> Tensor:
    """[N]: the lowest row that each row can reach."""
    rows, others = is_linked.nonzero()[:, 0], index[is_linked]
    lowest = torch.arange(len(index), device=index.device)
    while not torch.equal(ours := lowest[rows], theirs := lowest[others]):
        lowest.scatter_reduce_(0, ours.maximum(theirs), ours.minimum(theirs), "amin")
        while not torch.equal(lowest, further := lowest[lowest]):
            lowest = further
    return lowest
