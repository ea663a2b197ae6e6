"""Finding and correcting wrong labels from embeddings, beside cleanlab.

    python benchmarks/cleaning.py EMBEDDINGS OUT [--cut] [--methods ...] [--seeds 3]

Results are kept in OUT, so a second call computes only what is missing.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CUT, FULL, Case
from common import markdown
from sklearn.metrics import balanced_accuracy_score, f1_score

UNMODIFIED = {
    "judges": ["network"], "noise_model": False, "balance": False, "boldness": 1, "split_rounds": 1,
    "targets": "mixmatch", "alpha": 0.95, "beta": 0.9, "class_weight_cap": 3, "warmup_epochs": 3,
}  # fmt: skip
AUTO = UNMODIFIED | {"alpha": "auto", "beta": "auto"}
VARIANTS = {
    "unmodified": UNMODIFIED,
    "+auto": AUTO,
    "+transition": AUTO | {"noise_model": True, "targets": "posterior"},
    "+judges": {"balance": False, "boldness": 1},
    "protosemi": {},
    "one-round": {"split_rounds": 1},
    "no-dropout": {"dropout": 0},
}
PENALTIES = (1, 10, 100)
BEST = {"f1": "max", "left": "min", "accuracy": "max", "overwritten": "min"}


def scored(case: Case, flagged: np.ndarray, corrected: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    wrong, sizes = case.given != case.truth, pd.Series(case.truth).value_counts()
    is_rare = np.isin(case.truth, sizes.index[sizes < sizes.max() / 5])
    return {
        "f1": 100 * f1_score(wrong, flagged) if wrong.any() else np.nan,
        "left": 100 * float(np.mean(corrected != case.truth)),
        "accuracy": 100 * balanced_accuracy_score(case.test_truth, predicted),
        "overwritten": int(np.sum(is_rare & ~wrong & (corrected != case.truth))) if is_rare.any() else np.nan,
    }


def protosemi(case: Case, seed: int, settings: dict) -> list[dict[str, float]]:
    from protosemi_cli import api

    with tempfile.TemporaryDirectory() as folder:
        table = api.find_label_issues(case.train, case.given, folder, seed=seed, **settings).sort_index()
        predicted = api.predict(folder, case.test)["predicted_label"].to_numpy(object)
    if settings.get("noise_model", True):
        return [scored(case, table["is_label_issue"].to_numpy(), table["corrected_label"].to_numpy(object), predicted)]
    relabelled = table["predicted_label"].to_numpy(object)  # The paper has only the network's arg-max.
    return [scored(case, relabelled != case.given, relabelled, predicted)]


def cleanlab(case: Case, seed: int) -> list[dict[str, float]]:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.preprocessing import normalize

    case = case.mapped(normalize)
    classes, given = np.unique(case.given, return_inverse=True)
    results = []
    for penalty in PENALTIES:
        model, folds = LogisticRegression(C=penalty, max_iter=1000), StratifiedKFold(5, shuffle=True, random_state=seed)
        probabilities = cross_val_predict(model, case.train, given, cv=folds, method="predict_proba")
        flagged = find_label_issues(given, probabilities, n_jobs=1)
        corrected = np.where(flagged, probabilities.argmax(1), given)
        predicted = model.fit(case.train[~flagged], given[~flagged]).predict(case.test)
        results.append(scored(case, flagged, classes[corrected], classes[predicted]))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, help="holds cifar10/ and cifar100/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--cut", action="store_true", help="the small shapes of data, cut anew for each seed")
    parser.add_argument("--methods", nargs="+", default=["cleanlab", *VARIANTS], choices=["cleanlab", *VARIANTS])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, make in (CUT if args.cut else FULL).items():
        for method in args.methods:
            for seed in range(args.seeds):
                path = args.out / f"{name.replace(':', '-')} {method} {seed}.json"
                if not path.exists():
                    case = make(args.embeddings, np.random.default_rng(seed))
                    found = cleanlab(case, seed) if method == "cleanlab" else protosemi(case, seed, VARIANTS[method])
                    path.write_text(json.dumps(found))
                results = enumerate(json.loads(path.read_text()))
                rows += [{"data": name, "method": method, "setting": setting} | row for setting, row in results]
    # cleanlab gets its best penalty in each cell.
    means = pd.DataFrame(rows).groupby(["data", "method", "setting"], sort=False).mean()
    best = means.groupby(["data", "method"], sort=False).agg(BEST)
    for measure in BEST:
        table = best[measure].unstack(sort=False).dropna(how="all").reset_index()
        if len(table):
            print(f"\n{measure}\n\n{markdown(table)}")


if __name__ == "__main__":
    main()
