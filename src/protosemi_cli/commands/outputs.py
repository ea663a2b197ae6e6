"""Where `predict` and `export` may write: never over an input, and over other files only by force."""

from collections.abc import Iterable
from pathlib import Path

from protosemi_cli.artifacts.run import DECISIONS, MARKER, SETTINGS, STAGES
from protosemi_cli.data.folders import METADATA
from protosemi_cli.data.images import is_image_name
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.parsing import PATH_SETTINGS
from protosemi_cli.stages.job import Job


def check_destination(job: Job, out: Path, *, is_folder: bool, others: Iterable[str | Path | None] = ()) -> None:
    target = out.resolve()
    stored = (getattr(job.config, name) for name in (*PATH_SETTINGS, "backbone"))
    for path in (Path(path).resolve() for path in (*stored, *job.decision_files, *others) if path):
        joins_data = target.is_relative_to(path) and (is_folder or out.name == METADATA)
        if target == path or joins_data or is_image_name(out.name):
            raise ProtosemiError(f"{out} is, or lies among, the inputs. Those are never changed: choose another place.")
    if any(target.is_relative_to(job.run.path.resolve() / name) for name in (*STAGES, MARKER, SETTINGS, DECISIONS)):
        raise ProtosemiError(f"{out} belongs to the run. Choose another place.")
    if is_folder and (target.is_file() or any(target.glob("*"))):
        raise ProtosemiError(f"{out} is not an empty folder. Choose a new one.")
    if not is_folder and target.exists() and (target.is_dir() or not job.force):
        raise ProtosemiError(f"{out} exists. Choose another name, or give --force to replace a file.")
