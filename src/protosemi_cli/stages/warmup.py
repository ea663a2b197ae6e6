"""Stage 1: cross-entropy on the labels as given (Eq. 1)."""

from dataclasses import asdict

import torch

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.progress import note
from protosemi_cli.seeds import seed_for
from protosemi_cli.stages.epochs import Epochs
from protosemi_cli.stages.job import Job, Outcome
from protosemi_cli.training.lesson import cross_entropy

SAMPLE_VALUES = 10_000_000


def perform(job: Job, key: str) -> Outcome:
    config, bench, samples = job.config, job.bench, job.samples
    result = {"samples": len(samples), "unlabelled": int((samples["given_label"] == "").sum())}
    note(
        f"{len(samples):,} samples in {len(job.classes):,} classes, recipe {config.recipe}, on {bench.runtime.device}."
    )
    if config.noise:
        labelled = samples[samples["given_label"] != ""]
        result["injected_noise"] = rate = (labelled["given_label"] != labelled["true_label"]).mean()
        note(f"Injected {config.noise} label noise: {rate:.2%} of the labels are now wrong.")

    inputs = bench.inputs  # Before the seed is set: loading a backbone draws from it too.
    torch.manual_seed(seed_for(config.seed, 0, "initialise"))
    model = bench.network(pretrained=True)
    model.adapt(bench.runtime.fetch(inputs, slice(None, None, 1 + inputs.numel() // SAMPLE_VALUES)).float())
    epochs, lesson = Epochs(job, "warmup", key, model, config.warmup_epochs), cross_entropy(bench.labels)
    epochs.load("warmup")
    epochs.run(lambda _: (lesson, {}))
    if ranks.IS_LEADER:
        write_table(job.run.path / "warmup" / layout.SAMPLES, samples)
    outputs = [layout.CHECKPOINT, layout.METRICS, layout.SAMPLES]
    return Outcome(outputs, result | epochs.summary() | asdict(bench.blueprint))
