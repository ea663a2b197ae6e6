"""Several runs side by side: the paper's tables and figures. Seeds of one setting are grouped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from protosemi_cli.config import Config, resolve
from protosemi_cli.parsing import PATH_SETTINGS
from protosemi_cli.report import figures, measures, paper
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.repartition import FirstRepartition
from protosemi_cli.report.tables import Table, correction_table, count, percent

DATA_SETTINGS = ("subset", "limit", "noise")
UNNAMED_SETTINGS = (
    *PATH_SETTINGS, *DATA_SETTINGS, "recipe", "seed", "planned_epochs", "ablation", "id_column", "label_columns",
    "split_column", "doubtful_labels", "tensorboard",
)  # fmt: skip
VARIANTS = {
    None: "Proto-semi",
    "no-repartition": "w/o-repar",
    "no-small": "w/o-small",
    "no-ring": "w/o-big",
    "no-semi": "w/o-semi",
    "cross-entropy": "cross-entropy",
}
MOST_PANELS = 6


@dataclass(frozen=True)
class Entry:
    path: Path
    findings: Findings
    repartition: FirstRepartition
    evaluation: dict[str, Any]
    fingerprint: str  # Of what it was trained and tested on.

    @cached_property
    def row(self) -> dict[str, Any]:
        findings, config = self.findings, self.findings.config
        base, overview = " ".join(base_parts(config)), measures.overview(findings)
        return {
            "run": str(self.path),
            "data": data_name(config),
            "base": base,
            "setting": f"{base}, {config.ablation}" if config.ablation else base,
            "variant": VARIANTS[config.ablation],
            "seed": config.seed,
            "paper_subset": config.subset if paper.covers(config) else None,
            "train_samples": len(findings.table),
            "classes": len(findings.classes),
            **{
                key: self.evaluation.get(key)
                for key in ("test_samples", "accuracy", "best_accuracy", "val_accuracy", "estimated_accuracy")
            },
            **{key: overview[key] for key in ("label_issues", "corrected", "only_suggested")},
            **(measures.detection(findings.table, self.repartition.truth) or {}),
        }


def data_name(config: Config) -> str:
    name = config.subset or Path(str(config.labels or config.data)).name
    return ", ".join([name, *([f"first {config.limit}"] if config.limit else []), *filter(None, [config.noise])])


def base_parts(config: Config) -> list[str]:
    """The recipe, and each setting that differs from it."""
    usual = resolve({}, {"recipe": config.recipe, "subset": "clean"}).as_dict()
    changes = [
        f"{key}={value}"
        for key, value in config.as_dict().items()
        if key not in UNNAMED_SETTINGS and value != usual[key]
    ]
    return [config.recipe, *changes]


class Comparison:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        runs = pd.DataFrame([entry.row for entry in entries])
        # Different data under one name must not be averaged.
        versions = pd.Series([entry.fingerprint for entry in entries]).groupby(runs["data"])
        number = versions.transform(lambda prints: pd.factorize(prints)[0] + 1)
        self.runs = runs.assign(data=runs["data"].where(number == 1, runs["data"] + " #" + number.astype(str)))
        self.runs["name"] = _short_names([entry.findings.config for entry in entries])
        self.published = dict(self.runs[["data", "paper_subset"]].dropna().to_numpy())

    def tables(self) -> list[Table]:
        made = (
            self._accuracy(),
            self._data_sets(),
            self._corrections(),
            self._findings(),
            self._detection(),
            self._sweep(),
        )
        return [table for table in made if table.rows]

    def plots(self) -> dict[str, Figure]:
        plots = {}
        bars: dict[str, dict[str, list[float]]] = {}
        published: dict[str, float] = {}
        for (data, base), runs in self.runs.dropna(subset="accuracy").groupby(["data", "base"], sort=False):
            if runs["variant"].nunique() > 1 and len(bars) < MOST_PANELS:
                title = f"{data}: {base}"
                by_variant = {name: runs["accuracy"][runs["variant"] == name].tolist() for name in VARIANTS.values()}
                bars[title] = {name: values for name, values in by_variant.items() if values}
                published |= {title: paper.LAST[self.published[data]]} if data in self.published else {}
        if bars:
            plots["figure3"] = figures.ablation_bars(bars, published)
        firsts = self.runs.drop_duplicates("data").head(MOST_PANELS)
        panels = {f"{run.data}: {run.base}": self.entries[run.Index].repartition for run in firsts.itertuples()}
        return plots | {"figure4": figures.prototype_map(panels)}

    def _of_data(self, data: str, name: str) -> str:
        return f"{data}: {name}" if self.runs["data"].nunique() > 1 else name

    def _accuracy(self) -> Table:
        data_sets, best = list(self.runs["data"].unique()), []
        rows: list[list[str]] = []
        for epoch, column, published in (("last", "accuracy", paper.LAST), ("best test", "best_accuracy", paper.BEST)):
            groups = list(self.runs.dropna(subset=column).groupby("name", sort=False))
            values = [[runs[column][runs["data"] == data] for data in data_sets] for _, runs in groups]
            best += [(len(rows) + down, 2 + across) for down, across in _best_cells(values)]
            rows += [[name, epoch, *map(_spread, cells)] for (name, _), cells in zip(groups, values, strict=True)]
            cells = [percent(published.get(self.published.get(data, ""))) for data in data_sets]
            rows += [["As published", epoch, *cells]] if any(cells) else []
        title = "Table 1: test accuracy, % (mean ± standard deviation over n seeds)"
        return Table("table1", title, ["Setting", "Epoch", *data_sets], rows, best, text_columns=2)

    def _data_sets(self) -> Table:
        def cell(run: pd.Series, key: str, show: Callable[[Any], str]) -> str:
            return show(None if pd.isna(run.get(key)) else run[key])

        rows = [
            [
                run["data"],
                *(cell(run, key, count) for key in ("train_samples", "test_samples", "classes")),
                cell(run, "wrong_before", percent),
                paper.NOISE_RATE.get(run["paper_subset"], ""),
            ]
            for _, run in self.runs.drop_duplicates("data").iterrows()
        ]
        return Table(
            "table2", "Table 2: the data", ["Data", "Train", "Test", "Classes", "Noise, %", "In the paper"], rows
        )

    def _corrections(self) -> Table:
        """Means over the seeds."""
        columns = {}
        for data, of_data in self.runs.groupby("data", sort=False):
            for setting, runs in of_data[of_data["variant"] == VARIANTS[None]].groupby("name", sort=False):
                columns[self._of_data(data, setting)] = _mean(
                    [self.entries[run].repartition.corrections() for run in runs.index]
                )
            if data in self.published:
                columns[self._of_data(data, "in the paper")] = paper.corrections(self.published[data])
        table = correction_table(columns)
        return table if columns else Table(table.name, table.title, [], [])

    def _findings(self) -> Table:
        """These need neither a test set nor true labels."""
        counts = {"label_issues": "Suspects", "corrected": "Corrections", "only_suggested": "Only suggested"}
        has_estimates = self.runs["estimated_accuracy"].notna().any()
        rows = [
            [
                *names,
                str(len(runs)),
                *(_spread(runs[key], count, False) for key in counts),
                *([_spread(runs["estimated_accuracy"], percent, False)] if has_estimates else []),
            ]
            for names, runs in self.runs.groupby(["data", "name"], sort=False)
        ]
        columns = ["Data", "Setting", "n", *counts.values(), *(["Estimated accuracy, %"] if has_estimates else [])]
        return Table("findings", "Suspects and corrections (mean ± standard deviation)", columns, rows, text_columns=2)

    def _detection(self) -> Table:
        columns = {
            "precision": "Precision",
            "recall": "Recall",
            "f1": "F1",
            "auroc": "AUROC",
            "wrong_after": "Wrong after",
        }
        scored = self.runs.dropna(subset="scored") if "scored" in self.runs else self.runs.iloc[:0]
        rows: list[list[str]] = []
        best = []
        for data, of_data in scored.groupby("data", sort=False):
            groups = list(of_data.groupby("name", sort=False))
            signed = [[runs[key] * (-1 if key == "wrong_after" else 1) for key in columns] for _, runs in groups]
            best += [(len(rows) + down, 3 + across) for down, across in _best_cells(signed)]
            rows += [
                [data, name, str(len(runs)), *(_spread(runs[key], percent, False) for key in columns)]
                for name, runs in groups
            ]
        return Table("detection", "Finding wrong labels, %", ["Data", "Setting", "n", *columns.values()], rows, best, 2)

    def _sweep(self) -> Table:
        groups = self.runs.dropna(subset="val_accuracy").groupby(["data", "name"])["val_accuracy"]
        ranked = sorted(groups, key=lambda group: (group[0][0], -group[1].mean()))
        rows = [[*names, _spread(values)] for names, values in ranked]
        best = [(down, 2) for down, row in enumerate(rows) if down == 0 or row[0] != rows[down - 1][0]]
        return Table(
            "sweep",
            "Settings by accuracy on the noisy hold-out, best first",
            ["Data", "Setting", "Accuracy, %"],
            rows,
            best,
            2,
        )


def _short_names(configs: Sequence[Config]) -> list[str]:
    """Each run by what sets it apart from the others."""
    parts = [[*base_parts(config), VARIANTS[config.ablation]] for config in configs]
    shared = set.intersection(*map(set, parts))
    return [
        ", ".join(part for part in own if part not in shared)
        or ("default" if len(set(map(tuple, parts))) > 1 else own[0])
        for own in parts
    ]


def _best_cells(values: list[list[pd.Series]]) -> list[tuple[int, int]]:
    """In each column that has a rival, the cells with the highest mean."""
    means = pd.DataFrame([[cell.dropna().astype(float).mean() for cell in row] for row in values]).round(4)
    is_best = (means == means.max()) & (means.count() > 1)
    return [(int(down), int(across)) for down, across in zip(*is_best.to_numpy(dtype=bool).nonzero(), strict=True)]


def _spread(values: pd.Series, show: Callable[[Any], str] = percent, with_count: bool = True) -> str:
    values = values.dropna()
    if not len(values):
        return ""
    spread = f" ± {show(values.std())}" if len(values) > 1 else ""
    return f"{show(values.mean())}{spread}" + (f" (n={len(values)})" if with_count else "")


def _mean(results: list[Any]) -> Any:
    if isinstance(results[0], dict):
        return {key: _mean([result[key] for result in results]) for key in results[0]}
    known = [value for value in results if value is not None]
    return sum(known) / len(known) if known else None
