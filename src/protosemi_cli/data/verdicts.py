"""Files that speak about a run's samples by id: true labels, and a reviewer's decisions."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.data import label_studio, names
from protosemi_cli.data.manifest import path_column
from protosemi_cli.data.sheet import ID_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, TRUTH_COLUMNS, Sheet, plain, read_sheet
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

DECISION_COLUMNS = ["id", "decision", "label"]
DECISIONS = ("accept", "keep", "relabel", "drop")


def read_truth(config: Config, ids: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """[N] names, blank where the file is silent."""
    sheet = read_sheet(Path(str(config.truth)))
    id_column = _id_column(sheet, config)
    others = [name for name in sheet.cells.columns if name != id_column]
    column = sheet.find((*TRUTH_COLUMNS, *LABEL_COLUMNS)) or (others[0] if len(others) == 1 else None)
    if column is None:
        raise sheet.error(f"needs a column `label`. Its columns: {listing(sheet.cells.columns)}")
    truth = np.full(len(ids), "", dtype=object)
    if id_column:
        cells = sheet.filled()
        rows = _rows(cells[id_column], ids, config, sheet.path)
        pairs = pd.DataFrame({"row": rows, "label": cells[column].to_numpy()})[rows >= 0].drop_duplicates()
        if (repeated := pairs["row"][pairs["row"].duplicated()]).size:
            raise sheet.error(f"gives more than one true label for {listing(ids[row] for row in repeated)}")
        truth[pairs["row"].to_numpy()] = pairs["label"].to_numpy()
    elif config.subset or str(config.data).lower().endswith(".npy"):
        count = max(len(ids), len(sheet.filled())) if config.limit else len(ids)
        truth[:] = sheet.one_row_each(count, "samples")[column].to_numpy()[: len(ids)]
    else:
        raise sheet.error("needs a column of image paths, such as `file_name`")
    return names.respell([names.tidy(name) for name in truth], classes)


def read_decisions(path: Path, config: Config, samples: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """`samples` has `id` and `given_label`. In the result, `label` is the final label, and blank for a drop."""
    sheet = label_studio.read_export(path) if path.suffix.lower() == ".json" else read_sheet(path)
    cells, id_column = sheet.filled(), _id_column(sheet, config)
    verb_column, label_column = sheet.find(["decision"]), sheet.find(["label"])
    if not id_column or not (verb_column or label_column):
        raise sheet.error(f"needs the columns `id`, `decision` and `label`. It has {listing(cells.columns)}")

    def column(name: str | None) -> pd.Series:
        return cells[name] if name else pd.Series("", index=cells.index, dtype=object)

    label = pd.Series(names.respell(column(label_column).map(names.tidy), classes), cells.index, dtype=object)
    verb = column(verb_column).map(str.lower)
    if strangers := sorted(set(verb) - {"", *DECISIONS}):
        raise sheet.error(f"has the decision {listing(strangers)}. Valid: {', '.join(DECISIONS)}")
    verb = verb.mask((verb == "") & (label != ""), "relabel")
    rows = _rows(cells[id_column], samples["id"].tolist(), config, path)
    label = label.mask((verb == "keep") & (label == ""), samples["given_label"].to_numpy()[rows])
    table = pd.DataFrame({
        "id": samples["id"].to_numpy()[rows],
        "decision": verb,
        "label": label.mask(verb == "drop", ""),
    })[(rows >= 0) & (verb != "")]  # fmt: skip
    if (unsaid := table.index[(table["label"] == "") & (table["decision"] != "drop")]).size:
        raise sheet.error(f"has a decision without a label in line {unsaid[0]}")
    names.require_known(table["label"].to_numpy(), classes, str(path))
    distinct = table.drop_duplicates(["id", "label"])
    if (torn := distinct["id"][distinct["id"].duplicated()]).size:
        raise sheet.error(f"decides {listing(torn)} twice, in different ways")
    return distinct


def _id_column(sheet: Sheet, config: Config) -> str | None:
    usual = [plain(config.id_column)] if config.id_column else []
    return sheet.find([*usual, *PATH_COLUMNS, *ID_COLUMNS]) or path_column(sheet)


def _rows(cited: pd.Series, ids: Sequence[str], config: Config, origin: Path) -> np.ndarray:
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
    if len(rows) and (rows < 0).all():
        raise ProtosemiError(
            f"No id in {origin} ({listing(cited, 2)}) matches one in the training data ({listing(ids, 2)})."
        )
    if (rows < 0).any() and not config.limit:
        note(f"{origin.name} names samples that are not in the training data: {listing(cited[rows < 0], 5)}.")
    return rows
