"""The epochs of `warmup` and `train`: measured, checkpointed, and resumed after a kill."""

import math
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.artifacts import files
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.method.beliefs import BLANK
from protosemi_cli.models.base import Network
from protosemi_cli.progress import duration, note, track
from protosemi_cli.stages.job import Job
from protosemi_cli.stages.workbench import load_into
from protosemi_cli.training import inference, schedule
from protosemi_cli.training.lesson import Lesson

STEPS_BEFORE_FORECAST = 4
GPU_SECONDS_BETWEEN_SAVES = 30  # There, an epoch can take less time than its checkpoint.
LONG_SECONDS = 2 * 3600
MIXMATCH_COST = 3  # Of a warm-up epoch: two views, the guess and the split.


class Epochs:
    def __init__(self, job: Job, stage: str, key: str, model: Network, end: int) -> None:
        """`key` stands for the settings and inputs that a checkpoint must share to be resumed."""
        bench = job.bench
        self.job, self.stage, self.key, self.end = job, stage, key, end
        self.path = job.run.path / stage / layout.CHECKPOINT
        self.trainer = bench.trainer(model, end - (job.config.warmup_epochs if stage == "train" else 0))
        self.history: list[dict[str, Any]] = []
        self.saved_at, self.saved_epoch = time.monotonic(), 0
        self.carried: dict[str, Tensor] = {}  # What the stage adds to each checkpoint.
        self.test = bench.test(shared=True)
        held_out = bench.tensor((job.samples["role"] == "val").to_numpy()).nonzero()[:, 0]
        self.held_out = bench.inputs[held_out.to(bench.inputs.device)], bench.labels.given[held_out]

    def load(self, stage: str) -> None:
        """Goes on from this stage's own checkpoint if there is one, and else from the end of `stage`."""
        if self.path.is_file():
            path = self.path
        elif stage != self.stage:
            path = self.job.run.file(stage, layout.CHECKPOINT)
        else:
            return
        stored = files.read_tensors(path)
        load_into(self.trainer.state(), stored)
        self.history = files.read_header(path)["history"]
        self.saved_epoch = len(self.history)
        device = self.trainer.runtime.device
        self.carried = {name: tensor.to(device) for name, tensor in stored.items() if "." not in name}
        if path == self.path:
            note(f"Resuming {self.stage} after epoch {len(self.history)}.")

    def run(self, prepare: Callable[[int], tuple[Lesson, dict[str, int]]]) -> None:
        """`prepare` gives an epoch's lesson, and figures to log with it."""
        start, end, steps = len(self.history), self.end, self.trainer.steps
        with track(self.stage, end * steps, "steps", start * steps) as advance:
            for epoch in range(start, end):
                started = time.monotonic()
                lesson, figures = prepare(epoch)
                total, stepping = torch.zeros((), device=self.trainer.runtime.device), time.monotonic()
                for step, step_loss in enumerate(self.trainer.losses(epoch, lesson), start=1):
                    total += step_loss
                    advance(1)
                    if (epoch, step) == (start, STEPS_BEFORE_FORECAST):
                        self._warn_if_long((time.monotonic() - stepping) / step)
                loss = float(ranks.add_up(total)) / (steps * ranks.COUNT)  # The one value that is read back.
                self._require_finite(loss, epoch)
                rate = schedule.rate(self.job.config, epoch)
                self.history.append({"epoch": epoch + 1, "rate": rate, "loss": loss, **figures, **self._accuracies()})
                if epoch + 1 == end or self._is_time_to_save():
                    self.save()
                note(_epoch_line(self.history[-1], end, time.monotonic() - started))
        if start >= end:  # Nothing was left to train, but the stage's files must still be whole.
            self.save()

    def save(self) -> None:
        with ranks.turn_to_write() as mine:
            if mine:
                files.write_tensors(self.path, self.trainer.state() | self.carried, key=self.key, history=self.history)
                write_table(self.path.with_name(layout.METRICS), pd.DataFrame(self.history))
        self.saved_at, self.saved_epoch = time.monotonic(), len(self.history)

    def summary(self) -> dict[str, Any]:
        last = self.history[-1]
        return {"epochs": last["epoch"], **{key: last.get(key) for key in ("loss", "test_accuracy", "val_accuracy")}}

    def _is_time_to_save(self) -> bool:
        device = self.trainer.runtime.device
        is_due = device.type != "cuda" or time.monotonic() - self.saved_at > GPU_SECONDS_BETWEEN_SAVES
        return bool(ranks.from_leader(torch.tensor(int(is_due), device=device)))

    def _require_finite(self, loss: float, epoch: int) -> None:
        weights = [tensor.isfinite().all() for tensor in self.trainer.model.state_dict().values()]
        if not (math.isfinite(loss) and torch.stack(weights).all()):
            kept = f"The checkpoint of epoch {self.saved_epoch} is kept. " if self.saved_epoch else ""
            raise ProtosemiError(
                f"The loss or the weights became NaN in epoch {epoch + 1}. {kept}Try a lower --set rate=R."
            )

    def _accuracies(self) -> dict[str, Any]:
        """Logged only: nothing is chosen by them."""
        figures: dict[str, Any] = {}
        config = self.job.config  # Mirroring doubles the cost, so it waits for the last epoch.
        views = inference.test_views(config.test_flip and len(self.history) + 1 == config.epochs)
        for name, part in (("val_accuracy", self.held_out), ("test_accuracy", self.test)):
            if part and len(part[0]):
                predicted = inference.predict(self.trainer.teacher, part[0], self.job.bench.answering, views).best()
                figures[name] = int((predicted == part[1]).sum()) / int((part[1] != BLANK).sum())
        return figures | ({"test_set": self.job.test_fingerprint} if self.test else {})

    def _warn_if_long(self, step_seconds: float) -> None:
        config, done = self.job.config, len(self.history)
        later_cost = MIXMATCH_COST if self.stage == "warmup" and config.views > 1 else 1
        epochs = max(0, config.warmup_epochs - done) + (config.epochs - max(done, config.warmup_epochs)) * later_cost
        seconds = epochs * self.trainer.steps * step_seconds
        if seconds > LONG_SECONDS and self.trainer.runtime.device.type == "cpu":
            note(
                f"On this CPU, all {config.epochs} epochs will take about {duration(seconds)}. "
                "--recipe quick is sized for a CPU."
            )


def _epoch_line(row: dict[str, Any], end: int, seconds: float) -> str:
    parts = [f"loss {row['loss']:.3f}"]
    parts += [f"{row['confident']:,} confident"] if "confident" in row else []
    parts += [f"{name} {row[f'{name}_accuracy']:.2%}" for name in ("val", "test") if f"{name}_accuracy" in row]
    return f"Epoch {row['epoch']}/{end}: {', '.join(parts)} ({seconds:.1f} s)"
