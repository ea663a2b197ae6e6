"""Class names: kept as typed, but never split in two by a stray space or capital."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

# What programs and people write for a missing label, and what might also be a class.
PLAINLY_BLANK = re.compile(
    r"(?i)n/a|#n/a|<na>|\?+|-+|#(div/0|value|ref|num|null|spill|calc)!|#name\?|(un|not?[ _-]?)label(l?ed|s)?"
    r"|(?-i:NaN|nan|NAN|NULL|null)"
)
DOUBTFUL = re.compile(r"(?i)-1(\.0)?|-99+|-100|n\.?a\.?|nan|none|null|nil|unknown|missing|undefined|unsorted|tbd|todo")
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def unify(labels: pd.Series, config: Config, origin: str) -> pd.Series:
    """One name for each class, and "" for a label that means none. Merged spellings take the commonest."""
    counts = labels.value_counts()
    name_of = {name: name for name in counts.index}

    def apply(renaming: Mapping[str, str]) -> None:
        name_of.update({name: renaming.get(now, now) for name, now in name_of.items()})

    for group in _groups(list(name_of), _plain_spelling):
        note(f"In {origin}, the labels {listing(group)} are read as one class.")
        apply(dict.fromkeys(group, group[0]))
    blanks = {_plain_spelling(tidy(name)) for name in config.blank_labels}
    apply({name: "" for name in name_of if _plain_spelling(name) in blanks})
    apply(merges(config))
    if config.doubtful_labels == "check" and (
        none := [name for name in name_of.values() if PLAINLY_BLANK.fullmatch(name)]
    ):
        count = counts[[old for old in name_of if name_of[old] in none]].sum()
        note(f"In {origin}, {count:,} labels {listing(none)} are read as unlabelled.")
        apply(dict.fromkeys(none, ""))

    variants = _groups(list(dict.fromkeys(name_of.values())), str.casefold) if config.label_case != "keep" else []
    if variants and config.label_case == "refuse":
        raise ProtosemiError(
            f"These labels differ only in case: {listing(name for group in variants for name in group)}. "
            "Give --label-case merge if they mean one class, or --label-case keep if they do not."
        )
    apply({name: group[0] for group in variants for name in group})
    return labels.map(name_of).astype(object)


def merges(config: Config) -> dict[str, str]:
    """The final name of each class that `--merge` renames."""
    steps = {tidy(old): tidy(new) for old, _, new in (rule.partition("=") for rule in config.merge)}
    final = dict(steps)
    for _ in steps:
        final = {old: steps.get(new, new) for old, new in final.items()}
    if circular := [old for old, new in final.items() if steps.get(new, new) != new]:
        raise ProtosemiError(f"--merge goes in a circle through {listing(circular)}.")
    return final


def respell(names: Sequence[str] | np.ndarray | pd.Series, classes: Sequence[str], config: Config) -> np.ndarray:
    """Names from another file, in the run's spelling and after its merges. Unknown ones stay as they are."""
    known = {name: name for name in classes} | merges(config) | dict.fromkeys(config.blank_labels, "")
    spelling = {_plain_spelling(name).casefold(): meaning for name, meaning in known.items()}
    if len(spelling) < len(known):  # Case tells these classes apart.
        spelling = {}
    codes, unique = pd.factorize(np.asarray(names, dtype=object))
    meanings = [known.get(name, spelling.get(_plain_spelling(name).casefold(), name)) for name in map(tidy, unique)]
    return np.array(meanings, dtype=object)[codes]


def in_order(classes: Sequence[str]) -> list[str]:
    """Sorted as NumPy would sort the user's own labels: by value if all are whole numbers."""
    are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", name) for name in classes)
    return sorted(classes, key=int) if are_numbers else sorted(classes)


def _plain_spelling(name: str) -> str:
    """`3.0` is `3`, and every kind of space is one space. `007` is not `7`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(name.translate(INVISIBLE).split()))


def _groups(names: list[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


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
