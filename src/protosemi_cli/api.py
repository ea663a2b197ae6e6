"""Functions for a notebook or a script. For scikit-learn, there is `ProtoSemiClassifier`."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from protosemi_cli.artifacts.run import STAGES, RunFolder
from protosemi_cli.artifacts.tables import read_table
from protosemi_cli.commands.predict import open_classifier
from protosemi_cli.config import resolve
from protosemi_cli.data import sources
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.parsing import PATH_SETTINGS, absolute_paths
from protosemi_cli.progress import note
from protosemi_cli.python import fiftyone
from protosemi_cli.python.arguments import Arguments
from protosemi_cli.python.messages import errors_in_callers_terms
from protosemi_cli.report import labels as tables
from protosemi_cli.report.account import NOT_PREDICTIVE
from protosemi_cli.report.cards import Cards
from protosemi_cli.stages.pipeline import execute
from protosemi_cli.stages.report import findings_of, tested_data
from protosemi_cli.stages.request import Request, finished_context
from protosemi_cli.training import runtime
from protosemi_cli.workflow import in_memory

__all__ = ["ProtosemiError", "decisions_from_fiftyone", "find_label_issues", "predict", "run", "to_fiftyone"]
NEED_FILES = {*PATH_SETTINGS, "decisions", "noise", "limit", "skip_unreadable", "tensorboard", "force"}


@errors_in_callers_terms()
def run(
    folder: str | Path,
    *,
    decisions: Sequence[str | Path] = (),
    device: str = "auto",
    force: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """`protosemi run`, with settings as keywords: `run("runs/a", data="photos")`. Returns the labels table."""
    paths = [Path(path) for path in decisions]
    request = Request(
        run=Path(folder), settings=absolute_paths(settings, Path.cwd()), decisions=paths, device=device, force=force
    )
    execute(request, STAGES)
    table = tables.typed(read_table(request.run / "report" / "labels.csv"))
    return table.assign(review_rank=pd.to_numeric(table["review_rank"]).astype("Int64"))


@errors_in_callers_terms()
def find_label_issues(
    inputs: Any = None, labels: Any = None, folder: str | Path | None = None, *, pred_probs: Any = None, **settings: Any
) -> pd.DataFrame:
    """The labels table, most suspect first, indexed by row and with labels of the type that they came in.

    `inputs` are embeddings [N, D], uint8 images [N, H, W, 3], a list of image paths or PIL images, or a Hugging Face
    `Dataset`. `pred_probs` [N, classes] are your own out-of-sample probabilities, beside `inputs` or in their place.
    `labels` are [N], or [N, voters] for votes; None and NaN are blank. Give a `folder` to keep the run, for its
    page, `review` and `predict`.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if folder is None and not NEED_FILES & settings.keys():
            return _find_in_memory(_labelled(inputs, labels, pred_probs, Path(scratch)), settings)
        with (kept := RunFolder(Path(folder or scratch))).locked():
            arguments = _labelled(inputs, labels, pred_probs, kept.path.resolve() / "inputs")
            files = arguments.saved(kept.path.resolve() / "inputs")
        table = run(kept.path, **files, **settings)
        is_of_images = isinstance(arguments.inputs, list)
        ids = read_table(files["data"])["path"].str.replace("\\", "/") if is_of_images else None
        return arguments.in_callers_terms(table, ids)


@errors_in_callers_terms()
def predict(folder: str | Path, inputs: Any, labels: Any = None, device: str = "auto") -> pd.DataFrame:
    """`protosemi predict` with a run or an exported model. With labels, the result is their labels table.

    `inputs` are a path, or anything that `find_label_issues` takes.
    """
    with runtime.scoped("float32"), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        classifier = open_classifier(Request(run=Path(folder), device=device))
        config = classifier.config
        if isinstance(inputs, str | Path):
            if labels is not None:
                raise ProtosemiError("A path brings its own labels, as class folders or a manifest.")
            return classifier.prediction_table(sources.read_other(Path(inputs), None, config))
        samples, probs = (inputs, None) if config.data or config.subset else (None, inputs)
        arguments = replace(Arguments.read(samples, labels, probs, Path(scratch)), pred_probs=None)
        return arguments.in_callers_terms(classifier.prediction_table(arguments.dataset(config)))


@errors_in_callers_terms()
def to_fiftyone(folder: str | Path, name: str | None = None) -> Any:
    """A FiftyOne data set of the run's images, with its flags and scores as fields."""
    context = finished_context(Request(run=Path(folder)), "repartition")
    return fiftyone.dataset_of(Cards(findings_of(context), context.data, tested_data(context)), name)


@errors_in_callers_terms()
def decisions_from_fiftyone(folder: str | Path, dataset: Any) -> int:
    """Stores the tags `accept`, `keep`, `drop` and `label:CLASS` as decisions, and returns how many there were."""
    with tempfile.TemporaryDirectory() as scratch:
        count = fiftyone.write_decisions(dataset, path := Path(scratch) / "fiftyone.csv")
        execute(Request(run=Path(folder), decisions=[path]), ["report"])
    return count


def _labelled(inputs: Any, labels: Any, pred_probs: Any, scratch: Path) -> Arguments:
    arguments = Arguments.read(inputs, labels, pred_probs, scratch)
    if arguments.labels is None:
        raise ProtosemiError("Give `labels`, one for each sample.")
    return arguments


def _find_in_memory(arguments: Arguments, settings: Mapping[str, Any]) -> pd.DataFrame:
    given = absolute_paths(settings, Path.cwd())
    device = given.pop("device", "auto")
    config = resolve({}, given | {"data": "inputs"})
    fitted = in_memory.fit(arguments.dataset(config), config, device)
    if not fitted.analysis.model.is_predictive:
        note(NOT_PREDICTIVE)
    table = fitted.analysis.findings(fitted.standing).table
    return arguments.in_callers_terms(tables.for_users(table, pd.DataFrame(), tables.COLUMNS))
