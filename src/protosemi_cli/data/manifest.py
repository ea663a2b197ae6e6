"""Which samples a sheet lists, and what labels it gives them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.data.dataset import row_numbers
from protosemi_cli.data.images import is_image_name
from protosemi_cli.data.names import tidy
from protosemi_cli.data.sheet import ID_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, VOTE_COLUMN, Sheet, plain
from protosemi_cli.errors import listing
from protosemi_cli.progress import note

VOTER_COLUMNS = ("annotator", "annotatorid", "worker", "workerid", "voter", "rater", "labeler", "labeller")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the user said about a sheet's columns. The rest is found by name."""

    id: str | None = None
    labels: tuple[str, ...] = ()
    need_labels: bool = True

    def found_in(self, sheet: Sheet) -> "Columns":
        return replace(
            self,
            id=self.id and sheet.find([plain(self.id)]),
            labels=tuple(name for name in self.labels if sheet.find([plain(name)])),
        )


@dataclass(frozen=True)
class Listing:
    ids: list[str]
    votes: pd.DataFrame
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)


def list_images(sheet: Sheet, columns: Columns) -> Listing:
    """A path that stands in several rows is one sample with several votes."""
    cells = sheet.filled()
    column = sheet.named(columns.id) if columns.id else path_column(sheet)
    if column is None:
        raise sheet.error(f"has no column of image paths among {listing(cells.columns)}. Name it with --id-column")
    if (blank := cells.index[cells[column] == ""]).size:
        raise sheet.error(f"has no path in line {blank[0]}")
    paths = cells[column].map(lambda path: path.replace("\\", "/"))
    rows = pd.factorize(paths.map(os.path.normpath))[0]
    return _listing(sheet, cells, rows, paths[~pd.Series(rows).duplicated().to_numpy()].tolist(), column, columns)


def list_array_rows(sheet: Sheet, columns: Columns, array: Path, count: int) -> Listing:
    """Lines match the array's rows by position, or by a column of row numbers."""
    cells = sheet.filled()
    column = sheet.named(columns.id) if columns.id else sheet.find(PATH_COLUMNS) or sheet.find(ID_COLUMNS)
    if column and len(cells) and cells[column].str.fullmatch("[0-9]{1,18}").all():
        rows = cells[column].to_numpy().astype(np.int64)
        is_complete = len(np.unique(rows)) == count == np.ptp(rows) + 1
        is_shuffled = is_complete and len(rows) == count and (np.diff(rows) < 0).any()
        if rows.max() < count and (columns.id or (is_complete and not is_shuffled)):
            return _listing(sheet, cells, rows, row_numbers(count), column, columns)
        if is_shuffled:
            raise sheet.error(
                f"is not in the order of its column {column!r}. If that column holds the row numbers of "
                f"{array.name}, from 0, give --id-column {column}. If the lines are in the array's order, rename it"
            )
    if column and (columns.id or plain(column) in PATH_COLUMNS) and cells[column].nunique() == count:
        rows, ids = pd.factorize(cells[column].map(lambda path: path.replace("\\", "/")))
        return _listing(sheet, cells, rows, list(ids), column, columns)
    cells = sheet.one_row_each(count, f"rows in {array}")
    return _listing(sheet, cells, np.arange(count), row_numbers(count), None, columns)


def path_column(sheet: Sheet) -> str | None:
    cells = sheet.filled()
    if any(map(is_image_name, cells.columns)):
        raise sheet.error("starts with a path. Its first line must be a header, such as `file_name,label`")
    with_images = [name for name in cells.columns if cells[name].head(20).map(is_image_name).any()]
    by_name = sheet.find(PATH_COLUMNS)
    return with_images[0] if len(with_images) == 1 else by_name


def has_labels(sheet: Sheet) -> bool:
    return bool(sheet.find(LABEL_COLUMNS)) or any(VOTE_COLUMN.fullmatch(plain(name)) for name in sheet.cells.columns)


def _label_columns(sheet: Sheet, columns: Columns, taken: list[str | None]) -> list[str]:
    if columns.labels:
        return [sheet.named(name) for name in columns.labels]
    free = [name for name in sheet.cells.columns if name not in taken]
    vote_columns = [name for name in free if VOTE_COLUMN.fullmatch(plain(name))]
    if single := sheet.find(LABEL_COLUMNS):
        if vote_columns:
            note(f"Using column {single!r} of {sheet.path.name}. For its votes, give --label-column for each.")
        return [single]
    if vote_columns or not columns.need_labels:
        return vote_columns
    if len(free) == 1:
        return free
    raise sheet.error(f"has no label column among {listing(sheet.cells.columns)}. Name it with --label-column")


def _listing(
    sheet: Sheet, cells: pd.DataFrame, rows: np.ndarray, ids: list[str], id_column: str | None, columns: Columns
) -> Listing:
    if cells.empty:
        raise sheet.error("has no rows below its header")
    voter_column = sheet.find(VOTER_COLUMNS) if len(set(rows)) < len(rows) else None
    label_columns = _label_columns(sheet, columns, [id_column, voter_column, sheet.find(ID_COLUMNS)])
    people = pd.factorize(cells[voter_column])[0] if voter_column else np.zeros(len(cells), dtype=np.int64)
    codes, spellings = pd.factorize(cells[label_columns].to_numpy(dtype=object).ravel())
    width = len(label_columns)
    votes = pd.DataFrame({
        "row": np.repeat(rows, width),
        "label": pd.Series(np.array([tidy(name) for name in spellings], dtype=object)[codes], dtype=object),
        "voter": (people[:, None] * width + np.arange(width)).ravel(),
    })  # fmt: skip
    used = [id_column, voter_column, *(label_columns if width == 1 else [])]
    extras = cells.drop(columns=[name for name in used if name]).set_axis(rows)
    extras = extras[~extras.index.duplicated()].reindex(range(len(ids)), fill_value="")
    return Listing(ids, votes[votes["label"] != ""].sort_values("row", kind="stable"), extras)
