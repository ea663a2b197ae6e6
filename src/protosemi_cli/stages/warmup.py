"""Stage 1: check the data, and train by cross-entropy on the labels as given (Eq. 1)."""

from dataclasses import asdict

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.errors import listing
from protosemi_cli.models.spec import build
from protosemi_cli.paper import algorithm
from protosemi_cli.progress import note
from protosemi_cli.stages import epochs, reviewing, stored
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.reviewing import Review
from protosemi_cli.training.learner import Learner, new_network
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.inputs import InputMaker
from protosemi_cli.workflow.preparation import Prepared, prepare


def check(context: RunContext) -> None:
    prepared = prepared_for(context)
    epochs.monitored_test_set(context, _maker(context, prepared))
    if context.config.network == "finetune":
        build(context.config, prepared.spec, pretrained=True)


def perform(context: RunContext, key: str) -> Outcome:
    config, prepared = context.config, prepared_for(context)
    samples, data, maker = prepared.samples, prepared.training_set, _maker(context, prepared)
    result = {"samples": len(samples), "unlabelled": int((samples["given_label"] == "").sum())}
    if config.noise:
        labelled = samples[samples["given_label"] != ""]
        result["injected_noise"] = rate = (labelled["given_label"] != labelled["true_label"]).mean()
        note(f"Injected {config.noise} label noise: {rate:.2%} of the labels are now wrong.")

    done = len(epochs.history_in(epochs.checkpoint_to_resume(context, "warmup")))
    network = new_network(config, prepared.spec, data.inputs, maker.runtime)
    learner = Learner(config, maker.runtime, network, data, config.warmup_epochs - done)
    test = epochs.monitored_test_set(context, maker)
    runner = epochs.EpochRunner(context, "warmup", key, learner, test, encoding.mask(samples["role"] == "val"))
    runner.run(algorithm.warm_up(learner, config, done), config.warmup_epochs)
    written = stored.write_prepared(context.run.path / "warmup", prepared) if ranks.IS_LEADER else []
    context.once("inputs", context.source.training.fingerprints["data"], lambda: data.inputs)
    for name in ("prepared", "review of the data"):
        context.forget(name)
    return Outcome([layout.CHECKPOINT, layout.METRICS, *written], result | runner.summary() | asdict(prepared.spec))


def _maker(context: RunContext, prepared: Prepared) -> InputMaker:
    return InputMaker(config=context.config, spec=prepared.spec, runtime=stored.runtime_of(context))


def prepared_for(context: RunContext) -> Prepared:
    def make() -> Prepared:
        config, data, runtime, review = (
            context.config,
            context.source.training,
            stored.runtime_of(context),
            Review.of_data(context),
        )
        classes, identities = data.classes(), review.samples.table.iloc[: len(data)].drop(columns="split")
        note(
            f"{len(data):,} samples in {len(classes):,} classes ({listing(sorted(classes))}), recipe {config.recipe}, "
            f"on {runtime.device}."
        )
        context.source.describe_splits()
        context.truth(identities, classes)  # A bad file must not become part of the run.
        test, standing = context.test_set(classes), review.standing()
        reviewing.note_lapsed(standing)
        return prepare(
            data, InputMaker.for_new_model(data, config, runtime), identities, standing, needs_estimate=not test
        )

    return context.once("prepared", None, make)
