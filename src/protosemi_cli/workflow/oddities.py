"""Signs in the features that the input is not what its owner thinks."""

from collections.abc import Sequence

import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.progress import note
from protosemi_cli.tensors.chunks import spread
from protosemi_cli.tensors.labels import Labels

ODD_SCALE = 100  # Times the median column's.
SCATTERED = 0.25  # A class's neighbours agree with it less than this share of what is usual, beyond chance.


def check_features(
    data: Dataset, inputs: Tensor, labels: Labels, graph: NeighbourGraph | None, classes: Sequence[str], config: Config
) -> None:
    if data.is_embedded:
        _note_odd_columns(spread(inputs, 5000).cpu().float())
    doubtful = [code for code, name in enumerate(classes) if names.DOUBTFUL.fullmatch(name)]
    if doubtful and len(classes) > 2 and config.doubtful_labels == "check" and not config.subset:
        _check_doubtful_labels(doubtful, labels, graph, classes)


def _note_odd_columns(sample: Tensor) -> None:
    steps, deviation = sample.diff(dim=0), sample.std(0, correction=0)
    counts_rows = ((steps > 0).all(0) | (steps < 0).all(0)) & (len(sample) > 20)
    is_large = (deviation > ODD_SCALE * deviation.median()) & (deviation.median() > 0) & ~counts_rows
    for is_odd, remark in (
        (counts_rows, "looks like a row number. Remove it if it is one"),
        (is_large, "has a far larger scale than the others. All are standardised, so it counts no more than they do"),
    ):
        if is_odd.any():
            columns = ", ".join(map(str, is_odd.nonzero()[:10, 0].tolist()))
            note(f"Column {columns} of the features (from 0) {remark}.")


def _check_doubtful_labels(
    doubtful: list[int], labels: Labels, graph: NeighbourGraph | None, classes: Sequence[str]
) -> None:
    """`NA` may be North America. If so, its samples resemble each other, as those of any class do."""
    if graph is None:
        note(
            f"The label {listing(classes[code] for code in doubtful)} is read as a class. If it means unlabelled, "
            "give --blank-label."
        )
        return
    given, sizes = labels.given[labels.is_labelled], labels.class_sizes()
    shares = sizes / sizes.sum()
    agreement = torch.bincount(given, graph.agreement(labels.given, 5)[labels.is_labelled], len(classes)) / sizes
    cohesion = (agreement - shares) / (1 - shares)
    usual = cohesion[[code for code in range(len(classes)) if code not in doubtful] or doubtful].median()
    for code in doubtful:
        if cohesion[code] < SCATTERED * usual:
            raise ProtosemiError(
                f"The {sizes[code]:,} samples labelled {classes[code]!r} are scattered among the other classes, so it "
                f"seems to mean unlabelled. If so, give --blank-label={classes[code]}. If it is a class, give "
                "--set doubtful_labels=keep."
            )
