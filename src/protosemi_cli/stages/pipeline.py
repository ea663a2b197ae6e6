"""Runs stages in order: what is up to date is skipped, and expensive work is replaced only by force."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from typing import Any

from protosemi_cli import ranks
from protosemi_cli.artifacts import files
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.run import EXPENSIVE, STAGES, Record, RunFolder
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note
from protosemi_cli.stages.job import Job, decisions_digest
from protosemi_cli.stages.request import Request, planned, settings_for

ON_ALL_RANKS = ("warmup", "split", "train")
FORCED = ".forced.json"  # The stages that an unfinished --force has already redone.


def execute(request: Request, stages: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each stage's result, whether it ran now or before."""
    with ranks.joined(), opened(request, stages[0]) as job:
        if request.origin:
            stages = _adopt(job, RunFolder(request.origin), stages)
        forced = _already_forced(job, stages)
        job.force = job.force and "warmup" not in forced
        replans = "warmup" in stages and (job.force or (len(stages) == 1 and "epochs" in request.settings))
        job.config = planned(job.config, job.run, replans)
        _require_earlier(job, stages[0])
        for stage in stages:
            job.force = request.force and stage not in forced
            _bring_up_to_date(job, stage)
            if job.force and len(stages) > 1 and ranks.IS_LEADER:
                forced.append(stage)
                files.write_json(job.run.path / FORCED, {"key": _command_key(job, stages), "stages": forced})
        if ranks.IS_LEADER:
            (job.run.path / FORCED).unlink(missing_ok=True)
        return {stage: job.run.finished(stage).result for stage in stages}


@contextmanager
def opened(request: Request, first_stage: str) -> Iterator[Job]:
    """A job whose run folder is locked. Bad settings are refused before the folder is made."""
    run = RunFolder(request.run)
    run.check_usable()
    settings_for(request, first_stage == "warmup")
    ranks.wait_for_all()
    with run.locked() if ranks.IS_LEADER else nullcontext():
        ranks.wait_for_all()
        config = settings_for(request, first_stage == "warmup")  # Again, now that no one else can write.
        yield Job(
            run=run,
            config=config,
            device=request.device,
            force=request.force,
            decision_files=request.decisions,
        )


def save_settings(job: Job) -> None:
    if job.decision_files:
        write_table(job.run.path / layout.DECISIONS, job.decisions(job.samples))
    job.run.save_settings(job.config)


def _require_earlier(job: Job, stage: str) -> None:
    """`report` makes do with a partition. A repartition that the command's own flags outdate is redone."""
    needed = STAGES[:3] if stage == "report" else STAGES[: STAGES.index(stage)]
    for earlier in needed:
        job.run.finished(earlier)
        if changes := job.run.changes(earlier, job.config, {}):
            if stage == "train" and earlier == "repartition" and job.run.states(job.run.config())[earlier] == "done":
                if not job.force:
                    _refuse_to_replace(job, "train", changes)
                _bring_up_to_date(job, earlier)
                continue
            force = " --force" if earlier in EXPENSIVE else ""
            raise StateError(
                f"The {earlier} in {job.run.path} is stale: {', '.join(changes)}. "
                f"Run `protosemi {earlier}{force}` with these settings first, or use another --run."
            )


def _bring_up_to_date(job: Job, stage: str) -> None:
    run, record = job.run, job.run.record(stage)
    job.is_warming_up = stage == "warmup" and (record is None or job.force)
    inputs = run.upstream(stage) | _outside_inputs(job, stage)
    settings = job.config.of_stage(stage)
    key = files.digest(settings, inputs)
    changes = run.changes(stage, job.config, inputs) if record else []
    is_current = (
        record and not (changes or job.force or stage == "report") and (stage in EXPENSIVE or run.is_intact(stage))
    )
    checkpoint = run.path / stage / layout.CHECKPOINT
    resumes = not record and checkpoint.is_file() and _checkpoint_key(job, stage) == key
    if not (is_current or resumes or job.force):
        _refuse_to_replace(job, stage, changes or ["its settings or data differ"])
    if not is_current and stage in EXPENSIVE:
        _check_inputs(job, stage)
    if job.config.truth != run.settings().get("truth"):
        _ = job.truth  # A bad file must not become part of the run.

    with ranks.turn_to_write() as mine:
        if mine and not is_current and stage in EXPENSIVE:
            run.reopen(stage)
            if not resumes:
                checkpoint.unlink(missing_ok=True)
        if mine:
            save_settings(job)
    if is_current:
        note(f"{stage} is up to date.")
        return

    started = time.monotonic()
    if stage in ON_ALL_RANKS or ranks.IS_LEADER:
        outcome = import_module(f"protosemi_cli.stages.{stage}").perform(job, key)
    with ranks.turn_to_write() as mine:
        if mine:
            outputs = {name: files.file_digest(run.path / stage / name) for name in outcome.files}
            result = outcome.result | {"seconds": round(time.monotonic() - started, 2)}
            run.save_record(stage, Record(settings=settings, inputs=inputs, outputs=outputs, result=result))


def _outside_inputs(job: Job, stage: str) -> dict[str, str]:
    if stage == "warmup":
        if not (job.is_warming_up or job.decision_files):
            return job.fingerprints
        decisions = job.decisions(job.samples)
        return job.fingerprints | {"decisions": decisions_digest(decisions[decisions["id"].isin(job.samples["id"])])}
    if stage in ON_ALL_RANKS:
        _ = job.data  # Raises if it was edited, also when the stage has nothing to do.
    return {"test set": job.test_fingerprint} if stage == "eval" else {}


def _check_inputs(job: Job, stage: str) -> None:
    """Reads whatever could be bad, before earlier work is discarded."""
    _ = job.truth, job.test_set
    bench = job.bench
    if not bench.labels.teachers.any():
        raise ProtosemiError("No labelled sample is left to train on, after the hold-out and the decisions.")
    _ = bench.inputs, bench.test(shared=True)
    if stage == "train":
        _ = job.run.file("warmup", layout.CHECKPOINT), job.run.file("repartition", layout.PARTITION_TENSORS)
    elif job.config.network == "finetune":
        bench.network(pretrained=True)


def _refuse_to_replace(job: Job, stage: str, changes: list[str]) -> None:
    if (job.run.path / stage / layout.CHECKPOINT).is_file() or (stage in EXPENSIVE and job.run.record(stage)):
        kind = "a finished" if job.run.record(stage) else "an unfinished"
        raise StateError(
            f"{job.run.path} holds {kind} {stage}, but {', '.join(changes)}. "
            "Give --force to replace it, or use another --run."
        )


def _checkpoint_key(job: Job, stage: str) -> str | None:
    try:
        return files.read_header(job.run.path / stage / layout.CHECKPOINT).get("key")
    except ProtosemiError:
        if job.force:
            return None
        raise


def _command_key(job: Job, stages: Sequence[str]) -> str:
    return files.digest(replace(job.config, planned_epochs=None).as_dict(), stages, job.fingerprints)


def _already_forced(job: Job, stages: Sequence[str]) -> list[str]:
    path = job.run.path / FORCED
    marker = files.read_json(path) if job.force and path.is_file() else {}
    return marker["stages"] if marker and marker["key"] == _command_key(job, stages) else []


def _adopt(job: Job, origin: RunFolder, stages: Sequence[str]) -> Sequence[str]:
    """Copies the earlier stages of `origin`, and returns the stages that are left to run."""
    if origin.path.resolve() == job.run.path.resolve():
        raise ProtosemiError("--from and --run name the same folder.")
    if stages[0] == "warmup":
        stages = stages[1:]
    earlier = STAGES[: STAGES.index(stages[0])]
    states = origin.states(job.config)
    if changes := origin.changes("warmup", job.config, {}):
        raise StateError(f"The warm-up in {origin.path} cannot be shared: {', '.join(changes)}.")
    shared = [stage for stage in earlier if states[stage] == "done"]
    new = [stage for stage in shared if (own := job.run.record(stage)) is None or own.id != origin.finished(stage).id]
    if not job.force:
        for stage in STAGES[STAGES.index(new[0]) :] if new else ():
            _refuse_to_replace(job, stage, [f"--from brings another {new[0]}"])
    with ranks.turn_to_write() as mine:
        if mine:
            for stage in new:
                job.run.adopt(stage, origin)
            if (origin.path / layout.DECISIONS).is_file() and not (job.run.path / layout.DECISIONS).exists():
                files.write_bytes(job.run.path / layout.DECISIONS, (origin.path / layout.DECISIONS).read_bytes())
    # The cheap stages in between are made here if the origin lacks them under these settings.
    return [
        *(stage for stage in earlier if stage not in shared and stage in ("split", "repartition")),
        *stages,
    ]
