"""Leaks: test samples that the training set holds too. `detail` is that training row, and -1 without one.

A second shot of the same scene inflates the accuracy as a copy does, so the bar is lower than for duplicates.
"""

import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.issues import alignment, duplicates
from protosemi_cli.issues.base import Inspected, Issue
from protosemi_cli.labels.search import nearest

SAME_EMBEDDING = 0.85
SAME_SCENE = 1.76  # The embeddings' similarity and the pixels' likeness, added up.


def find(test: Inspected, training: Inspected, test_points: Tensor | None) -> Issue:
    """`test_points` are the test embeddings as the training graph projects them."""
    first_row = pd.Series(range(len(training.contents)), training.contents).groupby(level=0).first()
    source = torch.tensor(first_row.reindex(test.contents, fill_value=-1).to_numpy())

    def add(rows: Tensor, others: Tensor) -> None:
        source[rows] = torch.where(source[rows] < 0, others, source[rows])

    graph = training.graph
    if graph and test_points is not None:
        similarity, index = (part[:, 0] for part in nearest(test_points, graph.points, 1))
        if test.images and training.images:
            rows = (similarity > SAME_SCENE - 1).nonzero()[:, 0]
            rows = rows[similarity[rows] + _likeness(test, rows, training, index[rows]) > SAME_SCENE]
        else:
            rows = ((similarity > SAME_EMBEDDING) & duplicates.tells_samples_apart(graph)).nonzero()[:, 0]
        add(rows, index[rows])
    if test.images and training.images:
        ours, theirs = (
            alignment.outlines(duplicates.thumbnails_of(images)) for images in (test.images, training.images)
        )
        similarity, index = (part[:, 0] for part in nearest(ours, theirs, 1))
        rows = ((similarity > 0.7) & (source < 0)).nonzero()[:, 0]
        rows = rows[_likeness(test, rows, training, index[rows]) > duplicates.SAME_PIXELS]
        add(rows, index[rows])
    return Issue(source >= 0, source)


def _likeness(test: Inspected, rows: Tensor, training: Inspected, others: Tensor) -> Tensor:
    assert test.images and training.images
    return alignment.likeness(
        duplicates.thumbnails_of(test.images)[rows], duplicates.thumbnails_of(training.images)[others]
    )
