"""Several runs side by side: the paper's tables and figures. Seeds of one setting are grouped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from protosemi_cli.config import Config, recipe_settings
from protosemi_cli.parsing import PATH_SETTINGS
from protosemi_cli.report import figures, measures, paper
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.tables import Table, correction_table, count, percent

DATA_SETTINGS = ("subset", "limit", "noise")
UNNAMED_SETTINGS = (
    *PATH_SETTINGS, *DATA_SETTINGS, "recipe", "seed", "planned_epochs", "ablation", "id_column", "label_columns",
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
    evaluation: dict[str, Any]
    fingerprint: str  # Of what it was trained and tested on.

    @cached_property
    def row(self) -> dict[str, Any]:
        findings, config = self.findings, self.findings.config
        base = base_name(config)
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
            **{key: self.evaluation.get(key) for key in ("test_samples", "accuracy", "best_accuracy", "val_accuracy")},
            **(measures.detection(findings.table, findings.truth) or {}),
        }


def data_name(config: Config) -> str:
    name = config.subset or Path(str(config.labels or config.data)).name
    return ", ".join([name, *([f"first {config.limit}"] if config.limit else []), *filter(None, [config.noise])])


def base_name(config: Config) -> str:
    """The recipe, and each setting that differs from it."""
    usual = Config(**recipe_settings(config.recipe), subset="clean").as_dict()
    changes = [
        f"{key}={value}"
        for key, value in config.as_dict().items()
        if key not in UNNAMED_SETTINGS and value != usual[key]
    ]
    return " ".join([config.recipe, *changes])


class Comparison:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        runs = pd.DataFrame([entry.row for entry in entries])
        # Different data under one name must not be averaged.
        versions = pd.Series([entry.fingerprint for entry in entries]).groupby(runs["data"])
        number = versions.transform(lambda prints: pd.factorize(prints)[0] + 1)
        self.runs = runs.assign(data=runs["data"].where(number == 1, runs["data"] + " #" + number.astype(str)))
        self.published = dict(self.runs[["data", "paper_subset"]].dropna().to_numpy())

    def tables(self) -> list[Table]:
        made = (self._accuracy(), self._data_sets(), self._corrections(), self._detection(), self._sweep())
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
        panels = {f"{run.data}: {run.base}": self.entries[run.Index].findings for run in firsts.itertuples()}
        return plots | {"figure4": figures.prototype_map(panels)}

    def _accuracy(self) -> Table:
        data_sets, rows = list(self.runs["data"].unique()), []
        kinds = (("best test epoch", "best_accuracy", paper.BEST), ("last", "accuracy", paper.LAST))
        for setting, runs in self.runs.groupby("setting", sort=False):
            for epoch, column, _ in kinds:
                rows.append([setting, epoch, *(_spread(runs[column][runs["data"] == data]) for data in data_sets)])
        for epoch, _, values in kinds:
            cells = (percent(values.get(self.published.get(data, ""))) for data in data_sets)
            rows.append(["Proto-semi, as the paper reports it", epoch, *cells])
        title = "Table 1: test accuracy, % (mean ± standard deviation over n seeds)"
        return Table("table1", title, ["Setting", "Epoch", *data_sets], [row for row in rows if any(row[2:])])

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
            for setting, runs in of_data[of_data["variant"] == VARIANTS[None]].groupby("setting", sort=False):
                columns[f"{data}: {setting}"] = _mean(
                    [measures.corrections(self.entries[run].findings) for run in runs.index]
                )
            if data in self.published:
                columns[f"{data}: in the paper"] = paper.corrections(self.published[data])
        table = correction_table(columns)
        return table if columns else Table(table.name, table.title, [], [])

    def _detection(self) -> Table:
        columns = {
            "precision": "Precision",
            "recall": "Recall",
            "f1": "F1",
            "auroc": "AUROC",
            "wrong_after": "Wrong after",
        }
        scored = self.runs.dropna(subset="scored") if "scored" in self.runs else self.runs.iloc[:0]
        rows = [
            [*names, *(_spread(runs[key]) for key in columns)]
            for names, runs in scored.groupby(["data", "setting"], sort=False)
        ]
        return Table("detection", "Finding wrong labels, %", ["Data", "Setting", *columns.values()], rows)

    def _sweep(self) -> Table:
        groups = self.runs.dropna(subset="val_accuracy").groupby(["data", "setting"])["val_accuracy"]
        ranked = sorted(groups, key=lambda group: (group[0][0], -group[1].mean()))
        rows = [[*names, _spread(values)] for names, values in ranked]
        return Table(
            "sweep", "Settings by accuracy on the noisy hold-out, best first", ["Data", "Setting", "Accuracy, %"], rows
        )


def _spread(values: pd.Series) -> str:
    values = values.dropna()
    if len(values) < 2:
        return percent(values.iloc[0] if len(values) else None)
    return f"{percent(values.mean())} ± {percent(values.std())} (n={len(values)})"


def _mean(results: list[Any]) -> Any:
    if isinstance(results[0], dict):
        return {key: _mean([result[key] for result in results]) for key in results[0]}
    known = [value for value in results if value is not None]
    return sum(known) / len(known) if known else None
