"""A simulated reviewer gives the true labels of the next 25 rows, again and again.

    python benchmarks/reviewing.py DATA OUT [--groups real worst] [--methods ...] [--errors 0.1] [--seeds 1]

The figures are wrong labels left, reviewed rows included. With --errors, the reviewer errs at that rate.
Results are kept in OUT, beside a plot of the mean over the seven real sets.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peer
from cases import GROUPS, Case, Maker, full
from common import kept, markdown
from matplotlib.figure import Figure
from sklearn.preprocessing import normalize

from protosemi_cli import ProtoSemiClassifier

BATCH, MOST = 25, 300
SETS = GROUPS | {"worst": {"10,000 rows": lambda folder, _: full(folder, "worst").rows(np.arange(10_000))}}
Steps = Iterator[tuple[np.ndarray, np.ndarray, dict]]  # The rows decided so far, the labels, and other figures.


def protosemi(case: Case, answers: np.ndarray, seed: int) -> Steps:
    model = ProtoSemiClassifier(random_state=seed).fit(case.train, case.given)
    while True:
        table = model.issues_.sort_index()
        interval = dict(zip(("estimate", "low", "high"), 100 * np.array(model.wrong_left_ or []), strict=False))
        yield np.flatnonzero(table["decision"] != ""), table["corrected_label"].to_numpy(object), interval
        model.update({row: answers[row] for row in table["review_rank"].nsmallest(BATCH).index})


def least_sure_first(case: Case, answers: np.ndarray, seed: int) -> Steps:
    """protosemi's likeliest classes, with no learning from the decisions."""
    table = ProtoSemiClassifier("likely", random_state=seed).fit(case.train, case.given).issues_.sort_index()
    for count in range(0, MOST + 1, BATCH):
        yield table["confidence"].to_numpy().argsort()[:count], table["corrected_label"].to_numpy(object), {}


def decisions_alone(case: Case, answers: np.ndarray, seed: int) -> Steps:
    """The given labels are thrown away. The first 50 rows are random, and then the least sure come first."""
    features, decided = normalize(case.train), np.random.default_rng(seed).permutation(len(answers))[:50]
    while True:
        model = peer.classifier(100).fit(features[decided], answers[decided])
        yield decided, model.predict(features), {}
        margins = np.diff(np.sort(model.predict_proba(features))[:, -2:])[:, 0]
        margins[decided] = np.inf
        decided = np.append(decided, margins.argsort()[:BATCH])


def cleanlab(case: Case, answers: np.ndarray, seed: int, order: str, refits: bool, corrects: bool) -> Steps:
    """Refitted every 50 decisions, if at all."""
    from cleanlab.multiannotator import get_active_learning_scores

    classes, decided = np.unique(np.append(case.given, answers)), np.empty(0, dtype=int)
    given, answered = np.searchsorted(classes, case.given), np.searchsorted(classes, answers)
    while True:
        is_decided = np.isin(np.arange(len(given)), decided)
        labels = np.where(is_decided, answered, given)
        if len(decided) == 0 or (refits and len(decided) % 50 == 0):
            probabilities = peer.out_of_sample(case.train, labels, seed=seed)
            corrected = peer.cleaned(labels, probabilities)[1] if corrects else given
            scores = probabilities[np.arange(len(labels)), labels]
            if order == "ActiveLab":
                votes = np.stack([given, np.where(is_decided, answered, np.nan)], axis=1)[:, : 1 + is_decided.any()]
                scores = get_active_learning_scores(votes, probabilities)[0]
        yield decided, classes[corrected], {}
        decided = np.append(decided, np.where(is_decided, np.inf, scores).argsort()[:BATCH])


METHODS = {
    "cleanlab": [
        partial(cleanlab, order=order, refits=refits, corrects=corrects)
        for order in ("ActiveLab", "self-confidence")
        for refits in (False, True)
        for corrects in (False, True)
    ],
    "decisions alone": [decisions_alone],
    "least sure first": [least_sure_first],
    "protosemi": [protosemi],
}


def simulate(method: str, make: Maker, folder: Path, errors: float, seed: int) -> list[dict]:
    random = np.random.default_rng(seed)
    case, rows = make(folder, random), []
    case = case.rows(random.permutation(len(case.given))) if seed else case
    case = case.mapped(
        lambda features: features * np.float32(1 + seed / 1000)
    )  # Other contents draw other random rows.
    classes, codes = np.unique(case.truth, return_inverse=True)
    shifts = (random.random(len(codes)) < errors) * random.integers(1, len(classes), len(codes))
    answers = classes[(codes + shifts) % len(classes)]
    for setting, steps in enumerate(METHODS[method]):
        for decided, labels, more in steps(case, answers, seed):
            labels = np.where(np.isin(np.arange(len(labels)), decided), answers, labels)
            rows.append(
                {"setting": setting, "decisions": len(decided), "left": 100 * np.mean(labels != case.truth)} | more
            )
            if len(decided) >= MOST:
                break
    return rows


def plot(curves: pd.DataFrame, path: Path) -> None:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for method in curves:
        axes.plot(curves[method].dropna(), label=method, linewidth=3 if method == "protosemi" else 1.5)
    axes.set(xlabel="Decisions", ylabel="Wrong labels left, %", ylim=0, xlim=(0, MOST))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2, loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--groups", nargs="+", default=["real", "worst"], choices=SETS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--errors", type=float, default=0.0)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    for group in args.groups:
        results = pd.DataFrame(
            {"data": name, "method": method} | row
            for name, make in SETS[group].items()
            for method in args.methods
            for seed in range(1 if method == "cleanlab" else args.seeds)
            for row in kept(
                args.out, f"{group} {name} {method} {args.errors} {seed}",
                simulate, method, make, args.data, args.errors, seed,
            )
        )  # fmt: skip
        # cleanlab gets its best variant in each cell.
        means = results.groupby(["data", "method", "decisions", "setting"], sort=False)["left"].mean()
        best = means.groupby(["data", "method", "decisions"], sort=False).min()
        table = best[best.index.isin([100, MOST], "decisions")].unstack(["method", "decisions"])
        table.loc["Mean"] = table.mean()
        print(f"\n{group}\n\n{markdown(table.set_axis([f'{a}, {b}' for a, b in table], axis=1).reset_index())}")
        if "low" in results:
            late = results[(results["decisions"] >= 100) & (results["method"] == "protosemi")]
            holds, width = late["left"].between(late["low"], late["high"]), (late["high"] - late["low"]).mean()
            print(
                f"\nFrom 100 decisions on, the interval holds in {holds.mean():.0%} of {len(late)}, {width:.1f} wide."
            )
        if group == "real" and not args.errors:
            plot(best.groupby(["decisions", "method"]).mean().unstack()[args.methods], args.out / "review.png")


if __name__ == "__main__":
    main()
