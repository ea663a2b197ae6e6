"""From a path that the user gave to data sets, one for each split that it holds."""

import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from protosemi_cli.config import Config
from protosemi_cli.data import folders, manifest, names, pixels
from protosemi_cli.data.arrays import read_array
from protosemi_cli.data.dataset import Dataset, ImageFile, row_numbers, votes_of
from protosemi_cli.data.images import is_image_name
from protosemi_cli.data.manifest import Columns, Listing
from protosemi_cli.data.sheets import MANIFEST_SUFFIXES, Sheet, read_sheet
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

Splits = dict[str, Callable[[], Dataset]]  # Each is read when it is asked for.


@dataclass(frozen=True, kw_only=True)
class Reader:
    config: Config
    is_training_data: bool = False  # Other data is cut by no --limit, and need not have the columns that were named.
    needs_labels: bool = True

    def splits(self, path: Path, labels: Path | None) -> Splits:
        """Data without splits is all `train`."""
        if not path.exists():
            raise ProtosemiError(f"{path} does not exist.")
        suffix = "" if path.is_dir() else path.suffix.lower()
        if suffix == ".npy":
            return self.of_array(read_array(path), path, labels)
        if suffix in MANIFEST_SUFFIXES:
            if labels:
                raise ProtosemiError(f"{path} is a manifest with its own labels, so it takes no separate labels file.")
            return self._of_manifest(read_sheet(path), path.parent, is_whole_folder=False)
        if path.is_dir():
            return self._of_manifest(read_sheet(labels), path) if labels else self._of_folder(path)
        if self.needs_labels:
            raise ProtosemiError(
                f"{path} is not a folder, a manifest ({', '.join(MANIFEST_SUFFIXES)}) or a .npy array."
            )
        return self._of_images(Listing([path.name], votes_of([])), path.parent)

    def of_array(self, array: np.ndarray, path: Path, labels: Path | None) -> Splits:
        if labels:
            sheet = read_sheet(labels)
            listed = manifest.list_array_rows(sheet, self._columns(sheet), path, len(array))
        elif self.needs_labels:
            raise ProtosemiError(f"{path} needs a CSV of its labels: --labels, or --test-labels for a test set.")
        else:
            listed = Listing(row_numbers(len(array)), votes_of([]))
        whole = self._dataset(listed, array, (labels or path).name)
        return {split: partial(whole.take, rows) for split, rows in self._rows_by_split(listed).items()}

    def _of_folder(self, root: Path) -> Splits:
        found = folders.split_folders(root) if self.config.layout == "auto" else {"train": root}
        if len(found) == 1:
            return self._of_split_folder(found["train"], root, may_hold_splits=self.config.layout == "auto")

        def read(split: str) -> Dataset:
            is_training_data = self.is_training_data and split == "train"
            reader = replace(self, config=replace(self.config, split_column="none"), is_training_data=is_training_data)
            return reader._of_split_folder(found[split], root)["train"]()

        return {split: partial(read, split) for split in found}

    def _of_split_folder(self, folder: Path, root: Path, may_hold_splits: bool = False) -> Splits:
        sheet = read_sheet(metadata) if (metadata := folders.metadata_of(folder)) else None
        # Metadata without labels holds captions, say. Then the folders are the labels.
        if sheet and (self.config.label_columns or manifest.has_labels(sheet)):
            return self._of_manifest(sheet, folder)
        return self._of_images(folders.list_folder(folder, root, may_hold_splits), root)

    def _of_manifest(self, sheet: Sheet, base: Path, is_whole_folder: bool = True) -> Splits:
        listed = manifest.list_images(sheet, self._columns(sheet))
        if is_whole_folder and (unlisted := len(folders.image_paths(base)) - len(listed.ids)) > 0:
            note(f"{sheet.path.name} lists {len(listed.ids):,} images. The other {unlisted:,} in {base} are left out.")
        hint = f" {manifest.TEXT_HINT}." if manifest.holds_text(sheet) else ""
        return self._of_images(listed, base, hint)

    def _of_images(self, listed: Listing, base: Path, hint: str = "") -> Splits:
        whole = self._dataset(listed, np.empty(len(listed.ids)), base.name)

        def read(rows: np.ndarray) -> Dataset:
            part = whole.take(rows)
            found = pixels.inspect(_on_disk(base, part.ids))
            problems = [
                f"{name}: {cause}" for name, cause in zip(part.ids, found, strict=True) if isinstance(cause, str)
            ]
            lines = "".join(f"\n  {line}" for line in problems)
            if len(problems) == len(found):
                raise ProtosemiError(
                    f"None of the {len(found):,} images can be read from {base}: {listing(problems, 5)}.{hint}"
                )
            if problems and not self.config.skip_unreadable:
                raise ProtosemiError(
                    f"These images in {base} cannot be read. --skip-unreadable leaves them out.{lines}"
                )
            if problems:
                note(f"Skipping {len(problems):,} unreadable images in {base}:{lines}")
            readable = part.take(np.flatnonzero([isinstance(file, ImageFile) for file in found]))
            return replace(readable, inputs=[file for file in found if isinstance(file, ImageFile)])

        return {split: partial(read, rows) for split, rows in self._rows_by_split(listed).items()}

    def _dataset(self, listed: Listing, inputs: np.ndarray, origin: str) -> Dataset:
        votes = listed.votes.assign(label=names.unify(listed.votes["label"], self.config, origin))
        return Dataset(
            ids=listed.ids, inputs=inputs, votes=votes[votes["label"] != ""], voters=listed.voters, extras=listed.extras
        )

    def _rows_by_split(self, listed: Listing) -> dict[str, np.ndarray]:
        roles = np.full(len(listed.ids), "train") if listed.splits is None else listed.splits
        limit = self.config.limit if self.is_training_data else None
        rows = {split: np.flatnonzero(roles == split) for split in ("train", "test", "val")}
        return {split: part[: limit if split == "train" else None] for split, part in rows.items() if len(part)}

    def _columns(self, sheet: Sheet) -> Columns:
        config = self.config
        columns = Columns(
            id=config.id_column, labels=config.label_columns, split=config.split_column, need_labels=self.needs_labels
        )
        return columns if self.is_training_data else columns.found_in(sheet)


def _on_disk(base: Path, ids: list[str]) -> list[str]:
    """An id may lack its extension. And macOS spells an accent as two characters, where other systems use one."""

    @cache
    def by_stem(folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in folder.glob("*"):
            if is_image_name(path.name):
                found.setdefault(path.stem, []).append(path)
        return found

    def locate(name: str) -> Path:
        spellings = () if name.isascii() else (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        path = base / next((spelling for spelling in spellings if os.path.lexists(base / spelling)), name)
        matches = [] if is_image_name(name) or os.path.lexists(path) else by_stem(path.parent).get(path.name, [])
        if len(matches) > 1:
            raise ProtosemiError(f"The id {name!r} could mean {listing(sorted(matches))}. Give its extension.")
        return matches[0] if matches else path

    return [str(locate(name)) for name in ids]
