"""The user's own out-of-sample probabilities, matched to the samples and the classes."""

from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.arrays import read_array
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.references import id_column, rows_of
from protosemi_cli.data.sheets import read_sheet
from protosemi_cli.errors import ProtosemiError, listing

SMALLEST = 1e-6


def as_features(probs: np.ndarray) -> np.ndarray:
    """What stands in for embeddings where there are only probabilities."""
    logs = np.log(np.maximum(probs, 0, dtype=np.float32) + SMALLEST)
    return logs - logs.mean(1, keepdims=True)


def read_values(path: Path, config: Config) -> tuple[np.ndarray, list[str] | None, pd.Series | None]:
    """[rows, classes], with the columns' names and the rows' ids where the file has them."""
    if path.suffix.lower() == ".npy":
        return read_array(path), None, None
    sheet = read_sheet(path)
    cells, column = sheet.filled(), id_column(sheet, config)
    marked = [name for name in cells if name.startswith("p(") and name.endswith(")")]  # As `predict` writes them.
    has_numbers = [name for name in cells if pd.to_numeric(cells[name].head(20), errors="coerce").notna().any()]
    columns = marked or [name for name in has_numbers or cells if name != column]
    try:
        values = cells[columns].to_numpy(dtype=np.float32)
    except ValueError as error:
        raise sheet.error(f"must hold only a number for each class, and perhaps ids ({error})") from None
    return values, [name[2:-1] if marked else name for name in columns], cells[column] if column else None


def read_probabilities(path: Path, data: Dataset, config: Config) -> pd.DataFrame:
    values, columns, ids = read_values(path, config)
    if ids is not None:
        rows = rows_of(ids, data.ids, config, path, may_be_more=True)
        if (missing := np.setdiff1d(np.arange(len(data)), rows)).size:
            raise ProtosemiError(f"{path} has no probabilities for {listing((data.ids[row] for row in missing), 5)}.")
        place = np.empty(len(data), dtype=np.int64)
        place[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        values = values[place]
    elif config.data and Path(config.data).is_dir() and not config.labels:
        raise ProtosemiError(f"Class folders have no order of rows, so {path} must be a CSV with a column of paths.")
    return checked(values[: config.limit], columns, data, config, str(path))


def checked(values: np.ndarray, columns: list[str] | None, data: Dataset, config: Config, origin: str) -> pd.DataFrame:
    """Columns without names are the classes in sorted order, as in scikit-learn and cleanlab."""
    classes = data.classes()
    if values.ndim != 2 or len(values) != len(data):
        raise ProtosemiError(f"{origin} has the shape {values.shape}, but there are {len(data):,} training samples.")
    if not ((values >= 0).all() and np.allclose(values.sum(1), 1, atol=0.02)):
        raise ProtosemiError(f"{origin} must hold probabilities: no negative values, and rows that sum to 1.")
    if columns is None:
        unmerged = names.in_order(list({*classes, *names.merges(config)}))
        numbered = [str(number) for number in range(values.shape[1])]
        columns = unmerged if len(unmerged) == len(numbered) else numbered
    table = pd.DataFrame(values.astype(np.float32)).T.groupby(names.respell(columns, classes, config)).sum().T
    if missing := names.unknown(np.array(classes, dtype=object), list(table.columns)):
        raise ProtosemiError(
            f"{origin} has {values.shape[1]} columns, and none for the class {listing(missing)}. It needs one for "
            f"each of the {len(classes)} classes, named or else in sorted order."
        )
    return table[classes]
