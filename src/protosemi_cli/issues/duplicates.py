"""Duplicates: the same sample, perhaps resized, recompressed or lightly cropped.

`detail` is the row to keep from each row's group: a sound image, then one with a label, the largest, and the first.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.issues import alignment, quality
from protosemi_cli.issues.base import Images, Inspected, Issue
from protosemi_cli.labels import copies
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.search import nearest
from protosemi_cli.tensors.probs import BLANK

CANDIDATES = 3
SAME_PIXELS = 0.99  # A likeness that settles it, whatever the embeddings say: they mind blur and JPEG's blocks.
SIMILAR_PIXELS, SIMILAR_EMBEDDING = 0.978, 0.75  # Both together, as after a crop.
SAME_EMBEDDING = 0.93  # Where there are no pixels to look at.


def find(data: Inspected) -> Issue:
    count, graph = len(data.labels), data.graph
    rows = torch.arange(count)
    links = [torch.stack([rows, copies.first_rows(torch.from_numpy(pd.factorize(data.contents)[0]))])]
    if data.images:
        links.append(_by_pixels(data.images, graph, is_open=links[0][1] == rows))
    elif graph and tells_samples_apart(graph):
        links.append(pairs(graph.index, graph.similarity > SAME_EMBEDDING))
    groups = copies.components(count, *torch.cat(links, dim=1))

    sides = data.images.short_sides if data.images else np.zeros(count)
    order = torch.from_numpy(
        np.lexsort((-sides, (data.labels.given == BLANK).numpy(), quality.find(data).is_flagged.numpy()))
    )
    kept = order[copies.first_rows(groups[order])][order.argsort()]
    return Issue(kept != rows, kept)


def tells_samples_apart(graph: NeighbourGraph) -> bool:
    """In few dimensions, different samples lie as near to each other as copies do."""
    return graph.projection.dimensions >= Constants.fewest_dimensions


def thumbnails_of(images: Images) -> Tensor:
    return torch.from_numpy(images.measures["thumbnail"].copy())


def pairs(index: Tensor, is_chosen: Tensor) -> Tensor:
    """[2, n]: rows, and their chosen neighbours."""
    return torch.stack([is_chosen.nonzero()[:, 0], index[is_chosen].long()])


def _by_pixels(images: Images, graph: NeighbourGraph | None, is_open: Tensor) -> Tensor:
    """Pixels decide among the pairs that are near in their outlines or in their embeddings."""
    thumbnails, rows = thumbnails_of(images), is_open.nonzero()[:, 0]
    outlines = alignment.outlines(thumbnails[rows])
    similarity, index = nearest(outlines, outlines, CANDIDATES + 1)
    found = [rows[pairs(index, similarity > (0.9 if graph else 0.7))]]
    if graph:
        is_near = graph.similarity > SIMILAR_EMBEDDING
        found.append(pairs(graph.index, is_near & ((is_near & is_open[graph.index]).cumsum(1) <= CANDIDATES)))
    first, second = (
        torch.cat(found, dim=1).sort(0).values.unique(dim=1) if sum(part.numel() for part in found) else found[0]
    )
    first, second = (part[(first != second) & is_open[first] & is_open[second]] for part in (first, second))
    likeness = alignment.likeness(thumbnails[first], thumbnails[second])
    is_copy = likeness > SAME_PIXELS
    if graph:
        is_copy |= (likeness > SIMILAR_PIXELS) & (
            (graph.points[first].float() * graph.points[second]).sum(1) > SIMILAR_EMBEDDING
        )
    return torch.stack([first[is_copy], second[is_copy]])
