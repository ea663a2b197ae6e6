"""The run folder: which stages are finished, with which settings, from which inputs."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout

from protosemi_cli.artifacts import files, upgrade
from protosemi_cli.config import Config, resolve
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.parsing import PATH_SETTINGS, read_yaml

STAGES = ("warmup", "split", "repartition", "train", "eval", "report")
EXPENSIVE = ("warmup", "train")
MARKER = "protosemi-run.json"
LOCK = ".lock"
RECORD = "stage.json"
CHECKPOINT = "checkpoint.safetensors"
PARTITION = "partition.csv"
PARTITION_TENSORS = "partition.safetensors"
SCORES = "scores.safetensors"
SAMPLES = "samples.csv"
GRAPH = "graph.safetensors"
MEASURES = "measures.safetensors"
LABEL_MODEL = "label-model.safetensors"
TEST_TABLE = "test-labels.csv"
METRICS = "metrics.csv"
SETTINGS = "config.yaml"
DECISIONS = "stored-decisions.csv"

State = Literal["done", "stale", "unfinished", "missing"]


@dataclass(frozen=True, kw_only=True)
class Record:
    """Written last, so a stage is finished exactly when its record exists."""

    settings: dict[str, Any]
    inputs: dict[str, Any]  # Fingerprints of the data, or of the stage before.
    outputs: dict[str, str]  # File name -> SHA-256.
    result: dict[str, Any]
    format: int = files.FORMAT

    @property
    def id(self) -> str:
        return files.digest(self.settings, self.inputs, self.outputs)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if self.exists():
            files.read_json(path / MARKER)

    def exists(self) -> bool:
        return (self.path / MARKER).is_file()

    def check_usable(self) -> None:
        """Refuses a folder of other files, which ours could overwrite."""
        if not self.exists() and any(not entry.name.startswith(".") for entry in self.path.glob("*")):
            raise ProtosemiError(f"{self.path} holds other files and is not a run folder. Choose another --run.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies, so a killed command leaves none behind."""
        self.check_usable()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.path / LOCK).acquire(blocking=False)
        except Timeout:
            raise StateError(f"Another command is writing to {self.path}. Wait, or use another --run.") from None
        except OSError as error:
            raise ProtosemiError(f"Cannot write to {self.path}: {error.strerror}.") from None
        with held:
            for folder in (".", *STAGES):
                for leftover in filter(Path.is_file, (self.path / folder).glob(f".*{files.PARTIAL}")):
                    leftover.unlink()
            self.mark()
            yield

    def mark(self) -> None:
        if not self.exists():
            files.write_json(self.path / MARKER, {})

    def settings(self) -> dict[str, Any]:
        path = self.path / SETTINGS
        if not (self.exists() and path.is_file()):
            return {}
        values = read_yaml(path)
        return upgrade.settings(values) if files.read_json(self.path / MARKER)["format"] == 1 else values

    def config(self) -> Config:
        if not (settings := self.settings()):
            raise StateError(f"{self.path} is not a run yet. Run `protosemi warmup` or `protosemi run` first.")
        return resolve(settings, {})

    def save_settings(self, config: Config) -> None:
        values = config.as_dict()
        for key in PATH_SETTINGS:  # Data inside the run moves with it.
            if values[key] and Path(values[key]).is_relative_to(self.path.resolve()):
                values[key] = Path(values[key]).relative_to(self.path.resolve()).as_posix()
        files.write_text(self.path / SETTINGS, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
        if files.read_json(self.path / MARKER)["format"] < files.FORMAT:
            files.write_json(self.path / MARKER, {})

    def record(self, stage: str, as_stored: bool = False) -> Record | None:
        path = self.path / stage / RECORD
        if not path.is_file():
            return None
        values = files.read_json(path)
        try:
            parts = {key: dict(values[key]) for key in ("settings", "inputs", "outputs", "result")}
            if values["format"] == 1 and not as_stored:
                parts["result"] = upgrade.result(stage, parts["settings"], parts["result"])
            return Record(**parts, format=values["format"])
        except (KeyError, TypeError, ValueError):
            raise ProtosemiError(f"{path} is damaged.") from None

    def finished(self, stage: str) -> Record:
        if record := self.record(stage):
            return record
        raise StateError(f"{self.path} has no finished {stage}. Run `protosemi {stage}` first.")

    def save_record(self, stage: str, record: Record) -> None:
        files.write_json(self.path / stage / RECORD, asdict(record))

    def reopen(self, stage: str) -> None:
        (self.path / stage / RECORD).unlink(missing_ok=True)

    def file(self, stage: str, name: str) -> Path:
        """A finished stage's output, checked against its record."""
        path = self.path / stage / name
        if not path.is_file() or files.file_digest(path) != self.finished(stage).outputs.get(name):
            raise StateError(f"{path} is missing, damaged or edited. Redo it with `protosemi {stage} --force`.")
        return path

    def is_intact(self, stage: str) -> bool:
        outputs = {self.path / stage / name: digest for name, digest in self.finished(stage).outputs.items()}
        return all(path.is_file() and files.file_digest(path) == digest for path, digest in outputs.items())

    def upstream(self, stage: str) -> dict[str, str | None]:
        before = STAGES[: STAGES.index(stage)]
        return {name: record.id if (record := self.record(name)) else None for name in before}

    def changes(self, stage: str, config: Config, inputs: Mapping[str, Any]) -> list[str]:
        """How a finished stage differs from what these settings and inputs call for."""
        record, settings = self.finished(stage), config.of_stage(stage)
        recorded = upgrade.settings(record.settings) if record.format == 1 else record.settings
        return [
            f"{key} was {old} and is now {settings[key]}"
            for key, old in recorded.items()
            if settings.get(key, old) != old
        ] + [
            f"the {key} changed"
            for key, new in (self.upstream(stage) | dict(inputs)).items()
            if record.inputs.get(key) != new
        ]

    def states(self, config: Config, outside: Mapping[str, Mapping[str, str]] | None = None) -> dict[str, State]:
        """`outside` holds, by stage, the fingerprints of data that has been read again."""
        states: dict[str, State] = {}
        for stage in STAGES:
            if self.record(stage) is None:
                states[stage] = "unfinished" if (self.path / stage / CHECKPOINT).is_file() else "missing"
            else:
                stale = "stale" in states.values() or self.changes(stage, config, (outside or {}).get(stage, {}))
                states[stage] = "stale" if stale else "done"
        return states

    def refuse_to_replace(self, stage: str, changes: list[str]) -> None:
        """Passes where the stage holds no expensive work."""
        if (self.path / stage / CHECKPOINT).is_file() or (stage in EXPENSIVE and self.record(stage)):
            kind = "a finished" if self.record(stage) else "an unfinished"
            raise StateError(
                f"{self.path} holds {kind} {stage}, but {', '.join(changes)}. "
                "Give --force to replace it, or use another --run."
            )

    def adopt(self, stage: str, origin: "RunFolder") -> None:
        record = origin.finished(stage)
        self.reopen(stage)
        for name in record.outputs:
            if Path(name).name != name:
                raise ProtosemiError(f"{origin.path / stage / RECORD} names a file outside its folder.")
            with files.replacing(self.path / stage / name) as partial:
                shutil.copyfile(origin.file(stage, name), partial)
        self.save_record(stage, origin.record(stage, as_stored=True) or record)
