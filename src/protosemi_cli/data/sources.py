"""From settings to data sets. A new kind of source is added here."""

import os
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from protosemi_cli.config import Config
from protosemi_cli.data import folders, manifest, names, noise, pixels
from protosemi_cli.data.arrays import read_array
from protosemi_cli.data.cifar import Cifar
from protosemi_cli.data.dataset import MAX_CLASSES, Dataset, ImageFile, row_numbers, votes_of
from protosemi_cli.data.digits import Digits
from protosemi_cli.data.manifest import Columns, Listing
from protosemi_cli.data.sheet import read_sheet
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

FEWEST_TO_REPEAT = 4
SHEET_SUFFIXES = (".csv", ".tsv", ".txt")


def training_set(config: Config) -> Dataset:
    source = _built_in(config)
    if source:
        data = source.training_set().first(config.limit)
    else:
        path = Path(str(config.data))
        part = folders.training_folder(path) if path.is_dir() and not config.labels else path
        data = open_data(part, config.labels, config, root=path, limit=config.limit)
    classes = data.classes()
    if len(set(data.votes["label"])) < 2:
        found = f"only the class {data.votes['label'].iloc[0]!r}" if len(data.votes) else "no labels"
        raise ProtosemiError(
            f"The training data has {found}, and needs at least two classes. "
            "Put the images in a folder for each class, or give a CSV of labels."
        )
    if len(classes) > MAX_CLASSES:
        raise ProtosemiError(
            f"The labels name {len(classes):,} classes ({listing(classes, 3)}), more than the limit of "
            f"{MAX_CLASSES:,}. If that is the wrong column, give --label-column."
        )
    if len(data.votes) > FEWEST_TO_REPEAT and data.votes["label"].is_unique and not source:
        raise ProtosemiError(
            f"No two samples share a label ({listing(classes, 3)}). If that is the wrong column, give --label-column."
        )
    if config.noise:
        return noise.inject(data, config.noise, config.noise_seed, source.usual_mistakes if source else None)
    return data


def test_set(config: Config) -> Dataset | None:
    if source := _built_in(config):
        return source.test_set()
    if config.test_data:
        return open_data(Path(config.test_data), config.test_labels, config, own_columns=False)
    root = Path(str(config.data))
    folder = folders.test_folder(root) if root.is_dir() and not config.labels else None
    return open_data(folder, None, config, root=root, own_columns=False) if folder else None


def open_data(
    path: Path,
    labels: str | Path | None,
    config: Config,
    *,
    root: Path | None = None,
    limit: int | None = None,
    need_labels: bool = True,
    own_columns: bool = True,
) -> Dataset:
    """Any of the user's forms. Without `own_columns`, the named columns apply only if the sheet has them."""
    if not path.exists():
        raise ProtosemiError(f"{path} does not exist.")
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in SHEET_SUFFIXES and labels:
        raise ProtosemiError(f"{path} is a manifest with its own labels, so it takes no separate labels file.")
    sheet_path = path if suffix in SHEET_SUFFIXES else Path(labels) if labels else path / folders.METADATA
    sheet = read_sheet(sheet_path) if labels or sheet_path.is_file() else None
    if sheet and path.is_dir() and not (labels or config.label_columns or manifest.has_labels(sheet)):
        sheet = None  # A metadata.csv of captions, say. The folders are the labels.
    columns = Columns(id=config.id_column, labels=config.label_columns, need_labels=need_labels)
    if sheet and not own_columns:
        columns = columns.found_in(sheet)

    if suffix == ".npy":
        array = read_array(path)
        if sheet:
            listed = manifest.list_array_rows(sheet, columns, path, len(array))
            data = Dataset(ids=listed.ids, inputs=array, votes=listed.votes, extras=listed.extras).first(limit)
        elif need_labels:
            raise ProtosemiError(f"{path} needs a CSV of its labels: --labels, or --test-labels for a test set.")
        else:
            data = Dataset(ids=row_numbers(len(array)), inputs=array, votes=votes_of([]))
    elif sheet and (path.is_dir() or suffix in SHEET_SUFFIXES):
        base = path if path.is_dir() else path.parent
        data = _with_images(manifest.list_images(sheet, columns), base, limit, config.skip_unreadable)
    elif path.is_dir():
        data = _with_images(folders.list_folder(path, root or path), root or path, limit, config.skip_unreadable)
    elif not need_labels:
        data = _with_images(Listing([path.name], votes_of([])), path.parent, None, skip=False)
    else:
        raise ProtosemiError(f"{path} is not a folder, a .csv manifest or a .npy array.")
    return replace(data, votes=data.votes.assign(label=names.unify(data.votes["label"], config.label_case)))


def _built_in(config: Config) -> Cifar | Digits | None:
    if not config.subset:
        return None
    return Digits() if config.subset == "digits" else Cifar(config.subset, config.data_dir)


def _on_disk(base: Path, name: str) -> str:
    """macOS spells an accent as two characters, and a manifest from elsewhere as one."""
    spellings = () if name.isascii() else (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return str(base / next((spelling for spelling in spellings if os.path.lexists(base / spelling)), name))


def _with_images(listed: Listing, base: Path, limit: int | None, skip: bool) -> Dataset:
    ids = listed.ids[:limit]
    found = pixels.inspect([_on_disk(base, name) for name in ids])
    skipped = [f"{name}: {cause}" for name, cause in zip(ids, found, strict=True) if isinstance(cause, str)]
    lines = "".join(f"\n  {line}" for line in skipped)
    if len(skipped) == len(ids):
        raise ProtosemiError(f"None of the {len(ids):,} images can be read from {base}: {listing(skipped, 5)}.")
    if skipped and not skip:
        raise ProtosemiError(f"These images in {base} cannot be read. --skip-unreadable leaves them out.{lines}")
    if skipped:
        note(f"Skipping {len(skipped):,} unreadable images in {base}:{lines}")
    kept = np.flatnonzero([isinstance(file, ImageFile) for file in found])
    votes = listed.votes[listed.votes["row"].isin(kept)]
    return Dataset(
        ids=[ids[row] for row in kept],
        inputs=[file for file in found if isinstance(file, ImageFile)],
        votes=votes.assign(row=np.searchsorted(kept, votes["row"])),
        extras=listed.extras.reindex(kept).reset_index(drop=True),
    )
