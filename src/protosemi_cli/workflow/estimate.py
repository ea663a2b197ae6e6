"""The model's accuracy without a test set, measured on rows that it did not train on.

Large data can spare such rows, and a whole network is too costly to train twice. But a head on small data needs every
row, and trains in a moment. There, copies of it are trained alike, each without the rows that it is measured on.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.labels.corrections import assess
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.labels.questions import interval
from protosemi_cli.models.base import Network
from protosemi_cli.models.spec import ModelSpec
from protosemi_cli.paper import algorithm
from protosemi_cli.seeds import seed_for
from protosemi_cli.training import inference
from protosemi_cli.training.learner import Learner, new_network

MEASURED_ROWS = 1000
ROWS_TO_SPARE = 20_000
FOLDS = 5
FEWEST_MEASURED = 20


def rows_to_withhold(config: Config, labelled: int) -> int:
    if config.network == "head":
        return MEASURED_ROWS if labelled >= ROWS_TO_SPARE else 0
    return min(MEASURED_ROWS, labelled // 10) if labelled >= 10 * FEWEST_MEASURED else 0


def accuracy(
    learner: Learner, spec: ModelSpec, model: LabelModel, is_held_out: Tensor, fitted: LabelModel | None
) -> dict[str, Any]:
    """Against the corrected labels, and as `label_agreement` against the given ones.

    `model` is the final label model, and `fitted` the one that the network learnt from.
    """
    config, data, runtime = learner.config, learner.data, learner.trainer.runtime
    views, has_label = inference.test_views(config.test_flip), (data.labels.given >= 0) & ~data.is_off_topic

    def predict(network: Network, rows: Tensor) -> Tensor:
        inputs = data.inputs[rows.to(data.inputs.device)]
        return inference.predict(network, inputs, inference.exact(runtime, network), views).best()

    rows = ((is_held_out | data.is_withheld) & has_label).nonzero()[:, 0]
    if config.network == "head" and len(rows) < MEASURED_ROWS / 2:
        folds = _folds(data.original, data.labels.is_labelled)
        parts = []
        for fold in folds:
            rest = replace(data, is_withheld=data.is_withheld.index_fill(0, fold, True))
            copy = Learner(
                config, runtime, new_network(config, spec, data.inputs, runtime), rest, config.epochs, fitted
            )
            list(algorithm.warm_up(copy, config))
            algorithm.after_warm_up(copy, config)
            parts.append(predict(copy.network, fold))
        rows, predicted = torch.cat([rows[:0], *folds]), torch.cat([rows[:0], *parts])
    elif len(rows) >= FEWEST_MEASURED:
        predicted = predict(learner.network, rows)
    if len(rows) < FEWEST_MEASURED:
        return {}
    hits = int((predicted == assess(model.update(data.decisions), "safe").corrected[rows]).sum())
    low, high = interval(hits, len(rows))
    return {
        "estimated_accuracy": hits / len(rows),
        "estimated_accuracy_low": low,
        "estimated_accuracy_high": high,
        "estimated_on": len(rows),
        "label_agreement": float((predicted == data.labels.given[rows]).float().mean()),
    }


def _folds(original: Tensor, is_labelled: Tensor) -> list[Tensor]:
    """As many as it takes to measure enough rows. A group of copies stays together."""
    rows = is_labelled.nonzero()[:, 0]
    if len(original[rows].unique()) < FEWEST_MEASURED:
        return []
    order = torch.randperm(len(original), generator=torch.Generator().manual_seed(seed_for(0, 0, "folds")))
    place = order[original[rows]].unique(return_inverse=True)[1]
    count = max(FOLDS, len(rows) // MEASURED_ROWS)
    return [rows[place % count == fold] for fold in range(min(FOLDS, round(count * MEASURED_ROWS / len(rows) + 0.3)))]
