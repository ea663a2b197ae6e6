"""Stage 5: accuracy on the test set, or an estimate that says it is one."""

from typing import Any

import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_header, read_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.data import names
from protosemi_cli.stages.job import Job, Outcome
from protosemi_cli.training import inference

PREDICTIONS = "predictions.csv"


def perform(job: Job, key: str) -> Outcome:
    job.data_if_unchanged("These figures describe the model as it was trained.")
    history = read_header(job.run.file("train", layout.CHECKPOINT))["history"]
    result: dict[str, Any] = {"accuracy": None, "balanced_accuracy": None}
    result["val_accuracy"] = history[-1].get("val_accuracy")
    test = job.bench.test(shared=False)
    if test is None or job.test_set is None:
        return Outcome([], result | _estimates(job))

    model, views = job.bench.trained_network("train"), inference.test_views(job.config.test_flip)
    predicted = inference.predict(model, test[0], job.bench.answering, views, shared=False).best()
    table = pd.DataFrame({
        "id": job.test_set.ids,
        "label": names.decode(test[1].cpu().numpy(), job.classes),
        "predicted_label": names.decode(predicted.cpu().numpy(), job.classes),
    })  # fmt: skip
    write_table(job.run.path / "eval" / PREDICTIONS, table)
    labelled = table[table["label"] != ""]
    is_right = labelled["label"] == labelled["predicted_label"]
    by_class = is_right.groupby(labelled["label"]).mean()
    result |= {"accuracy": float(is_right.mean()), "balanced_accuracy": float(by_class.mean())}
    result |= {"test_samples": len(labelled), "class_accuracy": by_class.to_dict()}
    if logged := [row for row in history if row.get("test_set") == job.test_fingerprint]:
        last = {"test_accuracy": result["accuracy"], "epoch": history[-1]["epoch"]}
        best = max([*logged, last], key=lambda row: row["test_accuracy"])
        result |= {"best_accuracy": best["test_accuracy"], "best_epoch": best["epoch"]}
    return Outcome([PREDICTIONS], result)


def _estimates(job: Job) -> dict[str, float]:
    """From the training data. Wrong labels make the first too low, and trusting our corrections the second too high."""
    scores = read_tensors(job.run.file("train", layout.SCORES))
    given = job.samples["given_label"]
    agrees = given == names.decode(scores["predicted"].numpy(), job.classes)
    return {
        "label_agreement": float(agrees[given != ""].mean()),
        "estimated_accuracy": float(scores["predicted_chance"].mean()),
    }
