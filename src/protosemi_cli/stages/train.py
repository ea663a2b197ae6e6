"""Stage 4: semi-supervised training (Eq. 6–8), and the final label model."""

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors, write_tensors
from protosemi_cli.paper import algorithm
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.paper.partition import unpacked
from protosemi_cli.stages import epochs
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.stored import write_label_model
from protosemi_cli.training.learner import Learner
from protosemi_cli.workflow import encoding, estimate
from protosemi_cli.workflow.analysis import geometry_of


def check(context: RunContext) -> None:
    stored = open_stored(context)
    stored.training_set()
    epochs.monitored_test_set(context, stored.maker)
    for stage, name in (
        ("warmup", layout.CHECKPOINT),
        ("split", layout.SCORES),
        ("repartition", layout.PARTITION_TENSORS),
    ):
        context.run.file(stage, name)


def perform(context: RunContext, key: str) -> Outcome:
    run, config, stored, end = context.run, context.config, open_stored(context), algorithm.last_epoch(context.config)
    data, maker, is_val = stored.training_set(), stored.maker, encoding.mask(stored.samples["role"] == "val")
    done = len(epochs.history_in(epochs.checkpoint_to_resume(context, "train")))
    fitted = stored.label_model("split")[0] if data.graph else None
    learner = Learner(config, maker.runtime, stored.network(), data, end - done, fitted)
    learner.set_aside(data.labels.is_active & ~read_tensors(run.file("split", layout.SCORES))["active"])
    test = epochs.monitored_test_set(context, maker)
    runner = epochs.EpochRunner(context, "train", key, learner, test, is_val)
    runner.carried = runner.carried or read_tensors(run.file("repartition", layout.PARTITION_TENSORS))
    runner.run(algorithm.train(learner, config, unpacked(runner.carried), done), end)

    split = Split(learner, end, unpacked(runner.carried))
    model = learner.label_model(split)
    geometry = geometry_of(split, model, config.alpha, config.beta)
    result = runner.summary() | {"alpha": geometry.alpha, "beta": geometry.beta}
    result["estimate"] = {} if test else estimate.accuracy(learner, maker.spec, model, is_val, fitted)
    written = []
    if ranks.IS_LEADER:
        write_tensors(run.path / "train" / layout.SCORES, split.nearest.as_scores() | {"prototypes": split.prototypes})
        written = write_label_model(
            run.path / "train", model, geometry, list(context.data.voters), with_graph=not data.graph
        )
    context.forget("inputs")
    return Outcome([layout.CHECKPOINT, layout.METRICS, layout.SCORES, *written], result)
