"""The labels table: for each sample, whether its label looks wrong, why, and what it should be."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from protosemi_cli.data import names

SUSPECT_BELOW = 0.6
COLUMNS = [
    "id", "given_label", "predicted_label", "corrected_label", "is_label_issue", "label_score", "noise_type",
    "suggested_label", "suggested_score", "given_similarity", "suggested_similarity", "decision",
]  # fmt: skip


def judged(samples: pd.DataFrame, scores: Mapping[str, np.ndarray], classes: Sequence[str]) -> pd.DataFrame:
    """In the order of `samples`, from the scores alone."""
    table = samples[["id", "given_label"]].astype(object)
    is_blank = (table["given_label"] == "").to_numpy()
    own_chance = np.nan_to_num(scores["given_chance"]).clip(0, 1)
    suggested = names.decode(scores["suggested"], classes)
    likeliest = np.where(scores["suggested_chance"] > own_chance, suggested, table["given_label"])
    # A sample matters more to a small class than to a large one, so moving it there takes better odds.
    sizes = np.bincount(names.encode(likeliest, classes) + 1, minlength=len(classes) + 1)[1:] + 1
    caution = np.sqrt(np.maximum(1, sizes[scores["suggested"]] / sizes[names.encode(table["given_label"], classes)]))
    return table.assign(
        predicted_label=names.decode(scores["predicted"], classes),
        corrected_label=np.where(scores["suggested_chance"] > own_chance * caution, suggested, table["given_label"]),
        is_label_issue=(own_chance < SUSPECT_BELOW) & ~is_blank,
        label_score=np.where(is_blank, scores["suggested_chance"].clip(0, 1), own_chance),
        suggested_label=suggested,
        suggested_score=scores["suggested_chance"].clip(0, 1),
        given_similarity=scores["given_similarity"],
        suggested_similarity=scores["suggested_similarity"],
        similarity=scores["similarity"],
        decision="",
    )


def by_partition(table: pd.DataFrame, partition: pd.DataFrame) -> pd.DataFrame:
    """Before `train`: only the repartition corrects a label, and whatever it left unconfident is suspect."""
    changed = partition["label"] != table["given_label"]
    is_blank = table["given_label"] == ""
    return table.assign(
        corrected_label=partition["label"].mask(partition["label"] == "", table["suggested_label"]),
        suggested_label=table["suggested_label"].mask(changed, partition["label"]),
        is_label_issue=(changed | (partition["zone"] == "outside")) & ~is_blank,
    )


def vanishing_classes(table: pd.DataFrame) -> list[str]:
    """Classes that the corrections would leave without any of their own samples."""
    kept = table["given_label"][table["given_label"] == table["corrected_label"]]
    return sorted(set(table["given_label"].unique()) - {"", *kept.unique()})


def keeping(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """The samples of these classes keep their labels. They stay flagged, for a person to decide."""
    is_kept = table["given_label"].isin(classes)
    return table.assign(corrected_label=table["corrected_label"].mask(is_kept, table["given_label"]))


def with_decisions(table: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    verdict = decisions.set_index("id").reindex(table["id"], fill_value="").set_axis(table.index)
    decided = verdict["decision"] != ""
    was_wrong = (verdict["label"] != table["given_label"]) & (table["given_label"] != "")
    return table.assign(
        corrected_label=table["corrected_label"].mask(decided, verdict["label"]),
        is_label_issue=np.where(decided, was_wrong, table["is_label_issue"]),
        label_score=np.where(decided, ~was_wrong, table["label_score"]).astype(np.float32),
        decision=verdict["decision"],
    )


def with_noise_types(table: pd.DataFrame, alpha: float, beta: float) -> pd.DataFrame:
    cases = {
        "unlabelled": table["given_label"] == "",
        "clean": ~table["is_label_issue"],
        "factual": table["similarity"] >= alpha,
        "ambiguous": table["similarity"] >= beta,
    }
    return table.assign(noise_type=np.select(list(cases.values()), list(cases), "unresolved"))


def for_users(table: pd.DataFrame, extras: pd.DataFrame) -> pd.DataFrame:
    """The documented columns and then the user's own, most suspect first."""
    similarities = {name: table[name].round(4) for name in ("given_similarity", "suggested_similarity")}
    return beside(table[COLUMNS].assign(**similarities), extras).sort_values("label_score", kind="stable")


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Joins columns by row. One of theirs that has a name of ours is prefixed with `source_`."""
    joined = ours.copy()
    for original in theirs.columns:
        name = original
        while name in joined.columns:
            name = f"source_{name}"
        joined[name] = theirs[original]
    return joined
