"""Finding and correcting wrong labels, beside cleanlab.

    python benchmarks/cleaning.py DATA OUT [--groups ...] [--methods ...] [--seeds 1]

Results are kept in OUT, so a second call computes only what is missing.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peer
from cases import GROUPS, Case, Maker
from common import kept, markdown
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.preprocessing import normalize

from protosemi_cli import ProtoSemiClassifier, api

UNMODIFIED = {
    "judges": ["network"], "noise_model": False, "balance": False, "targets": "mixmatch", "alpha": 0.95, "beta": 0.9,
    "class_weight_cap": 3, "warmup_epochs": 3,
}  # fmt: skip
BANDS = [0, 0.6, 0.7, 0.8, 0.9, 0.99, 1]


def scored(case: Case, flagged: np.ndarray, corrected: np.ndarray, predicted: np.ndarray | None = None) -> dict:
    wrong, sizes = case.given != case.truth, pd.Series(case.truth).value_counts()
    is_rare = np.isin(case.truth, sizes.index[sizes < sizes.max() / 3.5])
    return {
        "given": 100 * wrong.mean(),
        "left": 100 * np.mean(corrected != case.truth),
        "F1": 100 * f1_score(wrong, flagged) if wrong.any() else np.nan,
        "accuracy": np.nan if predicted is None else 100 * balanced_accuracy_score(case.test_truth, predicted),
        "rare overwritten": np.sum(is_rare & ~wrong & (corrected != case.truth)) if is_rare.any() else np.nan,
    }


def of_table(case: Case, table: pd.DataFrame, predicted: np.ndarray | None = None) -> dict:
    table = table.sort_index()
    return scored(case, table["is_label_issue"].to_numpy(), table["corrected_label"].to_numpy(object), predicted)


def protosemi(case: Case, seed: int) -> list[dict]:
    model = ProtoSemiClassifier(random_state=seed).fit(case.train, case.given)
    table = model.issues_.sort_index()
    changed = table.assign(right=table["corrected_label"] == case.truth)[table["corrected_label"] != case.given]
    bands = changed.groupby(pd.cut(changed["confidence"], BANDS).astype(str))
    calibration = bands.agg(count=("right", "size"), stated=("confidence", "sum"), right=("right", "sum")).reset_index()
    likely = of_table(case, model.set_params(corrections="likely").update().issues_)["left"]
    result = of_table(case, table, model.predict(case.test))
    return [result | {"left, likely": likely, "calibration": calibration.to_dict("records")}]


def unmodified(case: Case, seed: int) -> list[dict]:
    """The paper's method on the same head. Its only correction is the network's arg-max."""
    model = ProtoSemiClassifier(settings=UNMODIFIED, random_state=seed).fit(case.train, case.given)
    relabelled = model.predict(case.train)
    return [scored(case, relabelled != case.given, relabelled, model.predict(case.test))]


def cleanlab(case: Case, seed: int) -> list[dict]:
    """One result for each penalty. The model is refitted without the flagged rows."""
    (classes, given), results = np.unique(case.given, return_inverse=True), []
    for penalty in (1, 10, 100):
        flagged, corrected = peer.cleaned(given, peer.out_of_sample(case.train, given, penalty, seed))
        model = peer.classifier(penalty).fit(normalize(case.train[~flagged]), given[~flagged])
        results.append(scored(case, flagged, classes[corrected], classes[model.predict(normalize(case.test))]))
    return results


def from_probabilities(case: Case, seed: int, is_ours: bool) -> list[dict]:
    """Both get the same probabilities, and nothing else."""
    classes, given = np.unique(case.given, return_inverse=True)
    probabilities = peer.out_of_sample(case.train, given, seed=seed)
    if is_ours:
        return [of_table(case, api.find_label_issues(labels=case.given, pred_probs=probabilities))]
    flagged, corrected = peer.cleaned(given, probabilities)
    return [scored(case, flagged, classes[corrected])]


METHODS = {
    "cleanlab": cleanlab,
    "protosemi": protosemi,
    "unmodified": unmodified,
    "cleanlab-probs": partial(from_probabilities, is_ours=False),
    "protosemi-probs": partial(from_probabilities, is_ours=True),
}


def measure(method: str, make: Maker, folder: Path, seed: int) -> list[dict]:
    return METHODS[method](make(folder, np.random.default_rng(seed)), seed)


def show(group: str, results: pd.DataFrame) -> None:
    """cleanlab gets its best penalty in each cell."""
    means = results.groupby(["data", "method", "setting"], sort=False).mean(numeric_only=True)
    choices = {"left": "min", "left, likely": "min", "F1": "max", "accuracy": "max", "rare overwritten": "min"}
    best = means.groupby(["data", "method"], sort=False).agg({key: choices[key] for key in choices if key in means})
    table = best.unstack(sort=False).dropna(axis=1, how="all")
    table.columns = [": ".join(names) for names in table.columns]
    table.insert(0, "given", means["given"].groupby("data").first())
    table.loc["Mean"] = table.mean()
    print(f"\n{group}\n\n{markdown(table.reset_index())}")
    # Scores can be calibrated only where errors do not depend on the sample.
    independent = results[results["data"].isin(["cifar100", "100 classes, 10,000 rows"]) | group.startswith("flipped")]
    if "calibration" in results and len(bands := pd.DataFrame(independent["calibration"].dropna().sum() or [])):
        totals = bands.groupby("confidence").sum()
        shares = (100 * totals[["stated", "right"]].div(totals["count"], axis=0)).assign(corrections=totals["count"])
        print(f"\n{markdown(shares.reset_index())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--groups", nargs="+", default=list(GROUPS), choices=GROUPS)
    parser.add_argument("--methods", nargs="+", default=["cleanlab", "protosemi"], choices=METHODS)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    for group in args.groups:
        rows = [
            {"data": name, "method": method, "setting": setting} | row
            for name, make in GROUPS[group].items()
            for method in args.methods
            for seed in range(args.seeds)
            for setting, row in enumerate(
                kept(args.out, f"{group} {name} {method} {seed}", measure, method, make, args.data, seed)
            )
        ]
        show(group, pd.DataFrame(rows))


if __name__ == "__main__":
    main()
