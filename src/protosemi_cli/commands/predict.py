"""Labels new samples with the trained model, and judges the labels that they come with."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.commands.outputs import check_destination
from protosemi_cli.data import names, sources
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.errors import listing
from protosemi_cli.method.beliefs import Beliefs
from protosemi_cli.method.posterior import against_new_labels
from protosemi_cli.method.scores import row_scores
from protosemi_cli.progress import note, track
from protosemi_cli.report import labels
from protosemi_cli.stages.job import Job
from protosemi_cli.stages.request import Request, trained_job
from protosemi_cli.training import inference

MOST_PROBABILITY_COLUMNS = 200
RUNNERS_UP = 4


def predict(request: Request, path: Path, labels_file: Path | None, out: Path | None) -> dict[str, Any]:
    job = trained_job(request)
    if out is None:
        out, job.force = job.run.path / "predict" / f"{path.resolve().stem}.csv", True
    check_destination(job, out, is_folder=False, others=(path, labels_file))
    data = sources.open_data(path, labels_file, job.config, need_labels=False, own_columns=False)
    table, unseen = prediction_table(job, data)
    write_table(out, table)
    issues = int(table["is_label_issue"].sum()) if "is_label_issue" in table else None
    return {"samples": len(table), "label_issues": issues, "unseen_classes": unseen, "out": str(out)}


def prediction_table(job: Job, data: Dataset) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the classes in the data's labels that training never saw."""
    bench, classes = job.bench, job.classes
    inputs, model = bench.other_inputs(data, "The new data", shared=False), bench.trained_network("train")
    views, runtime = inference.test_views(job.config.test_flip), bench.answering
    parts, dense = [], []
    with track("Predicting", len(inputs), "samples") as advance:
        for rows in inference.batches(inputs, runtime):
            probs = inference.probabilities(model, runtime.fetch(inputs, rows), runtime, views)
            parts.append(Beliefs.from_dense(probs))
            dense += [probs] if len(classes) <= MOST_PROBABILITY_COLUMNS else []
            advance(len(probs))
    predictions = Beliefs.join(parts)
    chances = _chance_columns(predictions, torch.cat(dense) if dense else None, classes)
    if data.votes.empty:
        best = names.decode(predictions.best().cpu().numpy(), classes)
        return labels.beside(pd.DataFrame({"id": data.ids, "predicted_label": best}).join(chances), data.extras), []

    given = names.respell(data.given(), classes)
    if unseen := names.unknown(given, classes):
        note(f"The model has not seen the class {listing(unseen)}. Those samples are flagged, and keep their labels.")
    stored, circles = read_tensors(job.run.file("train", layout.SCORES)), job.run.finished("train").result
    batch = bench.labels_of(data, given)
    result = against_new_labels(predictions, batch, float(1 - stored["given_chance"].nanmean()))
    embeddings = inference.embed(model, inputs, runtime, shared=False)
    scores = row_scores(result, batch.given, embeddings, stored["prototypes"].to(runtime.device))
    samples = pd.DataFrame({"id": data.ids, "given_label": given})
    table = labels.judged(samples, {name: tensor.cpu().numpy() for name, tensor in scores.items()}, classes)
    table = labels.with_noise_types(labels.keeping(table, unseen), circles["alpha"], circles["beta"])
    table.loc[table["given_label"].isin(unseen), "noise_type"] = "unresolved"
    return labels.for_users(table, labels.beside(chances, data.extras)), unseen


def _chance_columns(predictions: Beliefs, dense: torch.Tensor | None, classes: list[str]) -> pd.DataFrame:
    """A column for each class, or with very many classes, the runners-up."""
    top = predictions.probs.topk(min(RUNNERS_UP + 1, len(classes)))
    columns: dict[str, np.ndarray] = {"probability": top.values[:, 0].cpu().numpy()}
    if dense is not None:
        by_name = dict(zip(classes, dense.T.cpu().numpy(), strict=True))
        return pd.DataFrame(columns | {f"p({name})": by_name[name] for name in sorted(classes)})
    codes = predictions.classes.gather(1, top.indices).cpu().numpy()
    for place in range(1, RUNNERS_UP + 1):
        columns[f"runner_up_{place}"] = names.decode(codes[:, place], classes)
        columns[f"runner_up_{place}_probability"] = top.values[:, place].cpu().numpy()
    return pd.DataFrame(columns)
