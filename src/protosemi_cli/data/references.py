"""Files that speak about a run's samples by id."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.manifest import SPLIT_COLUMNS, path_column
from protosemi_cli.data.sheets import ID_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, TRUTH_COLUMNS, Sheet, plain, read_sheet
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note


def read_truth(config: Config, ids: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """[N] names, blank where the file is silent."""
    sheet = read_sheet(Path(str(config.truth)))
    cited = id_column(sheet, config)
    others = [name for name in sheet.cells.columns if name != cited]
    column = sheet.find((*TRUTH_COLUMNS, *LABEL_COLUMNS)) or (others[0] if len(others) == 1 else None)
    if column is None:
        raise sheet.error(f"needs a column `label`. Its columns: {listing(sheet.cells.columns)}")
    truth = np.full(len(ids), "", dtype=object)
    if cited:
        cells = sheet.filled()
        rows = rows_of(cells[cited], ids, config, sheet.path)
        pairs = pd.DataFrame({"row": rows, "label": cells[column].to_numpy()})[rows >= 0].drop_duplicates()
        if (repeated := pairs["row"][pairs["row"].duplicated()]).size:
            raise sheet.error(f"gives more than one true label for {listing(ids[row] for row in repeated)}")
        truth[pairs["row"].to_numpy()] = pairs["label"].to_numpy()
    elif config.subset or str(config.data or ".npy").lower().endswith(".npy"):
        # With --limit or a column of splits, the samples are some of the array's rows.
        are_numbers = all(map(str.isdecimal, ids))
        rows = np.array(ids, dtype=np.int64) if are_numbers else np.arange(len(ids))
        is_part = config.limit or rows[-1] >= len(ids) or (config.labels and _has_splits(Path(config.labels)))
        count = max(rows[-1] + 1, len(sheet.filled())) if is_part else len(ids)
        truth[:] = sheet.one_row_each(count, "samples")[column].to_numpy()[rows]
    else:
        raise sheet.error("needs a column of image paths, such as `file_name`")
    return names.respell(truth, classes, config)


def id_column(sheet: Sheet, config: Config) -> str | None:
    usual = [plain(config.id_column)] if config.id_column else []
    return sheet.find([*usual, *PATH_COLUMNS, *ID_COLUMNS]) or path_column(sheet)


def find_rows(cited: pd.Series, ids: Sequence[str], config: Config, origin: Path) -> np.ndarray:
    """Each cited sample's row, or -1. A path may be relative to the data or to the citing file."""
    data = Path(config.data or ".")
    base = str(data.parent if data.is_file() else data)

    def key(folder: str, name: str) -> str:
        return names.tidy(os.path.normpath(f"{folder}/{name}".replace("\\", "/")))

    row_of = {name: row for row, name in enumerate(ids)}
    rows = np.array([row_of.get(name, row_of.get(name.removesuffix(".0"), -1)) for name in cited], dtype=np.int64)
    if (rows < 0).any():
        row_of = {key(base, name): row for row, name in enumerate(ids)}
        for folder in (base, str(origin.resolve().parent), ""):
            rows[rows < 0] = [row_of.get(key(folder, name), -1) for name in cited[rows < 0]]
    return rows


def rows_of(
    cited: pd.Series, ids: Sequence[str], config: Config, origin: Path, may_be_more: bool = False
) -> np.ndarray:
    """The same, with a word on those that are not found."""
    rows = find_rows(cited, ids, config, origin)
    report_strangers(cited, rows, ids, origin, is_quiet=may_be_more or bool(config.limit))
    return rows


def report_strangers(cited: pd.Series, rows: np.ndarray, ids: Sequence[str], origin: Path, is_quiet: bool) -> None:
    if len(rows) and (rows < 0).all():
        raise ProtosemiError(
            f"No id in {origin} ({listing(cited, 2)}) matches one in the training data ({listing(ids, 2)})."
        )
    if (rows < 0).any() and not is_quiet:
        note(f"{origin.name} names samples that are not in the training data: {listing(cited[rows < 0], 5)}.")


def _has_splits(labels: Path) -> bool:
    return labels.is_file() and bool(read_sheet(labels).find(SPLIT_COLUMNS))
