"""What each constant of the label model buys: the same fits, with one of them turned off or moved far.

    python benchmarks/ablations.py DATA OUT [--only NAME ...]

Most sets are cut to 2,000 rows.
The constants of learning from decisions are measured after 100 decisions on the seven real sets.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cases import GROUPS, full
from common import kept, markdown
from sklearn.metrics import f1_score

from protosemi_cli.labels import copies, questions
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.corrections import assess
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.judges import GRAPH_JUDGES, Judges
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.tensors.labels import Decisions, Labels

MOST_ROWS = 2000
MOVED = {
    "whitening": 0, "kernel_sharpness": 0.5, "ridge_penalty": 0.05, "neighbour_sharpness": 0, "rarer_disputes": 1000,
    "rounds": 1, "most_errors": 1000, "boldness": 1, "error_growth": 1, "teaching_trust": 1, "clear_share": 1,
    "clean_prior": 0, "confusion_prior": 1, "bias_deviation": 10, "balance": 0, "slips_bar": 0, "confusion_bar": 0.1,
    "excess_bar": 0.4, "conceded_trust": 0, "fewest_dimensions": 0, "flag_above": 0.8,
    "trusted_flag_above": 1, "rarity_power": 0,
}  # fmt: skip
MOVED_IN_REVIEW = {"local_variance": 0.01, "shared_variance": 0, "random_share": 0.5}
SETS = {name: GROUPS[name] for name in ("real", "clean", "flipped-3", "clean-cut")} | {
    "CIFAR": {
        **{
            name: lambda folder, random, name=name: full(folder, name).sample(MOST_ROWS, random)
            for name in ("aggre", "worst")
        },
        **{name: GROUPS["cut"][name] for name in ("100 classes, 3,000 rows", "ten near-copies of 1,000 rows")},
        **{name: GROUPS["cut"][name] for name in ("4:1, rand1", "digit pixels, 30% symmetric")},
    }
}


def fit(features: np.ndarray, given: torch.Tensor, class_count: int, constants: Constants) -> LabelModel:
    labels, graph = Labels.of(given, class_count), NeighbourGraph.build(torch.tensor(features), constants.whitening)
    graph = graph.with_copies(copies.originals(graph, labels, constants.rarer_disputes))
    return LabelModel.fit(Judges.on_graph(graph, labels, GRAPH_JUDGES, constants), graph, constants)


def reviewed(fitted: LabelModel, truth: torch.Tensor) -> LabelModel:
    model, draws = fitted, torch.rand(len(truth), generator=torch.Generator().manual_seed(0))
    for _ in range(4):
        rows = questions.review_order(model, draws, draws < 0)[:25]
        made = Decisions.of(model.decisions.label.index_copy(0, rows, truth[rows]))
        model = fitted.update(replace(made, is_random=questions.random_sample(made, draws, draws >= 0)))
    return model


def measure(folder: Path, constants: Constants, reviews: bool) -> list[dict]:
    rows = []
    for group in ["real"] if reviews else SETS:
        for make in SETS[group].values():
            case = make(folder, random := np.random.default_rng(0))
            case = case if group == "CIFAR" else case.sample(MOST_ROWS, random)
            classes, codes = np.unique(np.append(case.given, case.truth), return_inverse=True)
            given, truth = torch.tensor(codes).chunk(2)
            model = fit(case.train, given, len(classes), constants)
            found, wrong = assess(reviewed(model, truth) if reviews else model, "safe"), given != truth
            left, f1 = (
                (found.corrected != truth).float().mean(),
                f1_score(wrong, found.is_issue) if wrong.any() else np.nan,
            )
            rows.append(
                {"group": group, "left": 100 * left, "harm": 100 * (left - wrong.float().mean()), "f1": 100 * f1}
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", default=[*MOVED, *MOVED_IN_REVIEW])
    args = parser.parse_args()
    for reviews, moves in enumerate((MOVED, MOVED_IN_REVIEW)):
        changes = [{}, *({name: value} for name, value in moves.items() if name in args.only)]
        rows = []
        for change in changes:
            title = ", ".join(f"{name} = {value}" for name, value in change.items()) or "The defaults"
            found = pd.DataFrame(
                kept(args.out, f"{title} {reviews}", measure, args.data, replace(Constants(), **change), bool(reviews))
            )
            left = found.groupby("group", sort=False)["left"].mean().to_dict()
            rows.append({"Constant": title, **left, "Most harm": found["harm"].max(), "F1": found["f1"].mean()})
        print(markdown(pd.DataFrame(rows)), end="\n\n")


if __name__ == "__main__":
    main()
