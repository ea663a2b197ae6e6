"""What a command was asked, and the settings that follow from it and from the run folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from protosemi_cli.artifacts.run import STAGES, RunFolder
from protosemi_cli.config import Config, resolve
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.parsing import PATH_SETTINGS
from protosemi_cli.stages.context import RunContext


@dataclass(frozen=True, kw_only=True)
class Request:
    run: Path
    settings: Mapping[str, Any] = field(default_factory=dict)  # The user's YAML and flags, paths absolute.
    origin: Path | None = None  # --from
    decisions: Sequence[Path] = ()
    device: str = "auto"
    force: bool = False

    def context(self, config: Config) -> RunContext:
        run = RunFolder(self.run)
        # The run's own tables are read for edits in any case.
        own = [(run.path / "report" / name).resolve() for name in ("labels.csv", "test.csv")]
        files = [path for path in self.decisions if path.resolve() not in own]
        for path in (*(getattr(config, name) for name in PATH_SETTINGS), *(path.resolve() for path in files)):
            if path and any(Path(path).is_relative_to(run.path.resolve() / stage) for stage in STAGES):
                raise ProtosemiError(f"{path} lies in a folder that this run rewrites. Copy it elsewhere first.")
        return RunContext(run=run, config=config, device=self.device, decision_files=files)


def settings_for(request: Request, starts_run: bool) -> Config:
    """A command that names its data starts from the recipe. Any other builds on the stored settings."""
    run, given = RunFolder(request.run), request.settings
    stored = run.settings()
    names_data = given.get("subset") or given.get("data") or (given.get("pred_probs") and given.get("labels"))
    if request.origin:
        origin = RunFolder(request.origin)
        origin.finished("warmup")
        stored = origin.settings()
    elif starts_run and names_data:
        stored = {}
    elif not stored:
        start = "`protosemi warmup --data PATH`, or `--subset NAME`"
        if starts_run:
            raise ProtosemiError("Give --data PATH for your own data, or --subset NAME for CIFAR-N.")
        raise StateError(f"{run.path} is not a run yet. Run {start}, first.")
    if given.get("test_data", stored.get("test_data")) != stored.get("test_data"):
        stored["test_labels"] = None  # They belong to the other test set.
    return resolve(stored, given)


def finished_context(request: Request, last_stage: str = "train") -> RunContext:
    """For commands that only read a run, which must be finished up to this stage."""
    context = request.context(settings_for(request, starts_run=False))
    for stage, state in list(context.run.states(context.config).items())[: STAGES.index(last_stage) + 1]:
        if state != "done":
            raise StateError(f"The {stage} in {context.run.path} is {state}. Run `protosemi {stage}` first.")
    return context


def planned(config: Config, run: RunFolder, replans: bool) -> Config:
    """The schedule's length is fixed when warm-up starts, so that a longer `train` does not make it stale."""
    record = run.record("warmup")
    epochs = config.epochs if replans or record is None else record.settings["planned_epochs"]
    return replace(config, planned_epochs=epochs)
