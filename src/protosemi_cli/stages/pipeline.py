"""Runs stages in order: what is up to date is skipped, and expensive work is replaced only by force."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from protosemi_cli import ranks
from protosemi_cli.artifacts import files, upgrade
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.run import EXPENSIVE, STAGES, Record, RunFolder
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note
from protosemi_cli.stages import reviewing
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.origin import adopt
from protosemi_cli.stages.request import Request, planned, settings_for
from protosemi_cli.stages.reviewing import Review

ON_ALL_RANKS = ("warmup", "split", "train")
FORCED = ".forced.json"  # The stages that an unfinished --force has already redone.


def execute(request: Request, stages: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each stage's result, whether it ran now or before."""
    with ranks.joined(), _opened(request, stages[0] == "warmup") as context:
        run = context.run
        if request.origin:
            stages = adopt(context, RunFolder(request.origin), stages, request.force)
        forced = _already_forced(context, stages) if request.force else []
        starts_anew = request.force and "warmup" not in forced
        replans = "warmup" in stages and (starts_anew or (len(stages) == 1 and "epochs" in request.settings))
        context = replace(context, config=planned(context.config, run, replans))
        with ranks.turn_to_write() as mine:
            if mine:
                reviewing.secure(run, context)
        if not request.force:
            _protect_stale_work(context, stages)
        _require_earlier(context, stages[0], request.force)
        for stage in stages:
            force = request.force and stage not in forced
            _bring_up_to_date(context, stage, force)
            if force and len(stages) > 1 and ranks.IS_LEADER:
                forced.append(stage)
                files.write_json(run.path / FORCED, {"key": _command_key(context, stages), "stages": forced})
        if ranks.IS_LEADER:
            (run.path / FORCED).unlink(missing_ok=True)
        return {stage: run.finished(stage).result for stage in stages}


@contextmanager
def _opened(request: Request, starts_run: bool) -> Iterator[RunContext]:
    """A run whose folder is locked. Bad settings are refused before the folder is made."""
    run = RunFolder(request.run)
    run.check_usable()
    request.context(settings_for(request, starts_run))
    ranks.wait_for_all()
    with run.locked() if ranks.IS_LEADER else nullcontext():
        ranks.wait_for_all()
        yield request.context(settings_for(request, starts_run))  # Again, now that no one else can write.


def _protect_stale_work(context: RunContext, stages: Sequence[str]) -> None:
    """Refuses at the start, so that a command that cannot finish changes nothing."""
    run, changes = context.run, []
    for stage, state in run.states(context.config).items():
        if state == "stale":
            changes += run.changes(stage, context.config, {})
            if stage in stages:
                run.refuse_to_replace(stage, changes)


def _require_earlier(context: RunContext, stage: str, force: bool) -> None:
    """`report` makes do with a partition. A repartition that the command's own flags outdate is redone."""
    run = context.run
    for earlier in STAGES[:3] if stage == "report" else STAGES[: STAGES.index(stage)]:
        run.finished(earlier)
        if changes := run.changes(earlier, context.config, {}):
            if stage == "train" and earlier == "repartition" and run.states(run.config())[earlier] == "done":
                _bring_up_to_date(context, earlier, force)
                continue
            raise StateError(
                f"The {earlier} in {run.path} is stale: {', '.join(changes)}. Run `protosemi {earlier}"
                f"{' --force' if earlier in EXPENSIVE else ''}` with these settings first, or use another --run."
            )


def _bring_up_to_date(context: RunContext, stage: str, force: bool) -> None:
    run, record = context.run, context.run.record(stage)
    starts_anew = stage == "warmup" and (record is None or force)
    inputs = run.upstream(stage) | _outside_inputs(context, stage, starts_anew)
    settings = context.config.of_stage(stage)
    key = files.digest(upgrade.as_in_checkpoint_keys(settings), inputs)
    changes = run.changes(stage, context.config, inputs) if record else []
    is_current = record and not (changes or force or stage == "report") and (stage in EXPENSIVE or run.is_intact(stage))
    checkpoint = run.path / stage / layout.CHECKPOINT
    resumes = not record and checkpoint.is_file() and _checkpoint_key(checkpoint, force) == key
    if not (is_current or resumes or force):
        run.refuse_to_replace(stage, changes or ["its settings or data differ"])
    if not starts_anew and context.config.truth != run.settings().get("truth"):
        context.truth(context.samples, context.classes)  # A bad file must not become part of the run.
    if is_current:
        _save_request(context, starts_anew)
        note(f"{stage} is up to date.")
        return

    from protosemi_cli.training.runtime import scoped

    work, started = import_module(f"protosemi_cli.stages.{stage}"), time.monotonic()
    with scoped(context.config.precision):
        if stage in EXPENSIVE:
            work.check(context)  # Reads whatever could be bad, before earlier work is discarded.
            with ranks.turn_to_write() as mine:
                if mine:
                    run.reopen(stage)
                    if not resumes:
                        checkpoint.unlink(missing_ok=True)
        if stage in (*EXPENSIVE, "report"):  # Another stage that fails leaves the settings as they were.
            _save_request(context, starts_anew, with_settings=stage != "report")
        if stage in ON_ALL_RANKS or ranks.IS_LEADER:
            outcome = work.perform(context, key)
    with ranks.turn_to_write() as mine:
        if mine:
            run.save_settings(context.config)
            outputs = {name: files.file_digest(run.path / stage / name) for name in outcome.files}
            result = outcome.result | {"seconds": round(time.monotonic() - started, 2)}
            run.save_record(
                stage, Record(settings=settings, inputs=inputs | outcome.inputs, outputs=outputs, result=result)
            )


def _save_request(context: RunContext, starts_anew: bool, with_settings: bool = True) -> None:
    with ranks.turn_to_write() as mine:
        if mine:
            if starts_anew:
                reviewing.give_up_untied(context.run)
            if context.decision_files:
                (Review.of_data if starts_anew else Review.of_run)(context).store()
            if with_settings:
                context.run.save_settings(context.config)


def _outside_inputs(context: RunContext, stage: str, starts_anew: bool) -> dict[str, str]:
    if stage == "warmup":
        review = Review.of_data if starts_anew else Review.of_run if context.decision_files else None
        return context.source.training.fingerprints | ({"decisions": review(context).digest()} if review else {})
    if stage in ON_ALL_RANKS:
        _ = context.data  # Raises if it was edited, also when the stage has nothing to do.
    return {"test set": context.test_fingerprint} if stage == "eval" else {}


def _checkpoint_key(checkpoint: Path, force: bool) -> str | None:
    try:
        return files.read_header(checkpoint).get("key")
    except ProtosemiError:
        if force:
            return None
        raise


def _command_key(context: RunContext, stages: Sequence[str]) -> str:
    return files.digest(
        replace(context.config, planned_epochs=None).as_dict(), stages, context.source.training.fingerprints
    )


def _already_forced(context: RunContext, stages: Sequence[str]) -> list[str]:
    path = context.run.path / FORCED
    marker = files.read_json(path) if path.is_file() else {}
    return marker["stages"] if marker and marker["key"] == _command_key(context, stages) else []
