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
from protosemi_cli.config import in_effect
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.progress import note
from protosemi_cli.stages.job import Job, decisions_digest
from protosemi_cli.stages.request import Request, planned, settings_for
from protosemi_cli.stages.sharing import adopt

ON_ALL_RANKS = ("warmup", "split", "train")
FORCED = ".forced.json"  # The stages that an unfinished --force has already redone.


def execute(request: Request, stages: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each stage's result, whether it ran now or before."""
    with ranks.joined(), _opened(request, stages[0]) as job:
        if request.origin:
            stages = adopt(job, RunFolder(request.origin), stages)
        forced = _already_forced(job, stages)
        job.force = job.force and "warmup" not in forced
        replans = "warmup" in stages and (job.force or (len(stages) == 1 and "epochs" in request.settings))
        job.config = planned(job.config, job.run, replans)
        if not request.force:
            _protect_stale_work(job, stages)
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
def _opened(request: Request, first_stage: str) -> Iterator[Job]:
    """A job whose run folder is locked. Bad settings are refused before the folder is made."""
    run = RunFolder(request.run)
    run.check_usable()
    settings_for(request, first_stage == "warmup")
    ranks.wait_for_all()
    with run.locked() if ranks.IS_LEADER else nullcontext():
        ranks.wait_for_all()
        config = settings_for(request, first_stage == "warmup")  # Again, now that no one else can write.
        yield Job(run=run, config=config, device=request.device, force=request.force, decision_files=request.decisions)


def _save_settings(job: Job) -> None:
    if job.decision_files:
        write_table(job.run.path / layout.DECISIONS, job.decisions(job.samples))
    job.run.save_settings(job.config)


def _protect_stale_work(job: Job, stages: Sequence[str]) -> None:
    """Refuses at the start, so that a command that cannot finish changes nothing."""
    changes = []
    for stage, state in job.run.states(job.config).items():
        if state == "stale":
            changes += job.run.changes(stage, job.config, {})
            if stage in stages:
                job.run.refuse_to_replace(stage, changes)


def _require_earlier(job: Job, stage: str) -> None:
    """`report` makes do with a partition. A repartition that the command's own flags outdate is redone."""
    needed = STAGES[:3] if stage == "report" else STAGES[: STAGES.index(stage)]
    for earlier in needed:
        job.run.finished(earlier)
        if changes := job.run.changes(earlier, job.config, {}):
            if stage == "train" and earlier == "repartition" and job.run.states(job.run.config())[earlier] == "done":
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
    key = files.digest(in_effect(settings), inputs)
    changes = run.changes(stage, job.config, inputs) if record else []
    is_current = (
        record and not (changes or job.force or stage == "report") and (stage in EXPENSIVE or run.is_intact(stage))
    )
    checkpoint = run.path / stage / layout.CHECKPOINT
    resumes = not record and checkpoint.is_file() and _checkpoint_key(job, stage) == key
    if not (is_current or resumes or job.force):
        run.refuse_to_replace(stage, changes or ["its settings or data differ"])
    if not is_current and stage in EXPENSIVE:
        _check_inputs(job, stage)
    if job.config.truth != run.settings().get("truth"):
        _ = job.truth  # A bad file must not become part of the run.

    with ranks.turn_to_write() as mine:
        if mine and not is_current and stage in EXPENSIVE:
            run.reopen(stage)
            if not resumes:
                checkpoint.unlink(missing_ok=True)
        if mine and (is_current or stage in EXPENSIVE):  # A cheap stage that fails leaves the settings as they were.
            _save_settings(job)
    if is_current:
        note(f"{stage} is up to date.")
        return

    started = time.monotonic()
    if stage in ON_ALL_RANKS or ranks.IS_LEADER:
        outcome = import_module(f"protosemi_cli.stages.{stage}").perform(job, key)
    with ranks.turn_to_write() as mine:
        if mine:
            _save_settings(job)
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


def _checkpoint_key(job: Job, stage: str) -> str | None:
    try:
        return files.read_header(job.run.path / stage / layout.CHECKPOINT).get("key")
    except ProtosemiError:
        if job.force:
            return None
        raise


def _command_key(job: Job, stages: Sequence[str]) -> str:
    return files.digest(in_effect(replace(job.config, planned_epochs=None).as_dict()), stages, job.fingerprints)


def _already_forced(job: Job, stages: Sequence[str]) -> list[str]:
    path = job.run.path / FORCED
    marker = files.read_json(path) if job.force and path.is_file() else {}
    return marker["stages"] if marker and marker["key"] == _command_key(job, stages) else []
