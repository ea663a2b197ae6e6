"""Decisions as they arrive: the page's CSV, a list of ids, Label Studio's export, or an edited labels table."""

from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.data import label_studio, names, references
from protosemi_cli.data.sheets import Sheet, read_sheet
from protosemi_cli.data.splits import role_of
from protosemi_cli.decisions import edits, log
from protosemi_cli.decisions.log import Samples
from protosemi_cli.errors import listing


def read_decisions(path: Path, samples: Samples, stored: pd.DataFrame) -> pd.DataFrame:
    """The file's entries that the `stored` log lacks."""
    sheet = label_studio.read_export(path) if path.suffix.lower() == ".json" else read_sheet(path)
    if edits.is_labels_table(sheet):
        sheet = edits.as_decisions(sheet, samples.classes)
    return new_entries(sheet, samples, stored, log.timestamp(path.stat().st_mtime))


def new_entries(sheet: Sheet, samples: Samples, stored: pd.DataFrame, written_at: str) -> pd.DataFrame:
    cells, config = sheet.filled(), samples.config
    cited = references.id_column(sheet, config)
    if not cited or not sheet.find(["decision", "label"]):
        raise sheet.error(f"needs the columns `id`, `decision` and `label`. It has {listing(cells.columns)}")
    table = pd.DataFrame({name: sheet.column(name) for name in log.COLUMNS}).assign(id=cells[cited])
    table["label"] = names.respell(table["label"], samples.classes, config)
    verb = table["decision"].map(str.lower)
    for values, valid in ((verb, log.VERBS), (table["issue"], ("label", *log.FLAGS))):
        if strangers := sorted(set(values) - {"", *valid}):
            raise sheet.error(f"has the {values.name} {listing(strangers)}. Valid: {', '.join(valid)}")
    table["decision"] = verb.mask((verb == "") & (table["label"] != ""), "relabel")
    table["split"] = table["split"].map(lambda name: ("train" if role_of(name) == "train" else "test") if name else "")
    table = _tied(table[table["decision"] != ""], samples, sheet)

    is_about_label = table["issue"].isin(["", "label"])
    table["label"] = table["label"].mask((table["decision"] == "keep") & (table["label"] == ""), table["given_label"])
    table["label"] = table["label"].mask(table["decision"].isin(["drop", "undo"]) | ~is_about_label, "")
    if (
        unsaid := table.index[(table["label"] == "") & is_about_label & ~table["decision"].isin(["drop", "undo"])]
    ).size:
        raise sheet.error(f"has a decision without a label in line {unsaid[0]}")
    names.require_known(table["label"].to_numpy(), samples.classes, str(sheet.path))
    distinct = table.drop_duplicates(["split", "id", "issue", "time", "label"])
    if (torn := distinct["id"][distinct.duplicated(["split", "id", "issue", "time"])]).size:
        raise sheet.error(f"decides {listing(torn)} twice, in different ways")
    return _dated(log.entries(distinct.assign(source=sheet.path.name)), stored, written_at)


def _tied(table: pd.DataFrame, samples: Samples, sheet: Sheet) -> pd.DataFrame:
    """Lines that name their sample by id alone get its content. The others are kept even if it is gone for now."""
    known, places = samples.table, np.full(len(table), -1)
    for split in ("train", "test"):
        is_open = (places < 0) & table["split"].isin(["", split]).to_numpy()
        own = np.flatnonzero(known["split"] == split)
        ids = known["id"].iloc[own].tolist()
        # Row numbers start from 0 in both splits, so only `split` can point into the test set.
        if is_open.any() and ids and not (split == "test" and ids[0].isdecimal() and (table["split"] == "").any()):
            rows = references.find_rows(table["id"][is_open], ids, samples.config, sheet.path)
            places[is_open] = np.where(rows >= 0, own[rows], -1)
    has_content = (table["content"] != "").to_numpy()
    by_content = samples.places(
        table.assign(
            split=table["split"].where(
                table["split"] != "", np.where(places >= 0, known["split"].to_numpy()[places], "train")
            )
        )
    )
    places = np.where(has_content, by_content, places)
    references.report_strangers(
        table["id"], places, known["id"].tolist(), sheet.path, is_quiet=bool(samples.config.limit)
    )
    found = samples.about(places[places >= 0]).set_axis(table.index[places >= 0])
    found["given_label"] = found["given_label"].mask(has_content[places >= 0], table["given_label"])
    table = table.copy()
    table.loc[found.index, found.columns] = found
    return table[(places >= 0) | has_content]


def _dated(table: pd.DataFrame, stored: pd.DataFrame, written_at: str) -> pd.DataFrame:
    """An entry without a time of its own is made now, unless this file has brought it before."""
    now, sample = log.timestamp(), ["split", "content", "issue"]
    times = pd.to_datetime(table["time"], errors="coerce", utc=True, format="ISO8601")
    stamps = ["" if pd.isna(time) else log.timestamp(round(time.timestamp(), 3) + 1e-4) for time in times]
    table["time"] = pd.Series([stamp if stamp <= now else "" for stamp in stamps], table.index, dtype=object)

    def is_among(others: pd.DataFrame, keys: list[str]) -> np.ndarray:
        return pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(others[keys]))

    is_dated = (table["time"] != "").to_numpy()
    is_known = is_dated & is_among(stored, [*sample, "time", "label"])
    # A line whose label was edited in a spreadsheet still has the page's time.
    is_dated = is_dated & ~is_among(stored, [*sample, "time"])
    is_known |= ~is_dated & is_among(stored[stored["time"] >= written_at], [*sample, "id", "label", "decision"])
    return table.assign(time=np.where(is_dated, table["time"], now))[~is_known]
