"""What is done, what is stale, and the command that comes next."""

import shlex
from collections.abc import Mapping
from typing import Any

from protosemi_cli.artifacts.run import EXPENSIVE, STAGES, RunFolder, State
from protosemi_cli.config import resolve
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.stages import reviewing
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.request import Request


def status(request: Request) -> dict[str, Any]:
    """Takes no lock, so it can watch a run that is in progress."""
    run = RunFolder(request.run)
    states: dict[str, State] = dict.fromkeys(STAGES, "missing")
    if not run.settings():
        return {
            "stages": states,
            "reasons": {},
            "next": f"protosemi run --data PATH --run {shlex.quote(str(run.path))}",
        }
    context = RunContext(run=run, config=resolve(run.settings(), request.settings))
    outside: dict[str, Mapping[str, Any]] = {"report": {"decisions": reviewing.log_version(run)}}
    reasons, unlearnt = {}, 0
    try:
        outside["warmup"] = context.source.training.fingerprints if run.record("warmup") else {}
        outside["eval"] = {"test set": context.test_fingerprint} if run.record("eval") else {}
        unlearnt = reviewing.unlearnt(context) if run.record("warmup") else 0
    except (ProtosemiError, OSError) as error:
        reasons["warmup"] = f"the data cannot be checked: {error}"
    states = run.states(context.config, outside)
    for stage, state in states.items():
        if state == "stale":
            reasons[stage] = (
                ", ".join(run.changes(stage, context.config, outside.get(stage, {}))) or "an earlier stage is stale"
            )
    if states["report"] == "done" and (edited := reviewing.edited_tables(run)):
        states["report"], reasons["report"] = "stale", f"{edited[0].name} was edited"
    retraining = f"protosemi run --force --run {shlex.quote(str(run.path))}" if unlearnt else None
    if unlearnt:
        reasons.setdefault(
            "train", f"the model has not learnt {unlearnt:,} decisions; `protosemi run --force` retrains it"
        )
    return {
        "stages": states,
        "reasons": reasons,
        "unlearnt_decisions": unlearnt,
        "next": next_command(run, states) or retraining,
    }


def next_command(run: RunFolder, states: Mapping[str, State]) -> str | None:
    for stage, state in states.items():
        if state != "done":
            force = " --force" if state == "stale" and stage in EXPENSIVE else ""
            return f"protosemi {stage}{force} --run {shlex.quote(str(run.path))}"
    return None
