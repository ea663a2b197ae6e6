"""What is done, what is stale, and the command that comes next."""

import shlex
from collections.abc import Mapping
from typing import Any

from protosemi_cli.artifacts.run import EXPENSIVE, STAGES, RunFolder, State
from protosemi_cli.config import resolve
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.stages.job import Job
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
    job = Job(run=run, config=resolve(run.settings(), request.settings))
    outside: dict[str, Mapping[str, str]] = {}
    reasons = {}
    try:
        outside["warmup"] = job.fingerprints if run.record("warmup") else {}
        outside["eval"] = {"test set": job.test_fingerprint} if run.record("eval") else {}
    except (ProtosemiError, OSError) as error:
        reasons["warmup"] = f"the data cannot be checked: {error}"
    states = run.states(job.config, outside)
    for stage, state in states.items():
        if state == "stale":
            reasons[stage] = (
                ", ".join(run.changes(stage, job.config, outside.get(stage, {}))) or "an earlier stage is stale"
            )
    return {"stages": states, "reasons": reasons, "next": next_command(run, states)}


def next_command(run: RunFolder, states: Mapping[str, State]) -> str | None:
    for stage, state in states.items():
        if state != "done":
            force = " --force" if state == "stale" and stage in EXPENSIVE else ""
            return f"protosemi {stage}{force} --run {shlex.quote(str(run.path))}"
    return None
