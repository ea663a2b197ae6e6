"""`index.html`: one file that opens from disk, to look at the suspects and to review them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from protosemi_cli.artifacts.tables import FORMULA
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.report import figures, measures
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.tables import Table
from protosemi_cli.report.thumbnails import data_uri, thumbnails

ASSETS = Path(__file__).parent / "assets"
MOST_SUSPECTS, MOST_UNLABELLED = 5000, 1000
SUSPECT_SIDE, TYPICAL_SIDE = 176, 56
SUSPECT_BYTES, TYPICAL_BYTES = 16 * 10**6, 4 * 10**6
TYPICAL_PER_CLASS = 3
MATRIX_CLASSES, LISTED_PAIRS, LISTED_CLASSES = 14, 20, 1000
SURE_PER_PAIR, SURE_PAIRS = 3, 200  # Always on the page, so that a click on a pair finds something.


def render_page(
    findings: Findings,
    result: Mapping[str, Any],
    tables: list[Table],
    history: pd.DataFrame,
    data: Dataset | None,
    *,
    run: str,
    storage_key: str,
) -> str:
    """`data` is None where the training data is gone or has changed."""
    pictured = data if data and not data.is_embedded else None
    confusions = measures.confusions(findings)
    pairs = confusions[confusions["given_label"] != confusions["corrected_label"]]
    audit = measures.audit_rows(findings).tolist()
    rows = _rows_to_show(findings.table, audit, pairs)
    pictures = _within(SUSPECT_BYTES, rows, thumbnails(pictured, rows, SUSPECT_SIDE)) if pictured else {}
    shown = findings.table.loc[sorted(pictures or rows)].sort_values("label_score", kind="stable")
    is_open = shown["decision"] == ""
    classes = measures.class_changes(findings)
    if len(classes) > MATRIX_CLASSES:
        classes = classes.sort_values("lost", ascending=False, kind="stable")
    plots = {
        "similarities": figures.similarities(findings),
        "curves": figures.curves(history, len(findings.table), findings.config.warmup_epochs),
    }
    environment = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
    return environment.get_template("index.html").render(
        run=run,
        findings=findings,
        result=result,
        tables=tables,
        lacks_data=data is None,
        shown_suspects=int((is_open & shown["is_label_issue"]).sum()),
        shown_unlabelled=int((is_open & (shown["given_label"] == "")).sum()),
        pairs=pairs.head(LISTED_PAIRS).to_numpy().tolist(),
        matrix=_matrix(confusions, pairs, findings.classes),
        classes=classes.head(LISTED_CLASSES).to_dict("records"),
        plots={name: data_uri("svg+xml", figures.render(plot, "svg")) for name, plot in plots.items()},
        review={
            "classes": sorted(findings.classes),
            "samples": _samples(findings, shown, pictures),
            "audit": audit,
            "typical": _typical(findings, shown, pictured) if pictured else [],
            "hasPictures": bool(pictured),
            "storageKey": storage_key,
            "formula": FORMULA.pattern,
        },
    )


def _rows_to_show(table: pd.DataFrame, audit: list[int], pairs: pd.DataFrame) -> list[int]:
    """In order of priority, since the page's size may cut the list short."""
    pending = table[table["decision"] == ""].sort_values("label_score", kind="stable")
    suspects, keys = pending[pending["is_label_issue"]], ["given_label", "corrected_label"]
    sure = suspects.groupby(keys).head(SURE_PER_PAIR).reset_index().merge(pairs.head(SURE_PAIRS), on=keys)["index"]
    unlabelled = pending.index[pending["given_label"] == ""][:MOST_UNLABELLED]
    return list(dict.fromkeys([*audit, *sure, *unlabelled[:100], *suspects.index[:MOST_SUSPECTS], *unlabelled]))


def _within(budget: int, rows: Iterable[int], pictures: Iterable[str]) -> dict[int, str]:
    kept = {}
    for row, picture in zip(rows, pictures, strict=True):
        if (budget := budget - len(picture)) < 0:
            break
        kept[row] = picture
    return kept


def _samples(findings: Findings, shown: pd.DataFrame, pictures: Mapping[int, str]) -> list[dict[str, Any]]:
    """Classes are numbers in sorted order, with -1 for none."""
    classes = sorted(findings.classes)

    def rounded(column: str) -> np.ndarray:
        return shown[column].astype(float).round(3).fillna(0).to_numpy()

    return pd.DataFrame({
        "row": shown.index,
        "id": shown["id"].to_numpy(),
        "given": names.encode(shown["given_label"], classes),
        "suggested": names.encode(shown["suggested_label"], classes),
        "advised": names.encode(findings.unreviewed["corrected_label"][shown.index], classes),
        "corrected": names.encode(shown["corrected_label"], classes),
        "decision": shown["decision"].to_numpy(),
        "type": shown["noise_type"].to_numpy(),
        "score": rounded("label_score"),
        "near": list(zip(rounded("given_similarity"), rounded("suggested_similarity"), strict=True)),
        "picture": [pictures.get(row, "") for row in shown.index],
    }).to_dict("records")  # fmt: skip


def _typical(findings: Findings, shown: pd.DataFrame, data: Dataset) -> list[list[str]]:
    """For each class on the page, the unflagged images nearest to its prototype."""
    table = findings.table
    wanted = table["given_label"].isin({*shown["given_label"], *shown["suggested_label"]} - {""})
    nearest = table[wanted & ~table["is_label_issue"]].sort_values("given_similarity", ascending=False, kind="stable")
    rank = nearest.groupby("given_label").cumcount()
    rows = rank[rank < TYPICAL_PER_CLASS].sort_values(kind="stable").index.tolist()
    typical: dict[str, list[str]] = {name: [] for name in sorted(findings.classes)}
    for row, picture in _within(TYPICAL_BYTES, rows, thumbnails(data, rows, TYPICAL_SIDE)).items():
        typical[table["given_label"][row]].append(picture)
    return list(typical.values())


def _matrix(confusions: pd.DataFrame, pairs: pd.DataFrame, classes: list[str]) -> dict[str, Any]:
    """Of many classes, only the most confused."""
    by_confusion = [*pairs[["given_label", "corrected_label"]].to_numpy().ravel(), *classes]
    shown = sorted(list(dict.fromkeys(by_confusion))[:MATRIX_CLASSES])
    counts = {(true, given): count for given, true, count in confusions.to_numpy()}
    totals = confusions.groupby("corrected_label")["count"].sum()
    rows = [
        [(given, counts.get((true, given), 0), counts.get((true, given), 0) / totals.get(true, 1)) for given in shown]
        for true in shown
    ]
    return {"classes": shown, "rows": rows}
