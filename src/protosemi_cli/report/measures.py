"""Counts and rates from a run's findings. True labels are read here, to score and for nothing else."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import torch

from protosemi_cli.data import names
from protosemi_cli.method.prototypes import Nearest
from protosemi_cli.method.repartition import Circles, repartition, ring_draws
from protosemi_cli.method.split import unpacked
from protosemi_cli.report.findings import Findings

PAPER_CIRCLES = ((0.99, 0.94), (0.97, 0.92), (0.95, 0.90))
SIMILARITY_QUANTILES = ((0.9, 0.75), (0.75, 0.5), (0.5, 0.25), (0.25, 0.0))
AUDIT_ROWS, FEWEST_AUDITED = 100, 20
Z_95 = 1.96


def overview(findings: Findings) -> dict[str, Any]:
    table = findings.table
    labelled = table[table["given_label"] != ""]
    changed = labelled["corrected_label"] != labelled["given_label"]
    open_issues = labelled[labelled["is_label_issue"] & (labelled["decision"] == "")]
    return {
        "samples": len(table),
        "unlabelled": len(table) - len(labelled),
        "label_issues": int(labelled["is_label_issue"].sum()),
        "corrected": int((changed & (labelled["decision"] != "drop")).sum()),
        "reviewed": int((table["decision"] != "").sum()),
        "to_review": len(open_issues),
        "very_likely_wrong": int((open_issues["label_score"] < 0.05).sum()),
        "noise_types": {
            kind: int((labelled["noise_type"] == kind).sum()) for kind in ("factual", "ambiguous", "unresolved")
        },
        "estimated_noise_rate": float(1 - labelled["label_score"].mean()),
    }


def corrections(findings: Findings) -> dict[str, Any]:
    """The paper's Table 3, for the small circle and for the ring."""
    partition = findings.partition
    before, after, zone = (partition[name].to_numpy() for name in ("label_before", "label", "zone"))
    return {
        "unconfident": int(np.isin(zone, ("small", "ring", "outside")).sum()),
        **{
            key: {"samples": int((zone == name).sum())}
            | _rightness((zone == name) & (after != before), after, findings.truth)
            for key, name in (("small_circle", "small"), ("ring", "ring"))
        },
    }


def other_circles(findings: Findings) -> list[dict[str, Any]]:
    """What the first repartition would have done at the paper's grid, and across the data's own range."""
    split, config = findings.split, findings.config
    before, near = unpacked(split), Nearest.from_scores(split)
    similarity = near.similarity[split["active"] & ~before.confident].numpy()
    spread = np.quantile(similarity, SIMILARITY_QUANTILES).round(2).tolist() if len(similarity) else []
    draws = ring_draws(config.seed, config.warmup_epochs, len(before.label))
    rows = []
    for alpha, beta in sorted({*PAPER_CIRCLES, *map(tuple, spread)}, reverse=True):
        after, _ = repartition(before, near, Circles(alpha=alpha, beta=beta), split["active"], draws)
        label = names.decode(after.label.numpy(), findings.classes)
        moved = int(torch.sum(after.confident & ~before.confident))
        rightness = _rightness((after.label != before.label).numpy(), label, findings.truth)
        rows.append({"alpha": alpha, "beta": beta, "samples": moved} | rightness)
    return rows


def detection(table: pd.DataFrame, truth: np.ndarray) -> dict[str, Any] | None:
    """Over the labelled rows whose true label is known."""
    known = (truth != "") & (table["given_label"] != "").to_numpy()
    if not known.any():
        return None
    table, truth = table[known], truth[known]
    wrong, flagged = table["given_label"].to_numpy() != truth, table["is_label_issue"].to_numpy()
    caught = (wrong & flagged).sum()
    return {
        "scored": len(table),
        "precision": _share(caught, flagged.sum()),
        "recall": _share(caught, wrong.sum()),
        "f1": _share(2 * caught, flagged.sum() + wrong.sum()),
        "auroc": auroc(-table["label_score"].to_numpy(), wrong),
        "wrong_before": float(wrong.mean()),
        "wrong_after": float(((table["corrected_label"] != truth) & (table["decision"] != "drop")).mean()),
    }


def auroc(score: np.ndarray, positive: np.ndarray) -> float | None:
    """By ranks, which spares every report the second that scikit-learn takes to import."""
    count = int(positive.sum())
    rank_sum = pd.Series(score).rank().to_numpy()[positive].sum()
    return _share(rank_sum - count * (count + 1) / 2, count * (len(score) - count))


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
    counts = {
        name: rows.value_counts().reindex(sorted(findings.classes), fill_value=0) for name, rows in columns.items()
    }
    return pd.DataFrame(counts).rename_axis("class").reset_index()


def confusions(findings: Findings) -> pd.DataFrame:
    """The transition counts that are not zero: given_label, corrected_label, count. Largest first."""
    pairs = findings.table[["given_label", "corrected_label"]]
    return pairs[(pairs != "").all(axis=1)].value_counts().reset_index()


def audit_rows(findings: Findings) -> np.ndarray:
    """A random sample in a fixed order, from the rows that training did not already know the answer to."""
    samples = findings.samples
    draws = np.array([hashlib.sha256(name.encode()).digest()[:8] for name in samples["id"]])
    order = draws.argsort(kind="stable")
    return order[(samples["decision"] == "").to_numpy()[order]][:AUDIT_ROWS]


def audit(findings: Findings) -> dict[str, Any] | None:
    """The errors that remain, from the audit as far as it has no gap: skipping hard cases would bias it."""
    is_decided = (findings.table["decision"] != "").to_numpy()
    if not is_decided.any():
        return None
    rows = audit_rows(findings)
    rows = rows[np.logical_and.accumulate(is_decided[rows])]
    if (count := len(rows)) < FEWEST_AUDITED:
        return None
    in_population = (findings.samples["decision"] == "").to_numpy()
    overruled = (findings.table["corrected_label"] != findings.unreviewed["corrected_label"]).to_numpy()
    rate = overruled[rows].mean()
    # Wilson's interval.
    centre, spread = (
        rate + Z_95**2 / (2 * count),
        Z_95 * np.sqrt(rate * (1 - rate) / count + Z_95**2 / (4 * count**2)),
    )
    low, high = ((centre + side * spread) / (1 + Z_95**2 / count) for side in (-1, 1))
    left = [
        max(0, round(share * in_population.sum() - (overruled & in_population).sum())) for share in (rate, low, high)
    ]
    return {"audited": count, "wrong": int(overruled[rows].sum()), "errors_left": left[0], "interval": left[1:]}


def _rightness(changed: np.ndarray, label: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    checked = changed & (truth != "")
    right = int((label[checked] == truth[checked]).sum())
    return {
        "corrections": int(changed.sum()),
        "right": right if (truth != "").any() else None,
        "accuracy": _share(right, checked.sum()),
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
