"""A table as people and programs save it. Manifests, labels, truth and decisions all come through here."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.artifacts.tables import unguard
from protosemi_cli.data.dataset import MAX_ROWS
from protosemi_cli.data.images import SUFFIXES
from protosemi_cli.data.names import tidy
from protosemi_cli.errors import ProtosemiError, listing

MAX_BYTES = 4 * 2**30
DELIMITERS = ",;\t"
TITLE_ROWS = 20
PATH_COLUMNS = ("filename", "path", "filepath", "imagepath", "imgpath", "file", "image", "img", "imagename", "fname")
ID_COLUMNS = ("id", "row", "index", "idx", "imageid", "sampleid", "itemid")
LABEL_COLUMNS = ("label", "labels", "givenlabel", "noisylabel", "class", "classname", "category", "target", "y")
TRUTH_COLUMNS = ("truelabel", "truth", "cleanlabel", "groundtruth")
KNOWN_COLUMNS = {*PATH_COLUMNS, *ID_COLUMNS, *LABEL_COLUMNS, *TRUTH_COLUMNS, "decision"} - {"y"}
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx")
PATH_AND_LABEL = re.compile(rf"(?i)[^,;\t\r\n]+({'|'.join(map(re.escape, SUFFIXES))})[ \t]+[^\s,;]+[ \t]*[\r\n]")
VOTE_COLUMN = re.compile(r"(vote|voter|label|annotator|annotation|rater|worker|labell?er)(\d+|[a-f])")


def plain(header: str) -> str:
    """`File Name`, `file_name` and `filename` are one header."""
    return re.sub(r"[\s_-]", "", header).casefold()


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame  # Text, indexed by row number as a spreadsheet shows it, with the blank rows.

    def filled(self) -> pd.DataFrame:
        return self._filled

    @cached_property
    def _filled(self) -> pd.DataFrame:
        return self.cells[(self.cells != "").any(axis=1)]

    def find(self, usual: Sequence[str]) -> str | None:
        headers = {plain(header): header for header in reversed(self.cells.columns)}
        return next((headers[name] for name in usual if name in headers), None)

    def column(self, header: str) -> pd.Series:
        """Its filled rows, and blanks where the sheet lacks it."""
        cells, found = self.filled(), self.find([plain(header)])
        return cells[found] if found else pd.Series("", index=cells.index, dtype=object)

    def named(self, header: str) -> str:
        if found := self.find([plain(header)]):
            return found
        raise self.error(f"has no column {header!r}. Its columns: {listing(self.cells.columns)}")

    def one_row_each(self, count: int, what: str) -> pd.DataFrame:
        """Rows that match `count` samples by position. Blank rows are blank labels only if the count says so."""
        filled = self.filled()
        if len(filled) == count:
            return filled
        if len(self.cells.columns) == 1 and len(self.cells) == count:
            return self.cells
        blanks = len(self.cells) - len(filled)
        raise self.error(
            f"has {len(filled):,} rows below its header"
            + (f" and {blanks:,} blank ones" if blanks else "")
            + f", but there are {count:,} {what}"
            + (". Its first line must be a header, such as `label`" if len(filled) + 1 == count else "")
        )

    def error(self, problem: str) -> ProtosemiError:
        return ProtosemiError(f"{self.path} {problem}.")


def read_sheet(path: Path) -> Sheet:
    if path.stat().st_size > MAX_BYTES:
        raise ProtosemiError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB.")
    text = _as_csv(path) if path.suffix.lower() in TABLE_READERS else _read_text(path)
    if not text.strip(f'{DELIMITERS} \r\n"'):
        raise ProtosemiError(f"{path} is empty.")
    if PATH_AND_LABEL.match(text.lstrip()):
        pairs = [line.strip().rsplit(maxsplit=1) for line in text.splitlines()]
        text = pd.DataFrame([pair if len(pair) == 2 else [*pair, "", ""][:2] for pair in pairs]).to_csv(
            header=["path", "label"], index=False
        )
    try:
        delimiter, header_index = _layout(text)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        lines = dict(islice(enumerate(reader, start=1), header_index, None))
    except csv.Error as error:
        raise ProtosemiError(f"{path} is not valid CSV: {error}. Check its quotes.") from None
    header = [unguard(tidy(cell)) for cell in lines.pop(min(lines))]
    width = len(header)
    while not header[width - 1]:
        width -= 1
    for line, row in lines.items():
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise ProtosemiError(f"{path}, line {line}, has more cells than the header's {width}.")
            lines[line] = (row + [""] * width)[:width]
    columns = [name or f"column_{position + 1}" for position, name in enumerate(header[:width])]
    if repeated := [name for name, count in Counter(map(plain, columns)).items() if count > 1]:
        raise ProtosemiError(f"{path} has more than one column named {listing(repeated)}.")
    cells = pd.DataFrame(list(lines.values()), index=list(lines), columns=columns, dtype=object)
    for name in columns:
        cells[name] = cells[name].map({cell: unguard(cell.strip()) for cell in cells[name].unique()}).astype(object)
    return Sheet(path, cells)


def _read_text(path: Path) -> str:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ProtosemiError(f"{path} is not text in the UTF-8 encoding. Save it as 'CSV UTF-8'.")
    if text.count("\n") > MAX_ROWS + TITLE_ROWS:
        raise ProtosemiError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    return text


def _as_csv(path: Path) -> str:
    """Other formats take the same way as CSV, so that titles, blank rows and headers are found alike."""
    try:
        table = TABLE_READERS[path.suffix.lower()](path)
    except OSError:
        raise
    except Exception as error:  # Each reader has its own.
        raise ProtosemiError(f"{path} cannot be read as {path.suffix}: {' '.join(str(error).split())[:200]}") from None
    if len(table) > MAX_ROWS:
        raise ProtosemiError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    if nested := [name for name in table.head(1) if not table[name].head(100).map(pd.api.types.is_scalar).all()]:
        if any(plain(str(name)) in KNOWN_COLUMNS for name in nested):
            raise ProtosemiError(
                f"{path} holds lists or objects in {listing(nested)}. It needs one path and one label a row."
            )
        table = table.drop(columns=nested)
    return table.convert_dtypes().to_csv(index=False, header=path.suffix.lower() != ".xlsx")


def _label_array(path: Path) -> pd.DataFrame:
    """[rows] are labels. [rows, columns] are votes, or a one-hot matrix."""
    array = np.load(path, allow_pickle=False)
    table = pd.DataFrame(array.astype(str) if array.dtype.kind == "S" else array)
    if len(table.columns) == 1:
        return table.set_axis(["label"], axis=1)
    is_one_hot = table.isin([0, 1]).all(axis=None) and (table.sum(axis=1) == 1).mean() > 0.9
    return table.astype(int) if is_one_hot else table.rename(columns=lambda column: f"vote_{column + 1}")


TABLE_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".jsonl": lambda path: pd.read_json(path, lines=True, dtype=False, convert_dates=False, encoding="utf-8-sig"),
    ".parquet": pd.read_parquet,
    ".xlsx": lambda path: pd.read_excel(path, header=None, dtype=object, keep_default_na=False),
    ".npy": _label_array,
}


def _layout(text: str) -> tuple[str, int]:
    """The delimiter, and the header's position: the row with the most known names, else the first full one."""
    candidates = []
    for delimiter in DELIMITERS:
        rows = csv.reader(io.StringIO(text[:1_000_000], newline=""), delimiter=delimiter, skipinitialspace=True)
        top = [[plain(cell) for cell in row if cell.strip()] for row in islice(rows, TITLE_ROWS)]
        for index, cells in enumerate(top):
            known = sum(cell in KNOWN_COLUMNS or bool(VOTE_COLUMN.fullmatch(cell)) for cell in set(cells))
            # Below a row that is as wide and has several cells, a lone `label` is a value and not a header.
            if cells and (known > 1 or not any(len(above) >= max(2, len(cells)) for above in top[:index])):
                candidates.append((known, len(cells) > 1, -index, len(cells), delimiter == ",", delimiter))
    if not candidates:
        raise csv.Error(f"no header in the first {TITLE_ROWS} rows")
    best = max(candidates)
    return best[-1], -best[2]
