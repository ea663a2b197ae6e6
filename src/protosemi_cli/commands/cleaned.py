"""The cleaned data set: every split, with what becomes of each sample and why."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from protosemi_cli.data.dataset import Dataset
from protosemi_cli.decisions.log import identities
from protosemi_cli.errors import ProtosemiError, StateError, listing
from protosemi_cli.report import labels
from protosemi_cli.report.findings import Findings
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.report import tested_data

DROPPABLE = ("duplicates", "leaks", "off-topic", "low-quality", "suspects")
SCORES = ["label_score", "confidence", "is_label_issue", "is_off_topic", "duplicate_of", "quality_issue"]


@dataclass(frozen=True)
class CleanSplit:
    data: Dataset
    table: pd.DataFrame  # id, label, given_label, the scores, and `dropped`: why the sample is left out, or blank.

    @property
    def kept(self) -> pd.DataFrame:
        return self.table[self.table["dropped"] == ""]


def kinds_to_drop(given: Collection[str]) -> set[str]:
    kinds = {kind.strip() for listed in given for kind in listed.split(",")} - {""}
    if strangers := sorted(kinds - set(DROPPABLE)):
        raise ProtosemiError(f"--drop cannot be {listing(strangers)}. Valid: {', '.join(DROPPABLE)}.")
    return kinds


def clean_splits(context: RunContext, findings: Findings, drop: Collection[str]) -> dict[str, CleanSplit]:
    """Only the training set is corrected and thinned. Elsewhere, only a reviewer's decisions change anything."""
    source, test = context.source, findings.test_table if tested_data(context) else None
    if test is None and source.test and ("leaks" in drop or findings.test_table is not None):
        raise StateError("The test set has not been checked as it is now. Run `protosemi eval --force` first.")
    splits = {"train": CleanSplit(context.data, _with_reasons(findings.table, _dropped(findings.table, test, drop)))}
    for name, data in source.held_out.items():
        if name == source.test_split and test is not None:
            splits[name] = CleanSplit(data, _with_reasons(test, _dropped(test, None, ())))
        else:
            table = identities(data, context.classes, context.config)
            splits[name] = CleanSplit(data, table.assign(label=table["given_label"], dropped="", reason=""))
    return splits


def changes(splits: dict[str, CleanSplit]) -> pd.DataFrame:
    table = pd.concat([part.table.assign(split=name) for name, part in splits.items()])
    is_dropped = table["dropped"] != ""
    table = table.assign(
        change=np.where(is_dropped, "dropped", "relabelled"), label=table["label"].mask(is_dropped, "")
    )
    is_changed = is_dropped | (table["label"] != table["given_label"])
    return table.loc[is_changed, ["split", "id", "change", "given_label", "label", "reason"]]


def manifest_columns(part: CleanSplit) -> pd.DataFrame:
    ours = part.table.reindex(columns=["id", "label", "given_label", *SCORES, "dropped"])
    return labels.beside(ours, part.data.extras)


def _dropped(table: pd.DataFrame, test: pd.DataFrame | None, drop: Collection[str]) -> pd.Series:
    is_open = table["decision"] == ""
    group = table["duplicate_of"].mask(table["duplicate_of"] == "", table["id"])
    leaked = [] if test is None else test["leaked_from"][test["decision"] != "drop"]
    reasons = {
        "reviewer": table["decision"] == "drop",
        "off-topic": table["is_off_topic"],
        "low-quality": table["quality_issue"] != "",
        "leaks": group.isin(group[table["id"].isin(leaked)]),  # With its duplicates, which leak as much.
        "suspects": table["is_label_issue"] & is_open,
    }
    chosen = {kind: rows for kind, rows in reasons.items() if kind == "reviewer" or kind in drop}
    dropped = pd.Series(np.select(list(chosen.values()), list(chosen), ""), table.index, dtype=object)
    if "duplicates" in drop:
        # Where the one to keep goes for another reason, a duplicate takes its place.
        left = table[dropped == ""].sort_values("duplicate_of", key=lambda kept: kept != "", kind="stable").index
        dropped[left[group[left].duplicated().to_numpy()]] = "duplicates"
    return dropped


def _with_reasons(table: pd.DataFrame, dropped: pd.Series) -> pd.DataFrame:
    is_changed = (dropped != "") | (table["corrected_label"] != table["given_label"])
    changed = table[is_changed]
    reasons = {
        "reviewer": "a reviewer's decision",
        "off-topic": "belongs to no class",
        "low-quality": changed["quality_issue"],
        "leaks": "also in the test set",
        "suspects": "its label is flagged",
        "duplicates": "duplicate of " + changed["duplicate_of"],
    }
    by_model = changed["confidence"].map("the label model, with confidence {:.2f}".format).astype(object)
    relabelled = by_model.where(changed["decision"] == "", reasons["reviewer"])
    reason = np.select([dropped[is_changed] == kind for kind in reasons], list(reasons.values()), relabelled)
    return table.assign(
        label=table["corrected_label"], dropped=dropped, reason=pd.Series(reason, changed.index, dtype=object)
    )
