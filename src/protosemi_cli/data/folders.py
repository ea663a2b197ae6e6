"""Images in class folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from protosemi_cli.artifacts.run import MARKER
from protosemi_cli.data.dataset import votes_of
from protosemi_cli.data.images import is_image_name
from protosemi_cli.data.manifest import Listing
from protosemi_cli.data.names import tidy
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import note

METADATA = "metadata.csv"  # Hugging Face's name for a folder's manifest.
TEST_FOLDERS = ("test", "val", "valid", "validation")
LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def training_folder(root: Path) -> Path:
    """`train/` where the data is laid out in splits. Among other classes, it is the class of trains."""
    folders = _subfolders(root)
    train = folders.get("train")
    is_split = train and _is_labelled(train) and (len(folders) == 1 or any(map(folders.get, TEST_FOLDERS)))
    return train if train and is_split else root


def test_folder(root: Path) -> Path | None:
    if training_folder(root) == root:
        return None
    folders = _subfolders(root)
    return next((folders[name] for name in TEST_FOLDERS if name in folders and _is_labelled(folders[name])), None)


def list_folder(folder: Path, root: Path) -> Listing:
    """An image's label is its topmost folder below `folder`. Ids are relative to `root`."""
    by_folder, others = defaultdict(list), Counter[str]()
    for path in _walk(folder, {folder.resolve()}):
        if is_image_name(path.name):
            parts = path.relative_to(folder).parts
            by_folder[parts[0] if len(parts) > 1 else ""].append(path)
        elif path.suffix.lower() != ".csv":
            others[path.suffix.lower() or "no extension"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
        note(f"Ignoring files in {folder} that are not in a supported image format: {kinds}.")
    if not by_folder:
        raise ProtosemiError(f"{folder} holds no images.")
    # Classes take turns in proportion, so that --limit sees them all.
    ordered = sorted(
        (position / len(paths), path.name, path.relative_to(root).as_posix(), tidy(name))
        for name, paths in by_folder.items()
        for position, path in enumerate(sorted(paths))
    )
    return Listing([entry[2] for entry in ordered], votes_of([entry[3] for entry in ordered]))


def _entries(folder: Path) -> list[os.DirEntry]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in LITTER]


def _subfolders(folder: Path) -> dict[str, Path]:
    return {entry.name.lower(): Path(entry) for entry in _entries(folder) if entry.is_dir()}


def _is_labelled(folder: Path) -> bool:
    return bool(_subfolders(folder)) or (folder / METADATA).is_file()


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Follows links, but not in circles, and stays out of run folders."""
    for entry in _entries(folder):
        path = Path(entry)
        if not entry.is_dir():
            yield path
        elif path.resolve() not in ancestors and not (path / MARKER).exists():
            yield from _walk(path, ancestors | {path.resolve()})
