"""CSV files that keep users' text as text, in a spreadsheet and on the way back."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from protosemi_cli.artifacts.files import replacing

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)'*[=+\-@\t\r]")


def guard(text: str) -> str:
    return "'" + text if FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text[:1] == "'" and FORMULA.match(text[1:]) else text


def csv_text(table: pd.DataFrame) -> str:
    guarded = table.rename(columns=guard)
    for name in guarded.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in guarded.dtypes]]:
        risky = {text: guard(text) for text in guarded[name].unique() if FORMULA.match(str(text))}
        if risky:
            guarded[name] = guarded[name].map(risky).fillna(guarded[name])
    return guarded.to_csv(index=False, lineterminator="\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as partial:
        partial.write_bytes(csv_text(table).encode())


def read_table(path: Path, text: Collection[str] | None = None) -> pd.DataFrame:
    """One of our own tables. The columns in `text`, or else all, are read exactly as written."""
    kinds = str if text is None else dict.fromkeys(text, str)
    table = pd.read_csv(path, dtype=kinds, keep_default_na=False)
    for name in table.columns if text is None else text:
        if table[name].str.startswith("'").any():
            table[name] = table[name].map(unguard)
    return table.rename(columns=unguard)
