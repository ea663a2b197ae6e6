"""The epochs of `warmup` and `train`: measured, checkpointed, and resumed after a kill."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.artifacts import files
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.data import names
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.paper.partition import Partition, packed
from protosemi_cli.progress import duration, note, track
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.stored import load_into
from protosemi_cli.tensors.probs import BLANK
from protosemi_cli.training import inference, schedule
from protosemi_cli.training.learner import Learner
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.inputs import InputMaker

STEPS_BEFORE_FORECAST = 4
GPU_SECONDS_BETWEEN_SAVES = 30  # There, an epoch can take less time than its checkpoint.
LONG_SECONDS = 2 * 3600
MIXMATCH_COST = 3  # Of a warm-up epoch: two views, the guess and the split.

Labelled = tuple[Tensor, Tensor]  # Inputs, and their classes with BLANK for a blank.


def monitored_test_set(context: RunContext, maker: InputMaker) -> Labelled | None:
    """Its accuracy is logged after each epoch, and nothing is chosen by it."""
    if context.config.tensorboard and not find_spec("tensorboard"):
        raise ProtosemiError("--tensorboard needs the `tensorboard` extra: pip install tensorboard")
    classes = maker.spec.classes

    def make() -> Labelled | None:
        if not (test := context.test_set(classes)):
            return None
        given = encoding.codes(names.respell(test.given(), classes, context.config), classes)
        return maker.inputs(test, "The test set", shared=True), given

    return context.once("test inputs", None, make)


def checkpoint_to_resume(context: RunContext, stage: str) -> Path | None:
    """The stage's own if there is one. Otherwise `train` goes on from the end of warm-up."""
    own = context.run.path / stage / layout.CHECKPOINT
    return own if own.is_file() else context.run.file("warmup", layout.CHECKPOINT) if stage == "train" else None


def history_in(checkpoint: Path | None) -> list[dict[str, Any]]:
    return files.read_header(checkpoint)["history"] if checkpoint else []


class EpochRunner:
    def __init__(
        self, context: RunContext, stage: str, key: str, learner: Learner, test: Labelled | None, is_val: Tensor
    ) -> None:
        """`key` stands for the settings and inputs that a checkpoint must share to be resumed."""
        self.context, self.stage, self.key, self.learner, self.test = context, stage, key, learner, test
        self.path = context.run.path / stage / layout.CHECKPOINT
        inputs, rows = learner.data.inputs, is_val.nonzero()[:, 0]
        self.validation = inputs[rows.to(inputs.device)], learner.data.given.given[rows]

        checkpoint = checkpoint_to_resume(context, stage)
        self.history = history_in(checkpoint)
        self.carried: dict[str, Tensor] = {}  # The current partition, which each checkpoint of `train` holds.
        if checkpoint:
            stored = files.read_tensors(checkpoint)
            load_into(learner.trainer.state(), stored)
            self.carried = {name: tensor for name, tensor in stored.items() if "." not in name}
        if checkpoint == self.path:
            note(f"Resuming {stage} after epoch {len(self.history)}.")
        self.saved_at = time.monotonic()

    def run(self, epochs: Iterator[Partition | None], end: int) -> None:
        """`epochs` trains one epoch for each item that is drawn from it."""
        config, steps, start = self.context.config, self.learner.trainer.steps, len(self.history)
        with track(self.stage, end * steps, "steps", start * steps) as advance:
            started = first_step_at = time.monotonic()

            def after_step(step: int) -> None:
                nonlocal first_step_at
                advance(1)
                first_step_at = time.monotonic() if step == 1 else first_step_at
                if (len(self.history), step) == (start, STEPS_BEFORE_FORECAST):
                    self._warn_if_long((time.monotonic() - first_step_at) / (step - 1))

            self.learner.after_step = after_step
            for epoch, partition in enumerate(epochs, start):
                figures = {"epoch": epoch + 1, "rate": schedule.rate(config, epoch), "loss": self.learner.loss}
                if partition and config.ablation != "cross-entropy":
                    self.carried = packed(partition)
                    figures["confident"] = int(partition.confident.sum())
                    figures["corrected"] = int((partition.label != self.learner.labels.given).sum())
                self.history.append(figures | self._accuracies())
                if epoch + 1 == end or self._is_time_to_save():
                    self._save()
                note(_epoch_line(self.history[-1], end, time.monotonic() - started))
                started = time.monotonic()
        if start >= end:  # Nothing was left to train, but the stage's files must still be whole.
            self._save()

    def summary(self) -> dict[str, Any]:
        last = self.history[-1]
        return {"epochs": last["epoch"], **{key: last.get(key) for key in ("loss", "test_accuracy", "val_accuracy")}}

    def _save(self) -> None:
        with ranks.turn_to_write() as mine:
            if mine:
                state = self.learner.trainer.state() | self.carried
                files.write_tensors(self.path, state, key=self.key, history=self.history)
                write_table(self.path.with_name(layout.METRICS), pd.DataFrame(self.history))
                if self.context.config.tensorboard:
                    _write_curves(self.context.run.path / "tensorboard", self.history)
        self.saved_at = time.monotonic()

    def _is_time_to_save(self) -> bool:
        is_on_gpu = self.learner.trainer.runtime.device.type == "cuda"
        is_due = not is_on_gpu or time.monotonic() - self.saved_at > GPU_SECONDS_BETWEEN_SAVES
        return bool(ranks.from_leader(torch.tensor(int(is_due))))

    def _accuracies(self) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        config, network = self.context.config, self.learner.network
        # Mirroring doubles the cost, so it waits for the last epoch.
        views = inference.test_views(config.test_flip and len(self.history) + 1 == config.epochs)
        runtime = inference.exact(self.learner.trainer.runtime, network)
        for name, part in (("val_accuracy", self.validation), ("test_accuracy", self.test)):
            if part and len(part[0]):
                predicted = inference.predict(network, part[0], runtime, views).best()
                figures[name] = int((predicted == part[1]).sum()) / int((part[1] != BLANK).sum())
        return figures | ({"test_set": self.context.test_fingerprint} if self.test else {})

    def _warn_if_long(self, step_seconds: float) -> None:
        config, done, trainer = self.context.config, len(self.history), self.learner.trainer
        later_cost = MIXMATCH_COST if self.stage == "warmup" and config.views > 1 else 1
        epochs = max(0, config.warmup_epochs - done) + (config.epochs - max(done, config.warmup_epochs)) * later_cost
        seconds = epochs * trainer.steps * step_seconds
        if seconds > LONG_SECONDS and trainer.runtime.device.type == "cpu":
            note(
                f"On this CPU, all {config.epochs} epochs will take about {duration(seconds)}. "
                "--recipe quick is sized for a CPU."
            )


def _write_curves(folder: Path, history: list[dict[str, Any]]) -> None:
    """All epochs anew, so that a resumed or repeated run leaves one curve."""
    from torch.utils.tensorboard import SummaryWriter

    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    with SummaryWriter(str(folder)) as writer:
        for row in history:
            for name in row.keys() - {"epoch", "test_set"}:
                writer.add_scalar(name, row[name], row["epoch"])


def _epoch_line(row: dict[str, Any], end: int, seconds: float) -> str:
    parts = [f"loss {row['loss']:.3f}"]
    parts += [f"{row['confident']:,} confident"] if "confident" in row else []
    parts += [f"{name} {row[f'{name}_accuracy']:.2%}" for name in ("val", "test") if f"{name}_accuracy" in row]
    return f"Epoch {row['epoch']}/{end}: {', '.join(parts)} ({seconds:.1f} s)"
