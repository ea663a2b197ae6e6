"""Everything that a run found, read from its folder."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.method.repartition import ZONES
from protosemi_cli.report import labels


@dataclass(frozen=True, kw_only=True)
class Findings:
    config: Config
    classes: list[str]
    is_trained: bool
    alpha: float  # Of the prototypes that `table` rests on.
    beta: float
    samples: pd.DataFrame
    truth: np.ndarray  # [N] names, blank where unknown.
    split: dict[str, Tensor]
    partition: pd.DataFrame  # The first repartition: label_before, label, zone.
    unreviewed: pd.DataFrame  # The labels table before the decisions that came after training.
    table: pd.DataFrame
    protected: list[str]  # Classes that keep their labels because all of them looked wrong.


def gather(
    run: RunFolder, config: Config, samples: pd.DataFrame, truth: np.ndarray, decisions: pd.DataFrame
) -> Findings:
    classes = run.finished("warmup").result["classes"]
    is_trained = run.states(config)["train"] == "done"
    split = read_tensors(run.file("split", layout.SCORES))
    moved = read_tensors(run.file("repartition", layout.PARTITION_TENSORS))
    partition = pd.DataFrame({
        "label_before": names.decode(split["label"].numpy(), classes),
        "label": names.decode(moved["label"].numpy(), classes),
        "zone": np.array(ZONES, dtype=object)[moved["zone"].numpy()],
    }, dtype=object)  # fmt: skip

    scores = read_tensors(run.file("train", layout.SCORES)) if is_trained else split
    table = labels.judged(samples, {name: tensor.numpy() for name, tensor in scores.items()}, classes)
    if not is_trained:
        table = labels.by_partition(table, partition)
    protected = labels.vanishing_classes(table)
    table = labels.keeping(table, protected)
    circles = run.finished("train" if is_trained else "repartition").result
    alpha, beta = circles["alpha"], circles["beta"]
    return Findings(
        config=config,
        classes=classes,
        is_trained=is_trained,
        alpha=alpha,
        beta=beta,
        samples=samples,
        truth=truth,
        split=split,
        partition=partition,
        unreviewed=table,
        table=labels.with_noise_types(labels.with_decisions(table, decisions), alpha, beta),
        protected=protected,
    )
