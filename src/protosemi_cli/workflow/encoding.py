"""From tables of names to tensors of class numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.tensors.labels import Decisions, Labels, Votes
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training.training_set import TrainingSet


def codes(labels: pd.Series | np.ndarray, classes: Sequence[str]) -> Tensor:
    return torch.from_numpy(names.encode(labels, classes))


def mask(values: pd.Series | np.ndarray) -> Tensor:
    return torch.tensor(np.asarray(values, dtype=bool))


def labels_of(data: Dataset, given: pd.Series, classes: Sequence[str], config: Config) -> Labels:
    voted = names.encode(names.respell(data.votes["label"], classes, config), classes)
    columns = data.votes["row"].to_numpy(), voted, data.votes["voter"].to_numpy()
    votes = Votes(*(torch.tensor(column[voted >= 0].astype(np.int64)) for column in columns))
    return Labels.of(codes(given, classes), len(classes), votes)


def decisions_of(
    verbs: np.ndarray, labels: np.ndarray, classes: Sequence[str], is_bulk: np.ndarray | None = None
) -> Decisions:
    bulk = mask(np.zeros(len(verbs)) if is_bulk is None else is_bulk)
    return Decisions(
        label=codes(labels, classes), is_dropped=mask(verbs == "drop"), is_bulk=bulk, is_random=torch.zeros_like(bulk)
    )


def training_set(
    data: Dataset,
    samples: pd.DataFrame,
    classes: Sequence[str],
    config: Config,
    inputs: Tensor,
    graph: NeighbourGraph | None,
) -> TrainingSet:
    labels = labels_of(data, samples["given_label"], classes, config)
    probs = None if data.pred_probs is None else torch.tensor(data.pred_probs[list(classes)].to_numpy())
    return TrainingSet(
        inputs=inputs,
        given=replace(labels, is_active=mask(samples["role"].isin(["train", "withheld"]))),
        decisions=decisions_of(samples["decision"].to_numpy(), samples["decided_label"].to_numpy(), classes),
        original=torch.tensor(samples["original"].to_numpy(dtype=np.int64)),
        is_withheld=mask(samples["role"] == "withheld"),
        is_off_topic=mask(np.zeros(len(samples))),
        graph=graph,
        pred_probs=None if probs is None else TopKProbs.from_dense(probs),
    )
