"""Which samples a sheet lists, and what labels it gives them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.data import splits
from protosemi_cli.data.dataset import row_numbers
from protosemi_cli.data.images import is_image_name
from protosemi_cli.data.names import tidy
from protosemi_cli.data.sheets import ID_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, VOTE_COLUMN, Sheet, plain
from protosemi_cli.errors import listing
from protosemi_cli.progress import note

TEXT_HINT = "If it holds texts, embed them first, as docs/how-to.md shows under 'Text'"
ONES = ("1", "1.0", "true")
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage", "datasplit", "phase")
VOTER_COLUMNS = ("annotator", "annotatorid", "worker", "workerid", "voter", "rater", "labeler", "labeller")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the user said about a sheet's columns. The rest is found by name."""

    id: str | None = None
    labels: tuple[str, ...] = ()
    split: str = "auto"
    need_labels: bool = True

    def found_in(self, sheet: Sheet) -> "Columns":
        return replace(
            self,
            id=self.id and sheet.find([plain(self.id)]),
            labels=tuple(name for name in self.labels if sheet.find([plain(name)])),
            split=self.split if self.split == "none" or sheet.find([plain(self.split)]) else "auto",
        )


@dataclass(frozen=True)
class Listing:
    ids: list[str]
    votes: pd.DataFrame
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)
    voters: Sequence[str] = ()
    splits: np.ndarray | None = None  # [N]: `train`, `test` or `val`.


def list_images(sheet: Sheet, columns: Columns) -> Listing:
    """A path that stands in several rows is one sample with several votes."""
    cells = sheet.filled()
    column = sheet.named(columns.id) if columns.id else path_column(sheet)
    if column is None:
        column = sheet.find(ID_COLUMNS)  # Often file names without their extension.
    if column is None:
        hint = TEXT_HINT if holds_text(sheet) else "Name it with --id-column"
        raise sheet.error(f"has no column of image paths among {listing(cells.columns)}. {hint}")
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


def holds_text(sheet: Sheet) -> bool:
    top = sheet.filled().head(20)
    return any(top[name].str.count(" ").mean() >= 2 and not top[name].map(is_image_name).any() for name in top)


def has_labels(sheet: Sheet) -> bool:
    has_votes = any(VOTE_COLUMN.fullmatch(plain(name)) for name in sheet.cells.columns)
    return bool(sheet.find(LABEL_COLUMNS) or has_votes or _binary_columns(sheet.filled(), list(sheet.cells.columns)))


def _binary_columns(cells: pd.DataFrame, names: list[str]) -> list[str]:
    """Those that hold only zeros and ones, if there are several."""
    binary = [name for name in names if cells[name].str.lower().isin([*ONES, "0", "0.0", "false"]).all()]
    return binary if len(binary) > 1 and len(cells) else []


def _from_one_hot(sheet: Sheet, cells: pd.DataFrame, columns: Columns, free: list[str]) -> pd.Series | None:
    """Each line's label, where a column stands for each class."""
    if not columns.labels and (sheet.find(LABEL_COLUMNS) or any(VOTE_COLUMN.fullmatch(plain(name)) for name in free)):
        return None
    named = [sheet.named(name) for name in columns.labels]
    binary = _binary_columns(cells, free if len(named) < 2 else named)
    ones = cells[binary].apply(lambda column: column.str.lower().isin(ONES))
    is_one_hot = len(binary) > 1 and (ones.sum(axis=1) == 1).mean() > 0.9
    if len(named) == 1 and named[0] in binary and is_one_hot and len(binary) > 2:
        raise sheet.error(f"has a column for each class ({listing(binary)}). Leave out --label-column to read them all")
    if not binary or (named and not (is_one_hot and binary == named)):  # Named columns of zeros and ones may be votes.
        return None
    if (several := cells.index[ones.sum(axis=1) > 1]).size:
        raise sheet.error(
            f"marks several classes in line {several[0]} and {len(several) - 1:,} others. That is multi-label data, "
            "and protosemi needs one label for each sample"
        )
    return ones.idxmax(axis=1).where(ones.any(axis=1), "")


def _split_column(sheet: Sheet, cells: pd.DataFrame, columns: Columns) -> str | None:
    """Unless it is named, a column counts only if it holds the names of splits."""
    if columns.split != "auto":
        return None if columns.split == "none" else sheet.named(columns.split)
    for name in filter(None, (sheet.find([usual]) for usual in SPLIT_COLUMNS)):
        if name not in columns.labels and any(map(splits.role_of, cells[name].unique())):
            return name
    if unused := sheet.find(["split"]):
        note(f"The column {unused!r} of {sheet.path.name} does not say `train` or `test`, so it makes no test set.")
    return None


def _splits(sheet: Sheet, values: pd.Series, rows: np.ndarray, count: int) -> np.ndarray:
    roles = {value: splits.role_of(value) if value else "train" for value in values.unique()}
    if strangers := [value for value, role in roles.items() if role is None]:
        raise sheet.error(
            f"has {listing(strangers)} in its column {values.name!r}, which is not `train`, `test` or `val`. "
            "To ignore that column, give --set split_column=none"
        )
    of_line, result = values.map(roles).to_numpy(dtype=object), np.full(count, "train", dtype=object)
    result[rows] = of_line
    if (torn := values.index[result[rows] != of_line]).size:
        raise sheet.error(f"puts the sample in line {torn[0]} into two splits")
    return result


def _label_columns(sheet: Sheet, columns: Columns, free: list[str]) -> list[str]:
    if columns.labels:
        return [sheet.named(name) for name in columns.labels]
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
    split_column = _split_column(sheet, cells, columns)
    free = [name for name in cells if name not in (id_column, voter_column, split_column, sheet.find(ID_COLUMNS))]
    one_hot = _from_one_hot(sheet, cells, columns, free)
    label_columns = _label_columns(sheet, columns, free) if one_hot is None else []
    given = cells[label_columns] if one_hot is None else one_hot.to_frame()
    people, persons = pd.factorize(cells[voter_column]) if voter_column else (np.zeros(len(cells), np.int64), [""])
    codes, spellings = pd.factorize(given.to_numpy(dtype=object).ravel())
    width = len(given.columns)
    voters = [f"{person} {name if width > 1 else ''}".strip() for person in persons for name in given.columns]
    votes = pd.DataFrame({
        "row": np.repeat(rows, width),
        "label": pd.Series(np.array([tidy(name) for name in spellings], dtype=object)[codes], dtype=object),
        "voter": (people[:, None] * width + np.arange(width)).ravel(),
    })  # fmt: skip
    used = [id_column, voter_column, split_column, *(label_columns if width == 1 else [])]
    used += [] if one_hot is None else _binary_columns(cells, free)
    extras = cells.drop(columns=[name for name in used if name]).set_axis(rows)
    extras = extras[~extras.index.duplicated()].reindex(range(len(ids)), fill_value="")
    votes = votes[votes["label"] != ""].sort_values("row", kind="stable")
    roles = _splits(sheet, cells[split_column], rows, len(ids)) if split_column else None
    return Listing(ids, votes, extras, voters, roles)
