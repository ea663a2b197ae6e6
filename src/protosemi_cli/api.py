"""The Python API: the same stages as the command line, with arrays in and tables out."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from protosemi_cli.artifacts.files import replacing, write_text
from protosemi_cli.artifacts.run import STAGES, RunFolder
from protosemi_cli.artifacts.tables import csv_text, read_table
from protosemi_cli.commands.predict import prediction_table
from protosemi_cli.data import names, sources
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.parsing import absolute_paths
from protosemi_cli.stages.pipeline import execute
from protosemi_cli.stages.request import Request, trained_job

__all__ = ["ProtosemiError", "find_label_issues", "predict", "run"]
LABEL_COLUMNS = ["given_label", "predicted_label", "corrected_label", "suggested_label"]
NUMBER_COLUMNS = ["label_score", "suggested_score", "given_similarity", "suggested_similarity"]


def run(
    folder: str | Path,
    *,
    decisions: Sequence[str | Path] = (),
    device: str = "auto",
    force: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """`protosemi run`, with settings as keywords: `run("runs/a", data="photos")`. Returns the labels table."""
    request = Request(
        run=Path(folder),
        settings=absolute_paths(settings, Path.cwd()),
        decisions=[Path(path) for path in decisions],
        device=device,
        force=force,
    )
    with torch.random.fork_rng(devices=[]):  # The stages seed torch, and the caller's draws go on as before.
        execute(request, STAGES)
    table = read_table(request.run / "report" / "labels.csv")
    numbers = {name: pd.to_numeric(table[name]) for name in NUMBER_COLUMNS}
    return table.assign(is_label_issue=table["is_label_issue"] == "True", **numbers)


def find_label_issues(
    inputs: ArrayLike, labels: ArrayLike, folder: str | Path | None = None, **settings: Any
) -> pd.DataFrame:
    """The labels table, most suspect first, indexed by row and with labels of the type that they came in.

    `inputs` are embeddings [N, D] or uint8 images [N, H, W, 3]. `labels` are [N], or [N, voters] for
    votes; None and NaN are blank. Give a `folder` to keep the run, for its page and for `predict`.
    """
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        with (kept := RunFolder(Path(place))).locked():
            data, sheet = _save(kept.path / "inputs", inputs, labels)
        return _in_callers_terms(run(place, data=data, labels=sheet, **settings), labels)


def predict(
    folder: str | Path, inputs: ArrayLike | str | Path, labels: ArrayLike | None = None, device: str = "auto"
) -> pd.DataFrame:
    """`protosemi predict` on an array or a path. With labels, the result is their labels table."""
    job = trained_job(Request(run=Path(folder), device=device))
    with _as_files(inputs, labels) as (path, sheet), torch.random.fork_rng(devices=[]):
        data = sources.open_data(path, sheet, job.config, need_labels=False, own_columns=False)
        table = prediction_table(job, data)[0]
    return table if isinstance(inputs, str | Path) else _in_callers_terms(table, labels)


@contextmanager
def _as_files(inputs: ArrayLike | str | Path, labels: ArrayLike | None) -> Iterator[tuple[Path, Path | None]]:
    if isinstance(inputs, str | Path):
        if labels is not None:
            raise ProtosemiError("A path brings its own labels, as class folders or a manifest.")
        yield Path(inputs), None
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield _save(Path(folder), inputs, labels)


def _save(folder: Path, inputs: ArrayLike, labels: ArrayLike | None) -> tuple[Path, Path | None]:
    """Files are named by their content, so a call that is then refused replaces nothing."""
    array = np.ascontiguousarray(inputs)
    if array.dtype == object:
        raise ProtosemiError("The inputs must be an array of numbers, with rows of one length.")
    data = folder / f"{hashlib.sha256(array.data).hexdigest()[:16]}-{array.shape[0]}.npy"
    if not data.exists():
        with replacing(data) as partial, partial.open("wb") as file:
            np.save(file, array)
    if labels is None:
        return data, None
    votes = pd.DataFrame(np.asarray(labels, dtype=object)).map(_name)
    if len(votes) != len(array):
        raise ProtosemiError(f"There are {len(array):,} inputs and {len(votes):,} labels.")
    text = csv_text(votes.rename(columns=lambda voter: f"vote_{voter + 1}").reset_index(names="row"))
    sheet = folder / f"labels-{hashlib.sha256(text.encode()).hexdigest()[:16]}.csv"
    write_text(sheet, text)
    return data, sheet


def _name(label: Any) -> str:
    """pandas turns whole numbers into floats where some are blank."""
    if pd.isna(label):
        return ""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else names.tidy(str(label))


def _in_callers_terms(table: pd.DataFrame, labels: ArrayLike | None) -> pd.DataFrame:
    table = table.assign(id=table["id"].astype(int)).set_index("id", drop=False).rename_axis(None)
    if labels is None:
        return table
    originals = {_name(label): label for label in pd.unique(np.asarray(labels, dtype=object).ravel())} | {"": None}
    return table.assign(
        **{column: table[column].map(lambda name: originals.get(name, name)) for column in LABEL_COLUMNS}
    )
