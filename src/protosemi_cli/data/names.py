"""Class names: kept as typed, but never split in two by a stray space or capital."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from protosemi_cli.errors import ProtosemiError, listing


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def unify(labels: pd.Series, label_case: str) -> pd.Series:
    """Applies `--label-case`. Merged names take their commonest spelling."""
    spellings = defaultdict(list)
    for name in labels.value_counts().index:
        spellings[name.casefold()].append(name)
    variants = [name for group in spellings.values() if len(group) > 1 for name in group]
    if not variants or label_case == "keep":
        return labels
    if label_case == "refuse":
        raise ProtosemiError(
            f"These labels differ only in case: {listing(variants)}. "
            "Give --label-case merge if they mean one class, or --label-case keep if they do not."
        )
    return labels.map({name: group[0] for group in spellings.values() for name in group})


def respell(names: Sequence[str] | np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Names from another file, in the run's spelling. Unknown ones stay as they are."""
    spelling = {name.casefold(): name for name in classes}
    if len(spelling) < len(classes):  # Case tells these classes apart.
        spelling = {}
    codes, unique = pd.factorize(np.asarray(names, dtype=object))
    return np.array([spelling.get(name.casefold(), name) for name in unique], dtype=object)[codes]


def unknown(names: np.ndarray, classes: Sequence[str]) -> list[str]:
    return sorted(set(names) - {"", *classes})


def require_known(names: np.ndarray, classes: Sequence[str], origin: str) -> None:
    if strangers := unknown(names, classes):
        raise ProtosemiError(
            f"{origin} has classes that the training data lacks: {listing(strangers)}. "
            f"Known: {listing(sorted(classes))}."
        )


def encode(names: Sequence[str] | np.ndarray | pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Class numbers, with -1 for a blank or unknown name."""
    return pd.Index(classes, dtype=object).get_indexer(np.asarray(names, dtype=object)).astype(np.int64)


def decode(codes: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    return np.array([*classes, ""], dtype=object)[codes]
