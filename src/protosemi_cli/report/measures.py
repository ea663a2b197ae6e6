"""Counts and rates from a run's findings. True labels are read here, to score and for nothing else."""

from typing import Any

import numpy as np
import pandas as pd

from protosemi_cli.data import names
from protosemi_cli.labels.questions import interval
from protosemi_cli.report.findings import Findings

RECENT_DECISIONS = 50


def overview(findings: Findings) -> dict[str, Any]:
    table, left = findings.table, findings.wrong_left
    labelled = table[table["given_label"] != ""]
    is_changed = (labelled["corrected_label"] != labelled["given_label"]) & (labelled["decision"] != "drop")
    return {
        "features_predict_labels": findings.model.is_predictive,
        "samples": len(table),
        "classes": sorted(findings.classes),
        "unlabelled": len(table) - len(labelled),
        "label_issues": int(labelled["is_label_issue"].sum()),
        "corrected": int(is_changed.sum()),
        "only_suggested": int(table["is_only_suggested"].sum()),
        "noise_types": {
            kind: int((labelled["noise_type"] == kind).sum()) for kind in ("factual", "ambiguous", "unresolved")
        },
        "duplicates": int((table["duplicate_of"] != "").sum()),
        "duplicate_groups_in_conflict": int(conflicting_groups(table).nunique()),
        "off_topic": int(table["is_off_topic"].sum()),
        "low_quality": int((table["quality_issue"] != "").sum()),
        "twin_classes": twin_pairs(findings),
        "reviewed": int((table["decision"] != "").sum()),
        "to_review": int((labelled["is_label_issue"] & (labelled["decision"] == "")).sum()),
        "corrected_by_learning": findings.corrected_by_learning,
        "random_decisions": findings.random_decisions,
        "conflicts": int(findings.standing.conflicts["place"].nunique()),
        "lapsed_decisions": len(findings.standing.lapsed),
        "recent_decisions": recent_yield(findings),
        "wrong_left": left and left.share,
        "wrong_left_low": left and left.low,
        "wrong_left_high": left and left.high,
    }


def conflicting_groups(table: pd.DataFrame) -> pd.Series:
    """For each duplicate whose given label differs from that of the sample to keep, the id of that sample."""
    copies = table[(table["duplicate_of"] != "") & (table["given_label"] != "")]
    kept = table[table["id"].isin(copies["duplicate_of"])].set_index("id")["given_label"]
    return copies["duplicate_of"][copies["given_label"] != copies["duplicate_of"].map(kept)]


def twin_pairs(findings: Findings) -> list[list[str]]:
    """The smaller class of each pair first, as `--merge` would take them."""
    sizes, classes = findings.model.labels.class_sizes().tolist(), findings.classes
    pairs = {
        tuple(sorted((code, twin), key=lambda one: (sizes[one], one)))
        for code, twin in enumerate(findings.twins)
        if twin >= 0
    }
    return sorted([classes[code] for code in pair] for pair in pairs)


def recent_yield(findings: Findings) -> dict[str, int] | None:
    """How many of the last decisions on a page changed what export would have written."""
    made = findings.standing.labels
    recent = made[(made["advised_label"] != "") & (made["bulk"] == "") & (made["split"] == "train")].tail(
        RECENT_DECISIONS
    )
    return (
        {"made": len(recent), "changed": int((recent["label"] != recent["advised_label"]).sum())}
        if len(recent)
        else None
    )


def test_set(findings: Findings) -> dict[str, Any] | None:
    """The accuracy with and without what is wrong with the test set itself."""
    if findings.test_table is None:
        return None
    table = findings.test_table[findings.test_table["given_label"] != ""]
    is_leak, is_suspect = table["leaked_from"] != "", table["is_label_issue"] & (table["decision"] == "")
    kept = table["decision"] != "drop"
    is_right = table["predicted_label"] == table["corrected_label"]
    return {
        "samples": len(table),
        "leaks": int(is_leak.sum()),
        "suspects": int(is_suspect.sum()),
        "reviewed": int((table["decision"] != "").sum()),
        "without_leaks": with_interval(is_right[kept & ~is_leak]),
        # Suspects are rows on which the model disagrees, so to leave them all out flatters it.
        "without_leaks_or_suspects": with_interval(is_right[kept & ~is_leak & ~is_suspect]),
    }


def with_interval(is_right: pd.Series) -> dict[str, float] | None:
    if not len(is_right):
        return None
    low, high = interval(int(is_right.sum()), len(is_right))
    return {"accuracy": float(is_right.mean()), "accuracy_low": low, "accuracy_high": high}


def detection(table: pd.DataFrame, truth: np.ndarray) -> dict[str, Any] | None:
    """Over the labelled rows whose true label is known."""
    known = (truth != "") & (table["given_label"] != "").to_numpy()
    if not known.any():
        return None
    from sklearn.metrics import roc_auc_score

    table, truth = table[known], truth[known]
    wrong, flagged = table["given_label"].to_numpy() != truth, table["is_label_issue"].to_numpy()
    caught = (wrong & flagged).sum()
    return {
        "scored": len(table),
        "precision": share(caught, flagged.sum()),
        "recall": share(caught, wrong.sum()),
        "f1": share(2 * caught, flagged.sum() + wrong.sum()),
        "auroc": float(roc_auc_score(wrong, -table["label_score"])) if 0 < wrong.mean() < 1 else None,
        "wrong_before": float(wrong.mean()),
        "wrong_after": float(((table["corrected_label"] != truth) & (table["decision"] != "drop")).mean()),
    }


def class_changes(findings: Findings) -> pd.DataFrame:
    given, corrected = findings.table["given_label"], findings.table["corrected_label"]
    same = given == corrected
    columns = {
        "given": given,
        "kept": given[same],
        "lost": given[~same],
        "gained": corrected[~same],
        "after": corrected,
    }
    table = pd.DataFrame(
        {name: rows.value_counts().reindex(findings.classes, fill_value=0) for name, rows in columns.items()}
    )
    table["overlaps_with"] = names.decode(findings.twins, findings.classes)
    return table.loc[sorted(findings.classes)].rename_axis("class").reset_index()


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
