"""What every check is given, and what it returns."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.tensors.labels import Labels


@dataclass(frozen=True, kw_only=True)
class Images:
    measures: np.ndarray  # [N], as `data/measures.py` makes them.
    short_sides: np.ndarray  # [N]


@dataclass(frozen=True, kw_only=True)
class Inspected:
    """A check uses the parts that it needs. The label model exists only from the first split on."""

    labels: Labels
    contents: np.ndarray  # [N] digests.
    graph: NeighbourGraph | None = None
    images: Images | None = None
    model: LabelModel | None = None

    @staticmethod
    def by(model: LabelModel) -> "Inspected":
        return Inspected(labels=model.labels, contents=np.empty(0), graph=model.graph, model=model)


@dataclass(frozen=True)
class Issue:
    """One entry for each thing that the check looks at: a row, or for some checks a class or a voter."""

    is_flagged: Tensor
    detail: Tensor  # What the check's own file says: a score, a kind, or another row.
