"""One command's view of a run: its folder, its settings and its data. Nothing here imports torch."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import digest
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.artifacts.tables import read_table
from protosemi_cli.config import Config
from protosemi_cli.data import names, references
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.sources import Source
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class RunContext:
    run: RunFolder
    config: Config
    device: str = "auto"
    decision_files: Sequence[Path] = ()
    _memo: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, init=False, repr=False)

    def once(self, name: str, version: Hashable, make: Callable[[], Value]) -> Value:
        """Stages that run in one command share what is costly to read. Only a name's last version is kept."""
        if name not in self._memo or self._memo[name][0] != version:
            self.forget(name)
            self._memo[name] = version, make()
        return self._memo[name][1]

    def forget(self, name: str) -> None:
        self._memo.pop(name, None)

    @cached_property
    def source(self) -> Source:
        """The data as it is now."""
        return Source(self.config)

    @property
    def data(self) -> Dataset:
        """The training data, known to be what warm-up trained on."""
        if changes := self.run.changes("warmup", self.config, self.source.training.fingerprints):
            raise StateError(
                f"Since warm-up, {' and '.join(changes)}. "
                "Start again with `protosemi run --force`, or use another --run."
            )
        return self.source.training

    def data_if_unchanged(self, consequence: str | None = None) -> Dataset | None:
        try:
            return self.data
        except (ProtosemiError, OSError) as error:
            if consequence:
                note(f"{error}\n{consequence}")
            return None

    @property
    def classes(self) -> list[str]:
        return self.run.finished("warmup").result["classes"]

    @property
    def samples(self) -> pd.DataFrame:
        """One row for each training sample, as warm-up stored it."""
        version = self.run.finished("warmup").id
        return self.once("samples", version, lambda: read_table(self.run.file("warmup", layout.SAMPLES)).astype(object))

    def test_set(self, classes: Sequence[str]) -> Dataset | None:
        if test := self.source.test:
            names.require_known(names.respell(test.given(), classes, self.config), classes, "The test set")
        return test

    @property
    def test_fingerprint(self) -> str:
        return digest(self.source.test.fingerprints) if self.source.test else ""

    def truth(self, samples: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
        """[N] names, blank where unknown. Only `report` and its like may look at it."""
        path = self.config.truth
        if path and path == self.run.settings().get("truth") and not Path(path).exists():
            note(f"The true labels in {path} are gone, so nothing is scored against them.")
        elif path:
            ids = samples["id"].tolist()
            return self.once(
                "truth", (tuple(ids), tuple(classes)), lambda: references.read_truth(self.config, ids, classes)
            )
        return samples.get("true_label", pd.Series("", samples.index)).to_numpy(dtype=object)


@dataclass(frozen=True)
class Outcome:
    """What a stage hands back: the files that it wrote in its folder, and figures for the user."""

    files: Sequence[str]
    result: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)  # Versions of what else it read.
