"""Images in class folders, which may in turn lie in a folder for each split."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from protosemi_cli.artifacts.run import MARKER
from protosemi_cli.data.dataset import votes_of
from protosemi_cli.data.images import is_image_name
from protosemi_cli.data.manifest import Listing
from protosemi_cli.data.names import tidy
from protosemi_cli.data.sheets import MANIFEST_SUFFIXES
from protosemi_cli.data.splits import role_of
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

# Hugging Face's names for a folder's manifest, and Roboflow's.
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")
LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
AS_CLASSES = "If they are the classes, give --set layout=classes."


def metadata_of(folder: Path) -> Path | None:
    return next((folder / name for name in METADATA if (folder / name).is_file()), None)


def split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split. Among other classes, `train` is the class of trains."""
    top = _unwrapped(root)
    children = [] if metadata_of(top) else _subfolders(top)
    named = [child for child in children if role_of(child.name)]
    training = [child for child in named if role_of(child.name) == "train" and _is_labelled(child)]
    if len(training) > 1:
        raise ProtosemiError(
            f"{top} holds several training sets: {_names(training)}. Give one as --data, and any test set as "
            f"--test-data. {AS_CLASSES}"
        )
    if not training or len(named) < 2:
        _refuse_doubtful(top, children, named, training)
        return {"train": top}

    splits = {"train": _unwrapped(training[0])}
    for child in sorted(named, key=lambda child: (not _is_labelled(child), len(child.name), child.name)):
        if child != training[0]:
            role = str(role_of(child.name))
            splits[child.name if role in splits else role] = _unwrapped(child)
    if strangers := [child for child in children if child not in named]:
        note(f"Ignoring {_names(strangers)} in {top}: not named like a training, test or validation set.")
    return splits


def list_folder(folder: Path, root: Path, may_hold_splits: bool = False) -> Listing:
    """An image's label is its topmost folder below `folder`. Ids are relative to `root`."""
    by_folder, others = defaultdict(list), Counter[str]()
    for path in _walk(folder, {folder.resolve()}):
        if is_image_name(path.name):
            parts = path.relative_to(folder).parts
            by_folder[parts[0] if len(parts) > 1 else ""].append(path)
        elif path.suffix.lower() not in MANIFEST_SUFFIXES or path.parent != folder:
            others[path.suffix.lower() or "no extension"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
        note(f"Ignoring files in {folder} that are not in a supported image format: {kinds}.")
    if not by_folder:
        raise ProtosemiError(f"{folder} holds no images.")
    if empty := [child for child in _subfolders(folder) if child.name not in by_folder]:
        note(f"These folders in {folder} hold no images, and so are not classes: {_names(empty)}.")
    # Classes take turns in proportion, so that --limit sees them all.
    ordered = sorted(
        (position / len(paths), path.name, path.relative_to(root).as_posix(), tidy(name), path)
        for name, paths in by_folder.items()
        for position, path in enumerate(sorted(paths))
    )
    splits = None
    if may_hold_splits and _holds_splits_in_classes(_subfolders(folder)):
        inner = (entry[4].relative_to(folder).parts[1:-1] for entry in ordered)
        splits = np.array([(parts and role_of(parts[0])) or "train" for parts in inner], dtype=object)
    return Listing([entry[2] for entry in ordered], votes_of([entry[3] for entry in ordered]), splits=splits)


def image_paths(folder: Path) -> list[Path]:
    return [path for path in _walk(folder, {folder.resolve()}) if is_image_name(path.name)]


def _refuse_doubtful(top: Path, children: list[Path], named: list[Path], training: list[Path]) -> None:
    """A network tells splits apart at "99%", so folders that may be splits never silently become classes."""
    if len(children) < 2 or _holds_splits_in_classes(children):
        return
    inner = Counter(folder.name for child in children for folder in _subfolders(child))
    shared = [name for name, count in inner.items() if count == len(children)]
    if len(shared) > 1 or (training and len(children) == 2):
        raise ProtosemiError(
            f"The folders {_names(children)} in {top} may be splits of one data set, with classes such as "
            f"{listing(shared or inner, 3)}. If so, give one as --data and another as --test-data. {AS_CLASSES}"
        )
    if named == children:
        raise ProtosemiError(
            f"The folders {_names(children)} in {top} are named like splits, but no training set among them has class "
            f"folders. Give the training folder as --data, with its CSV as --labels. {AS_CLASSES}"
        )


def _holds_splits_in_classes(classes: list[Path]) -> bool:
    roles = {role_of(folder.name) for child in classes for folder in _subfolders(child)}
    return {"train"} < roles and None not in roles and not any(role_of(child.name) for child in classes)


def _unwrapped(folder: Path) -> Path:
    """Archives often unpack to a folder that holds only another, as in `train/train/`."""
    while len(inner := _subfolders(folder)) == 1 and _is_labelled(inner[0]) and not inner[0].is_symlink():
        if metadata_of(folder) or any(is_image_name(entry.name) for entry in _entries(folder)):
            break
        folder = inner[0]
    return folder


def _names(folders: list[Path]) -> str:
    return listing(folder.name for folder in folders)


def _entries(folder: Path) -> list[os.DirEntry]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in LITTER]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(Path(entry) for entry in _entries(folder) if entry.is_dir() and not Path(entry, MARKER).exists())


def _is_labelled(folder: Path) -> bool:
    return bool(_subfolders(folder) or metadata_of(folder))


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Follows links, but not in circles, and stays out of run folders."""
    for entry in _entries(folder):
        path = Path(entry)
        if not entry.is_dir():
            yield path
        elif path.resolve() not in ancestors and not (path / MARKER).exists():
            yield from _walk(path, ancestors | {path.resolve()})
