"""Stage 5: accuracy on the test set, and what is wrong with that set. Without one, the estimate from `train`."""

from typing import Any

import numpy as np
import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_header
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.issues import leaks, quality
from protosemi_cli.issues.base import Inspected
from protosemi_cli.labels.questions import interval
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.stored import Stored
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.classifier import Scored

PREDICTIONS = "predictions.csv"


def perform(context: RunContext, key: str) -> Outcome:
    run, folder = context.run, context.run.path / "eval"
    context.data_if_unchanged("These figures describe the model as it was trained.")
    history = read_header(run.file("train", layout.CHECKPOINT))["history"]
    result: dict[str, Any] = {
        "accuracy": None,
        "balanced_accuracy": None,
        "val_accuracy": history[-1].get("val_accuracy"),
    }
    if not (test := context.test_set(context.classes)):
        return Outcome([], result | {"estimated_accuracy": None} | run.finished("train").result.get("estimate", {}))

    stored = open_stored(context)
    classifier = stored.classifier()
    scored = classifier.score(test, "The test set")
    table = _with_checks(classifier.labels_table(scored, "none"), scored, stored)
    write_table(folder / layout.TEST_TABLE, table)
    write_table(
        folder / PREDICTIONS, table[["id", "given_label", "predicted_label"]].rename(columns={"given_label": "label"})
    )

    labelled = table[table["given_label"] != ""]
    is_right = labelled["given_label"] == labelled["predicted_label"]
    by_class, (low, high) = (
        is_right.groupby(labelled["given_label"]).mean(),
        interval(int(is_right.sum()), len(is_right)),
    )
    result |= {"accuracy": float(is_right.mean()), "accuracy_low": low, "accuracy_high": high}
    result |= {
        "balanced_accuracy": float(by_class.mean()),
        "test_samples": len(labelled),
        "class_accuracy": by_class.to_dict(),
    }
    if logged := [row for row in history if row.get("test_set") == context.test_fingerprint]:
        last = {"test_accuracy": result["accuracy"], "epoch": history[-1]["epoch"]}
        best = max([*logged, last], key=lambda row: row["test_accuracy"])
        result |= {"best_accuracy": best["test_accuracy"], "best_epoch": best["epoch"]}
    return Outcome([PREDICTIONS, layout.TEST_TABLE], result)


def _with_checks(table: pd.DataFrame, scored: Scored, stored: Stored) -> pd.DataFrame:
    samples, images, graph, classes = stored.samples, stored.images, stored.graph("warmup"), stored.context.classes

    def inspected(part: pd.DataFrame, **more: Any) -> Inspected:
        labels = Labels.of(encoding.codes(part["given_label"], classes), len(classes))
        return Inspected(labels=labels, contents=part["content"].to_numpy(), **more)

    test = inspected(table, images=images and stored.maker.images(scored.data, int(np.median(images.short_sides))))
    source = leaks.find(
        test, inspected(samples, graph=graph, images=images), graph.projection(scored.inputs.cpu()) if graph else None
    )
    return table.assign(
        quality_issue=np.array(quality.KINDS, dtype=object)[quality.find(test, images).detail.numpy()],
        leaked_from=np.append(samples["id"].to_numpy(), "")[source.detail.numpy()],
    )
