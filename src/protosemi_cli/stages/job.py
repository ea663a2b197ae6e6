"""One command's view of a run: its folder, its settings and its data, each read at most once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import digest
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.artifacts.tables import read_table
from protosemi_cli.config import Config
from protosemi_cli.data import names, sources, verdicts
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note
from protosemi_cli.seeds import seed_for

if TYPE_CHECKING:
    from protosemi_cli.report.findings import Findings
    from protosemi_cli.stages.workbench import Workbench


@dataclass(kw_only=True)
class Job:
    run: RunFolder
    config: Config
    device: str = "auto"
    force: bool = False
    decision_files: Sequence[Path] = ()
    is_warming_up: bool = False  # Then the data is read afresh; otherwise it must be what warm-up saw.

    @cached_property
    def bench(self) -> "Workbench":
        """Everything that needs torch, which commands that are up to date never import."""
        from protosemi_cli.stages.workbench import Workbench

        return Workbench(self)

    @cached_property
    def source(self) -> Dataset:
        return sources.training_set(self.config)

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.source.fingerprints

    @property
    def data(self) -> Dataset:
        """The training data, known to be what warm-up trained on."""
        if not self.is_warming_up and (changes := self.run.changes("warmup", self.config, self.fingerprints)):
            raise StateError(
                f"Since warm-up, {' and '.join(changes)}. "
                "Start again with `protosemi run --force`, or use another --run."
            )
        return self.source

    def data_if_unchanged(self, consequence: str) -> Dataset | None:
        try:
            return self.data
        except (ProtosemiError, OSError) as error:
            note(f"{error}\n{consequence}")
            return None

    @cached_property
    def classes(self) -> list[str]:
        return self.source.classes() if self.is_warming_up else self.run.finished("warmup").result["classes"]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row for each training sample, as warm-up stores it."""
        if not self.is_warming_up:
            return read_table(self.run.file("warmup", layout.SAMPLES))
        samples = pd.DataFrame({"id": self.source.ids, "given_label": self.source.given()}, dtype=object)
        verdict = self.decisions(samples).set_index("id").reindex(samples["id"], fill_value="")
        samples["decision"], samples["decided_label"] = (verdict["decision"].to_numpy(), verdict["label"].to_numpy())
        samples["role"] = np.where(samples["decision"] == "drop", "dropped", "train")
        candidates = np.flatnonzero((samples["given_label"] != "") & (samples["decision"] == ""))
        draws = np.random.default_rng(seed_for(0, 0, "hold out"))  # The same rows for every seed of a sweep.
        samples.loc[draws.permutation(candidates)[: round(self.config.val_fraction * len(candidates))], "role"] = "val"
        samples["true_label"] = "" if self.source.truth is None else self.source.truth
        return samples

    def decisions(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Those stored in the run, and over them those given now."""
        path = self.run.path / layout.DECISIONS
        tables = [read_table(path) if path.is_file() else pd.DataFrame(columns=verdicts.DECISION_COLUMNS)]
        tables += [verdicts.read_decisions(file, self.config, samples, self.classes) for file in self.decision_files]
        decisions = pd.concat(tables).astype(object).drop_duplicates("id", keep="last")
        in_use = decisions["label"][decisions["id"].isin(samples["id"])]
        names.require_known(in_use.to_numpy(), self.classes, str(path))
        return decisions

    @cached_property
    def test_set(self) -> Dataset | None:
        test = sources.test_set(self.config)
        if test:
            if test.votes.empty:
                raise ProtosemiError("The test set has no labels.")
            names.require_known(names.respell(test.given(), self.classes), self.classes, "The test set")
        return test

    @cached_property
    def test_fingerprint(self) -> str:
        return digest(self.test_set.fingerprints) if self.test_set else ""

    def findings(self) -> "Findings":
        from protosemi_cli.report.findings import gather

        return gather(self.run, self.config, self.samples, self.truth, self.decisions(self.samples))

    @cached_property
    def truth(self) -> np.ndarray:
        """[N] names, blank where unknown. Only `report` and its like may look at it."""
        path = self.config.truth
        if path and path == self.run.settings().get("truth") and not Path(path).exists():
            note(f"The true labels in {path} are gone, so nothing is scored against them.")
        elif path:
            return verdicts.read_truth(self.config, self.samples["id"].tolist(), self.classes)
        return self.samples["true_label"].to_numpy(dtype=object)


@dataclass(frozen=True)
class Outcome:
    """What a stage hands back: the files that it wrote in its folder, and figures for the user."""

    files: Sequence[str]
    result: dict[str, Any]


def decisions_digest(decisions: pd.DataFrame) -> str:
    return digest(sorted(zip(decisions["id"], decisions["label"], strict=True)))
