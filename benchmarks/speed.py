"""Whole processes on embeddings: beside cleanlab, at twenty times the rows, and command by command.

python benchmarks/speed.py EMBEDDINGS {cleanlab,scaling,classes,commands,review}
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases import full
from common import PROTOSEMI, Timed, markdown, timed

CLEANLAB = """
import sys, numpy, pandas
from cleanlab.classification import CleanLearning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
labels = pandas.factorize(pandas.read_csv(sys.argv[2])["label"])[0]
CleanLearning(LogisticRegression(C=10, max_iter=1000), seed=0).fit(normalize(numpy.load(sys.argv[1])), labels)
"""
API = """
import sys, numpy, pandas
from protosemi_cli import api
api.find_label_issues(numpy.load(sys.argv[1]), pandas.read_csv(sys.argv[2])["label"])
"""


def run(vectors: Path, labels: Path, scratch: Path, *options: object) -> Timed:
    return timed(
        *PROTOSEMI, "run", "--data", vectors, "--labels", labels, "--run", tempfile.mkdtemp(dir=scratch), *options
    )


def saved(vectors: np.ndarray, labels: np.ndarray, scratch: Path) -> tuple[Path, Path]:
    np.save(scratch / "vectors.npy", vectors)
    pd.DataFrame({"label": labels}).to_csv(scratch / "labels.csv", index=False)
    return scratch / "vectors.npy", scratch / "labels.csv"


def cleanlab(folder: Path, scratch: Path) -> dict[str, Timed]:
    files = folder / "cifar10" / "train.npy", folder / "cifar10" / "rand1.csv"
    results = {}
    for repeat in (1, 2):
        results[f"cleanlab, {repeat}"] = timed(sys.executable, "-c", CLEANLAB, *files)
        results[f"protosemi run, {repeat}"] = run(*files, scratch)
    return results


def scaling(folder: Path, scratch: Path) -> dict[str, Timed]:
    """Each row is a blend of two real ones of a class, with the noisy label of a third."""
    data, results, random = full(folder, "rand3"), {}, np.random.default_rng(0)
    by_class = data.truth.argsort(kind="stable").reshape(10, -1)
    for count in (50_000, 1_000_000):
        first, second, third = by_class[np.arange(count) % 10, random.integers(by_class.shape[1], size=(3, count))]
        blends = data.train[first]
        for rows in np.array_split(np.arange(count), 50):  # A child's peak memory starts from its parent's.
            blends[rows] += data.train[second[rows]]
        files, size = saved(blends, data.given[third], scratch), blends.nbytes / 2**30
        del blends
        results[f"{count:,} rows, {size:.2f} GiB"] = run(*files, scratch)
    return results


def classes(_: Path, scratch: Path) -> dict[str, Timed]:
    random, count, class_count = np.random.default_rng(0), 200_000, 5000
    truth = random.integers(class_count, size=count)
    vectors = random.standard_normal((class_count, 64), np.float32)[truth] + random.standard_normal(
        (count, 64), np.float32
    )
    given = np.where(random.random(count) < 0.2, random.integers(class_count, size=count), truth)
    return {"200,000 rows, 5,000 classes, 2 epochs": run(*saved(vectors, given, scratch), scratch, "--epochs", 2)}


def commands(folder: Path, scratch: Path) -> dict[str, Timed]:
    data, results = folder / "cifar10", {"import torch": timed(sys.executable, "-c", "import torch")}
    source = ["--data", data / "train.npy", "--labels", data / "rand2.csv"]
    source += ["--test-data", data / "test.npy", "--test-labels", data / "test.csv"]
    decisions = scratch / "decisions.csv"
    pd.read_csv(data / "truth.csv")[["label"]].head(300).to_csv(decisions, index_label="id")
    for name, options in {
        "--help": [], "warmup": source, "split": [], "repartition": [], "train": [], "eval": [], "report": [],
        "status": [], "predict": [data / "test.npy"], "export manifest": [scratch / "clean.csv"],
        "export embeddings": [scratch / "vectors"], "export model": [scratch / "model"],
        "export onnx": [scratch / "onnx"], "cache": [], "report --decisions": [decisions],
    }.items():  # fmt: skip
        results[name] = timed(*PROTOSEMI, *name.split(), *options, PROTOSEMI_RUN=scratch / "run")
    results["demo"] = timed(*PROTOSEMI, "demo", "--run", scratch / "demo")
    results["api.find_label_issues"] = timed(sys.executable, "-c", API, data / "train.npy", data / "rand2.csv")
    return results


def review(folder: Path, scratch: Path) -> dict[str, Timed]:
    """From a decision to the refreshed ranking, as the server does it. The memory is not measured."""
    from protosemi_cli.review.session import Session
    from protosemi_cli.stages.request import Request

    data, truth, results = folder / "cifar10", full(folder, "worst").truth, {}
    timed(*PROTOSEMI, "run", "--data", data / "train.npy", "--labels", data / "worst.csv", "--run", scratch / "run")
    with Session(Request(run=scratch / "run")) as session:
        for count in range(50, 301, 50):
            before, started = session.snapshot, time.perf_counter()
            rows = before.overview["lists"]["next"][:50]
            session.store(
                [{"id": str(row), "issue": "label", "decision": "relabel", "label": truth[row]} for row in rows]
            )
            while session.snapshot is before:
                time.sleep(0.02)
            results[f"Refresh after {count} decisions"] = Timed(time.perf_counter() - started, np.nan, "")
    return results


def main() -> None:
    parts = {part.__name__: part for part in (cleanlab, scaling, classes, commands, review)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, help="holds cifar10/")
    parser.add_argument("part", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = parts[args.part](args.embeddings, Path(scratch))
    rows = [(name, result.seconds, result.gibibytes) for name, result in results.items()]
    print(markdown(pd.DataFrame(rows, columns=["Process", "Seconds", "Peak GiB"])))


if __name__ == "__main__":
    main()
