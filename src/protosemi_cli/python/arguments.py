"""A caller's arrays, images and labels as a data set, and the results in the caller's terms."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protosemi_cli.artifacts.files import replacing, write_text
from protosemi_cli.artifacts.tables import csv_text
from protosemi_cli.config import Config
from protosemi_cli.data import names, probabilities
from protosemi_cli.data.arrays import checked_array
from protosemi_cli.data.dataset import Dataset, row_numbers
from protosemi_cli.data.sheets import Sheet
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.python.inputs import as_array, from_hugging_face, image_files, read_inputs

LABEL_COLUMNS = ["given_label", "predicted_label", "corrected_label", "suggested_label"]


@dataclass(frozen=True, kw_only=True)
class Arguments:
    inputs: np.ndarray | list[str]  # An array, or the paths of images.
    labels: np.ndarray | None  # [N, voters], as they were given.
    pred_probs: np.ndarray | None = None
    prob_columns: list[str] | None = None
    has_only_probabilities: bool = False

    @staticmethod
    def read(inputs: Any, labels: Any, pred_probs: Any, scratch: Path | None) -> "Arguments":
        """Images that are not files yet are written to `scratch`."""
        if type(inputs).__module__.startswith("datasets."):
            inputs, labels = from_hugging_face(inputs, labels)
        columns = (
            [label_name(name) for name in pred_probs.columns]
            if isinstance(pred_probs, pd.DataFrame) and not isinstance(pred_probs.columns, pd.RangeIndex)
            else None
        )
        probs = None if pred_probs is None else checked_array(as_array(pred_probs, "pred_probs"), "`pred_probs`")
        if inputs is None and probs is None:
            raise ProtosemiError("Give `inputs`, `pred_probs` or both.")
        read = (
            probabilities.as_features(probs) if inputs is None and probs is not None else read_inputs(inputs, scratch)
        )
        votes = (
            None if labels is None else np.asarray(labels.numpy() if hasattr(labels, "numpy") else labels, dtype=object)
        )
        if votes is not None and (votes.ndim not in (1, 2) or not all(map(pd.api.types.is_scalar, votes.flat[:100]))):
            raise ProtosemiError("`labels` must hold one label for each sample, or one row of votes.")
        if votes is not None and len(votes) != len(read):
            what = "rows of `pred_probs`" if inputs is None else "inputs"
            raise ProtosemiError(f"There are {len(read):,} {what} and {len(votes):,} labels.")
        return Arguments(
            inputs=read,
            labels=None if votes is None else votes.reshape(len(votes), -1),
            pred_probs=probs,
            prob_columns=columns,
            has_only_probabilities=inputs is None,
        )

    def dataset(self, config: Config) -> Dataset:
        count, label_names = len(self.inputs), self._names()
        width = label_names.shape[1]
        votes = pd.DataFrame(
            {
                "row": np.arange(count).repeat(width),
                "label": pd.Series(label_names.ravel(), dtype=object),
                "voter": np.tile(np.arange(width), count),
            }
        )
        votes = votes[votes["label"] != ""]
        votes = votes.assign(label=names.unify(votes["label"], config, "`labels`"))
        inputs = self.inputs if isinstance(self.inputs, np.ndarray) else image_files(self.inputs)
        voters = [f"vote_{voter + 1}" for voter in range(width)] if width > 1 else []
        data = Dataset(ids=row_numbers(count), inputs=inputs, votes=votes[votes["label"] != ""], voters=voters)
        if self.pred_probs is None:
            return data
        return replace(
            data, pred_probs=probabilities.checked(self.pred_probs, self.prob_columns, data, config, "`pred_probs`")
        )

    def saved(self, folder: Path) -> dict[str, Any]:
        """The settings that name its files. They are named by their content, so a refused call replaces nothing."""
        table = pd.DataFrame(self._names()).rename(columns=lambda voter: f"vote_{voter + 1}")
        settings: dict[str, Any] = {}
        if isinstance(self.inputs, list):
            if len(set(self.inputs)) < len(self.inputs):
                raise ProtosemiError(
                    "`inputs` names an image twice. With a `folder`, give its votes as a row of `labels`."
                )
            paths = [
                Path(path).relative_to(folder).as_posix() if Path(path).is_relative_to(folder) else path
                for path in self.inputs
            ]
            settings["data"] = _save_text(folder, "images", csv_text(table.assign(path=paths)))
        else:
            settings["labels"] = _save_text(folder, "labels", csv_text(table.reset_index(names="row")))
            settings |= {} if self.has_only_probabilities else {"data": _save_array(folder, self.inputs)}
        if self.prob_columns:
            return settings | {
                "pred_probs": _save_text(
                    folder,
                    "probs",
                    csv_text(pd.DataFrame(self.pred_probs, columns=[f"p({name})" for name in self.prob_columns])),
                )
            }
        return settings | ({} if self.pred_probs is None else {"pred_probs": _save_array(folder, self.pred_probs)})

    def in_callers_terms(self, table: pd.DataFrame, ids: pd.Series | None = None) -> pd.DataFrame:
        """Indexed by row, with labels of the type that they came in. `ids` are those of the rows, in order."""
        row_of = pd.Series(range(len(self.inputs)), row_numbers(len(self.inputs)) if ids is None else ids)
        table = (
            table.assign(id=table["id"].map(row_of))
            .set_index("id", drop=False)
            .rename_axis(None)
            .drop(columns="row_check", errors="ignore")
        )
        if "duplicate_of" in table:
            table["duplicate_of"] = table["duplicate_of"].map(row_of).astype("Int64")
        if self.labels is None:
            return table
        originals = {label_name(label): label for label in pd.unique(self.labels.ravel())} | {"": None}
        return table.assign(
            **{
                column: table[column].astype(object).map(lambda name: originals.get(name, name))
                for column in LABEL_COLUMNS
                if column in table
            }
        )

    def _names(self) -> np.ndarray:
        if self.labels is None:
            return np.full((len(self.inputs), 1), "", dtype=object)
        codes, distinct = pd.factorize(self.labels.ravel())
        return np.array([*map(label_name, distinct), ""], dtype=object)[codes].reshape(self.labels.shape)


def decision_sheet(decisions: Mapping[int, Any] | pd.Series | pd.DataFrame | None) -> Sheet | None:
    """From a mapping of rows to labels, in which None drops the row, or from a table as the page saves it."""
    if decisions is None or not len(decisions):
        return None
    if isinstance(decisions, pd.DataFrame):
        table = decisions
    else:
        labels = [label_name(label) for _, label in decisions.items()]
        table = pd.DataFrame(
            {
                "id": list(decisions.keys()),
                "decision": ["relabel" if label else "drop" for label in labels],
                "label": labels,
            }
        )
    return Sheet(Path("`decisions`"), table.astype(object).map(label_name).astype(object))


def label_name(label: Any) -> str:
    """pandas turns whole numbers into floats where some are blank."""
    if pd.isna(label):
        return ""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else names.tidy(str(label))


def _save_text(folder: Path, kind: str, text: str) -> Path:
    path = folder / f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:16]}.csv"
    write_text(path, text)
    return path


def _save_array(folder: Path, array: np.ndarray) -> Path:
    path = folder / f"{hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:16]}-{len(array)}.npy"
    if not path.exists():
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, array)
    return path
