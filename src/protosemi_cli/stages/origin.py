"""`--from`: one run's earlier stages, copied so that each run stays whole on its own."""

from collections.abc import Sequence

from protosemi_cli import ranks
from protosemi_cli.artifacts.files import write_bytes
from protosemi_cli.artifacts.run import DECISIONS, STAGES, RunFolder
from protosemi_cli.errors import ProtosemiError, StateError
from protosemi_cli.stages.context import RunContext

BETWEEN = ("split", "repartition")  # Cheap, so they are made here if the origin lacks them under these settings.


def adopt(context: RunContext, origin: RunFolder, stages: Sequence[str], force: bool) -> Sequence[str]:
    """Returns the stages that are left to run."""
    run = context.run
    if origin.path.resolve() == run.path.resolve():
        raise ProtosemiError("--from and --run name the same folder.")
    if changes := origin.changes("warmup", context.config, {}):
        raise StateError(f"The warm-up in {origin.path} cannot be shared: {', '.join(changes)}.")
    if stages[0] == "warmup":
        stages = STAGES[STAGES.index("repartition") :]
    earlier, states = STAGES[: STAGES.index(stages[0])], origin.states(context.config)
    shared = [stage for stage in earlier if states[stage] == "done"]
    new = [stage for stage in shared if (own := run.record(stage)) is None or own.id != origin.finished(stage).id]
    if new and not force:
        for stage in STAGES[STAGES.index(new[0]) :]:
            if stage != "warmup" or run.settings():  # Without settings, it is a copy that was cut off.
                run.refuse_to_replace(stage, [f"--from brings another {new[0]}"])
    with ranks.turn_to_write() as mine:
        if mine:
            for stage in new:
                run.adopt(stage, origin)
            if (origin.path / DECISIONS).is_file() and not (run.path / DECISIONS).exists():
                write_bytes(run.path / DECISIONS, (origin.path / DECISIONS).read_bytes())
    return [*(stage for stage in earlier if stage in BETWEEN and stage not in shared), *stages]
