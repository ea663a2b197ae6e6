"""A review in a spreadsheet: the cells of a labels table that a person has changed."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from protosemi_cli.data.sheets import Sheet
from protosemi_cli.decisions import log

CHECK = "row_check"  # The column of a labels table by which its edits can be told.


def row_checks(table: pd.DataFrame) -> pd.Series:
    """The sample's content, and checksums of the two cells that a reviewer may edit."""
    return table["content"] + "-" + _checksums(table["corrected_label"]) + _checksums(table["decision"])


def is_labels_table(sheet: Sheet) -> bool:
    return bool(sheet.find(["correctedlabel"]) and sheet.find(["givenlabel", "rowcheck"]))


def as_decisions(sheet: Sheet, classes: Sequence[str]) -> Sheet:
    """The lines of a labels table whose `decision` or `corrected_label` a person has changed, as decisions."""
    sheet.named("given_label")  # Without it, a change cannot be told from what was there.
    cells, column = sheet.filled(), sheet.column
    given, corrected, suggested, verb = map(column, ("given_label", "corrected_label", "suggested_label", "decision"))
    parts = column(CHECK).str.extract(r"^(c?[0-9a-f]*)-([0-9a-f]{4})([0-9a-f]{4})$").fillna("")
    has_check = parts[1] != ""
    # A spreadsheet turns `007` into `7` throughout. Where it did so to the given label too, that is no edit.
    is_mangled = (corrected == given) & ~given.isin(["", *classes])
    # Without its check, a label was edited if it is not the one that its confidence belongs to.
    confidence, label_score = (pd.to_numeric(column(name), errors="coerce") for name in ("confidence", "label_score"))
    is_odd = ((corrected != given) & (corrected != suggested)) | (
        (corrected == given) != (confidence == label_score)
    ) & confidence.notna()
    new_label = (_checksums(corrected) != parts[1]).where(has_check, is_odd & (verb == "")) & ~is_mangled
    new_verb = (_checksums(verb) != parts[2]).where(has_check, verb != "")

    is_class = ~verb.str.lower().isin(["", *log.VERBS])  # A class, typed as the decision.
    label = corrected.mask(is_class, verb).mask(~new_label & (verb.str.lower() == "keep"), given)
    label = label.mask(~new_label & (verb.str.lower() == "accept") & (corrected == given), suggested)
    by_label = np.select([label == "", label == given], ["drop", "keep"], "relabel")
    decision = (
        verb.str.lower()
        .where(new_verb & ~is_class & (verb != ""), by_label)
        .mask(new_verb & ~new_label & (verb == ""), "undo")
    )
    if (torn := cells.index[new_label & (decision == "keep") & (label != given)]).size:
        raise sheet.error(f"says `keep` in line {torn[0]}, but also changes the label")
    if (unsaid := cells.index[new_verb & (verb.str.lower() == "relabel") & ~new_label & (corrected == given)]).size:
        raise sheet.error(f"says `relabel` in line {unsaid[0]}, but its corrected_label is still the given one")
    edits = pd.DataFrame({
        "id": column("id"), "decision": decision, "label": label, "content": parts[0], "given_label": given,
        "split": "test" if sheet.find(["leakedfrom"]) else "train",
    }, dtype=object)  # fmt: skip
    return Sheet(sheet.path, edits[(new_label | new_verb).astype(bool)])


def _checksums(texts: pd.Series) -> pd.Series:
    return texts.map({text: f"{zlib.crc32(text.encode()) & 0xFFFF:04x}" for text in texts.unique()}).astype(object)
