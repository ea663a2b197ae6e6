"""What each ingredient of a from-scratch recipe buys: the same run on `worst`, with one thing taken away.

    python benchmarks/ingredients.py CIFAR OUT [--recipe quick] [--set KEY=VALUE ...] [--only NAME ...]

Finished runs are kept in OUT. The seconds are those of warm-up and training, splits included.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from common import PROTOSEMI, markdown, timed

# These leave the warm-up as it is, so they share the whole recipe's.
LATER = {
    "no balance": ["balance=false"],
    "no boldness": ["boldness=1"],
    "one split": ["split_every=10000"],
    "no mixup": ["mixup=0", "late_mixup=0"],
    "hard selection": ["targets=mixmatch"],
    "soft targets": ["targets=posterior"],
    "with mixup": ["mixup=0.5", "late_mixup=0.5"],
    "mixup for the strong view": ["distortion=0", "cutout=0", "mixup=0.5", "late_mixup=0.5"],
    "a strong view": ["distortion=0.1", "cutout=0.5"],
    "cross-entropy": ["ablation=cross-entropy"],
}
FROM_THE_START = {
    "no averaging": ["averaging=0"],
    "five layers": ["network=convnet"],
    "SGD for Muon": ["optimiser=sgd", "rate=0.1", "momentum=0.9", "weight_decay=0.0005"],
}


def main() -> None:
    changes = LATER | FROM_THE_START
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--set", nargs="+", default=[], dest="settings")
    parser.add_argument("--only", nargs="+", default=list(changes), choices=changes)
    args = parser.parse_args()
    rows = []
    for name in ["whole", *args.only]:
        start = ["--subset", "worst", "--data-dir", args.cifar, "--recipe", args.recipe]
        options = ["--from", args.out / "whole"] if name in LATER else start
        options += [f"--set={setting}" for setting in args.settings + changes.get(name, [])]
        result = json.loads(timed(*PROTOSEMI, "run", "--run", args.out / name, "--json", *options).output)
        warmup = json.loads((args.out / name / "warmup" / "stage.json").read_text())["result"]
        accuracy, wrong = result["eval"]["accuracy"], result["report"]["detection"]["wrong_after"]
        rows.append((name, 100 * accuracy, 100 * wrong, warmup["seconds"] + result["train"]["seconds"]))
    print(markdown(pd.DataFrame(rows, columns=["Run", "Test accuracy, %", "Wrong labels left, %", "Seconds"])))


if __name__ == "__main__":
    main()
