"""The labels table: for each sample, whether its label looks wrong, why, and what it should be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.data import names
from protosemi_cli.decisions import edits
from protosemi_cli.decisions.log import Standing
from protosemi_cli.issues.base import Issue
from protosemi_cli.labels.corrections import Assessment
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.paper.repartition import noise_types
from protosemi_cli.tensors.probs import BLANK, TopKProbs

FIRST_COLUMNS = [
    "id", "given_label", "predicted_label", "corrected_label", "is_label_issue", "label_score", "noise_type",
    "suggested_label", "suggested_score", "given_similarity", "suggested_similarity", "decision",
]  # fmt: skip
PREDICTED_COLUMNS = [*FIRST_COLUMNS, "confidence", "is_off_topic", "off_topic_score"]
COLUMNS = [
    *FIRST_COLUMNS, "confidence", "review_rank", "is_off_topic", "off_topic_score", "duplicate_of", "quality_issue",
]  # fmt: skip
NUMBER_COLUMNS = [
    "label_score", "suggested_score", "given_similarity", "suggested_similarity", "confidence", "off_topic_score",
]  # fmt: skip
TEST_COLUMNS = [*COLUMNS, "leaked_from"]
FLAG_COLUMNS = {
    "duplicate": "duplicate_of",
    "leak": "leaked_from",
    "off-topic": "is_off_topic",
    "low-quality": "quality_issue",
}
NAMED_CONFUSIONS = 3


@dataclass(frozen=True)
class Geometry:
    """Where the rows lie among the paper's prototypes."""

    similarities: TopKProbs  # To the prototypes of each row's candidate classes.
    nearest: Tensor  # [N]: to the nearest of all prototypes.
    alpha: float
    beta: float


def labels_table(
    samples: pd.DataFrame, found: Assessment, geometry: Geometry, classes: Sequence[str], flags: pd.DataFrame
) -> pd.DataFrame:
    """In the order of `samples`, and with some columns that only the report uses."""
    given = torch.from_numpy(names.encode(samples["given_label"], classes))
    kinds = {
        "unlabelled": (given == BLANK).numpy(),
        "off-topic": flags["is_off_topic"].to_numpy(),
        "clean": ~found.is_issue.numpy(),
    }
    by_distance = noise_types(geometry.nearest, geometry.alpha, geometry.beta)
    table = pd.DataFrame({
        "predicted_label": names.decode(found.predicted.numpy(), classes),
        "corrected_label": names.decode(found.corrected.numpy(), classes),
        "noise_type": np.select(list(kinds.values()), list(kinds), by_distance),
        "suggested_label": names.decode(found.suggested.numpy(), classes),
        "decision": "",
    }, dtype=object).assign(
        is_label_issue=found.is_issue.numpy(),
        label_score=found.label_score.numpy(),
        suggested_score=found.suggested_score.numpy(),
        given_similarity=geometry.similarities.of(given).masked_fill(given == BLANK, torch.nan).numpy(),
        suggested_similarity=geometry.similarities.of(found.suggested).numpy(),
        confidence=found.confidence.numpy(),
        similarity=geometry.nearest.numpy(),
        is_only_suggested=found.is_only_suggested.numpy(),
    )  # fmt: skip
    return pd.concat([samples[["id", "content", "given_label"]].astype(object), table, flags], axis=1)


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """A labels table that was read as text, with its numbers and flags restored."""
    numbers = {name: pd.to_numeric(table[name]) for name in NUMBER_COLUMNS}
    return table.assign(**numbers, **{name: table[name] == "True" for name in ("is_label_issue", "is_off_topic")})


def overruling(table: pd.DataFrame, standing: Standing, start: int) -> pd.DataFrame:
    """Without the flags that a reviewer has overruled. The table's samples begin at the place `start`."""
    return table.assign(**{
        column: table[column].mask(standing.is_overruled(flag, start, len(table)), False if flag == "off-topic" else "")
        for flag, column in FLAG_COLUMNS.items()
        if column in table
    })  # fmt: skip


def with_decisions(table: pd.DataFrame, standing: Standing, start: int) -> pd.DataFrame:
    """For the test set, whose decisions teach nothing and only take the place of its labels."""
    verb, label = (standing.column(name, start, len(table)) for name in ("decision", "label"))
    is_decided, was_wrong = verb != "", (label != table["given_label"]) & (table["given_label"] != "")
    table = overruling(table, standing, start).assign(
        decision=verb,
        corrected_label=table["corrected_label"].mask(is_decided, label),
        is_label_issue=np.where(is_decided, was_wrong, table["is_label_issue"]),
        label_score=np.where(is_decided, ~was_wrong, table["label_score"]).astype(np.float32),
        confidence=np.where(is_decided, np.where(verb == "drop", np.nan, 1), table["confidence"]).astype(np.float32),
    )
    is_cleared = ~table["is_label_issue"] & ~table["is_off_topic"] & (table["given_label"] != "")
    return table.assign(
        noise_type=table["noise_type"].mask(is_cleared, "clean"),
        review_rank=table["label_score"].mask(is_decided).rank(method="first").astype("Int64"),
    )


def for_users(
    table: pd.DataFrame, extras: pd.DataFrame, columns: Sequence[str], with_checks: bool = False
) -> pd.DataFrame:
    """The documented columns and then the user's own, most suspect first."""
    rounded = {name: table[name].round(4) for name in ("given_similarity", "suggested_similarity", "off_topic_score")}
    ours = table[list(columns)].assign(**rounded, **({edits.CHECK: edits.row_checks(table)} if with_checks else {}))
    return beside(ours, extras).sort_values("label_score", kind="stable")


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Joins columns by row. One of theirs that has a name of ours is prefixed with `source_`."""
    renamed: list[str] = []
    for name in theirs.columns:
        while name in ours.columns or name in renamed:
            name = f"source_{name}"
        renamed.append(name)
    return ours.join(theirs.set_axis(renamed, axis=1))


def annotator_table(
    voters: Sequence[str], found: Issue, confusions: pd.DataFrame, model: LabelModel, classes: Sequence[str]
) -> pd.DataFrame:
    """The least accurate first."""
    votes = torch.bincount(model.labels.votes.voter).numpy()
    top = confusions.groupby("voter").head(NAMED_CONFUSIONS)
    texts = pd.Series(
        [f"{classes[true]} as {classes[voted]} ({count})" for _, true, voted, count in top.to_numpy()],
        top["voter"].to_numpy(),
        dtype=object,
    )
    table = pd.DataFrame({
        "annotator": voters[: len(votes)],
        "votes": votes,
        "estimated_accuracy": found.detail.numpy().round(3),
        "is_unreliable": found.is_flagged.numpy(),
    })  # fmt: skip
    table["usual_confusions"] = texts.groupby(level=0).agg("; ".join).reindex(table.index, fill_value="")
    return table[votes > 0].sort_values("estimated_accuracy", kind="stable")
