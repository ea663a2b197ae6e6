"""Everything that a run has found, as it stands after the decisions so far."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.decisions.log import Standing
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.labels.questions import WrongLeft
from protosemi_cli.report.labels import Geometry


@dataclass(frozen=True, kw_only=True)
class Findings:
    config: Config
    classes: list[str]
    model: LabelModel
    geometry: Geometry
    table: pd.DataFrame  # The labels table, in the order of the samples.
    test_table: pd.DataFrame | None
    standing: Standing
    wrong_left: WrongLeft | None
    random_decisions: int
    corrected_by_learning: int  # Undecided samples whose label the decisions have changed.
    twins: np.ndarray  # [K]: the class that seems to mean the same as each, or -1.
    annotators: pd.DataFrame | None
