"""Where `predict` and `export` may write: never over an input, and over other files only by force."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from protosemi_cli.artifacts.files import PARTIAL
from protosemi_cli.artifacts.run import DECISIONS, MARKER, SETTINGS, STAGES
from protosemi_cli.data.folders import METADATA
from protosemi_cli.data.images import is_image_name
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.parsing import PATH_SETTINGS
from protosemi_cli.stages.context import RunContext


def inputs_of(context: RunContext) -> list[str | Path | None]:
    return [*(getattr(context.config, name) for name in (*PATH_SETTINGS, "backbone")), *context.decision_files]


def check_destination(
    out: Path, run: Path, inputs: Iterable[str | Path | None], *, is_folder: bool, force: bool = False
) -> None:
    target = out.resolve()
    for path in (Path(path).resolve() for path in inputs if path):
        joins_data = target.is_relative_to(path) and (is_folder or out.name in METADATA)
        if target == path or joins_data or is_image_name(out.name):
            raise ProtosemiError(f"{out} is, or lies among, the inputs. Those are never changed: choose another place.")
    if any(target.is_relative_to(run.resolve() / name) for name in (*STAGES, MARKER, SETTINGS, DECISIONS)):
        raise ProtosemiError(f"{out} belongs to the run. Choose another place.")
    if is_folder and (target.is_file() or any(target.glob("*"))):
        raise ProtosemiError(f"{out} is not an empty folder. Choose a new one.")
    if not is_folder and target.exists() and (target.is_dir() or not force):
        raise ProtosemiError(f"{out} exists. Choose another name, or give --force to replace a file.")


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """It appears whole or not at all."""
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{os.getpid()}{PARTIAL}")
    partial.mkdir(parents=True)
    try:
        yield partial
        if out.exists():
            out.rmdir()
        partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
