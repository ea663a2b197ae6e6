"""A job's data and networks as tensors on its device."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.method.labels import Labels, Votes
from protosemi_cli.models.base import Network
from protosemi_cli.models.build import Blueprint, build
from protosemi_cli.training import encoding, runtime, schedule
from protosemi_cli.training.selection import Selector
from protosemi_cli.training.trainer import Trainer

if TYPE_CHECKING:
    from protosemi_cli.stages.job import Job

SAMPLES_WORTH_COMPILING = 2_500_000


class Workbench:
    def __init__(self, job: "Job") -> None:
        self.job = job
        self.runtime = runtime.choose(job.device, job.config.precision)
        # A head is so cheap that its answers can be exact.
        self.answering = replace(self.runtime, bf16=False) if job.config.network == "head" else self.runtime

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.runtime.device)

    @cached_property
    def blueprint(self) -> Blueprint:
        if not self.job.is_warming_up:
            return Blueprint.from_dict(self.job.run.finished("warmup").result)
        return Blueprint(classes=self.job.classes, size=self.inputs.shape[1], encoder=self.encoder)

    @cached_property
    def encoder(self) -> encoding.Encoder | None:
        job = self.job
        return encoding.choose_encoder(job.config, job.data) if job.is_warming_up else self.blueprint.encoder

    @cached_property
    def inputs(self) -> Tensor:
        return self.runtime.hold(encoding.encode(self.job.data, self.job.config, self.encoder, self.runtime, True))

    def other_inputs(self, data: Dataset, what: str, shared: bool) -> Tensor:
        """Data that the run did not train on, in the form of that on which it did."""
        trained_on_embeddings = self.job.config.network == "head" and not self.encoder
        if data.is_embedded != trained_on_embeddings:
            kinds = ("images", "embeddings")
            raise ProtosemiError(
                f"{what} holds {kinds[data.is_embedded]}, but the run needs {kinds[not data.is_embedded]}."
            )
        array = encoding.encode(data, self.job.config, self.encoder, self.runtime, shared)
        if array.shape[1] != self.blueprint.size:
            raise ProtosemiError(
                f"{what} has {array.shape[1]} dimensions, and the training data {self.blueprint.size}."
            )
        return self.runtime.hold(array)

    def test(self, shared: bool) -> tuple[Tensor, Tensor] | None:
        """The test inputs, and their classes with -1 for a blank."""
        if (test := self.job.test_set) is None:
            return None
        classes = names.encode(names.respell(test.given(), self.job.classes), self.job.classes)
        return self.other_inputs(test, "The test set", shared), self.tensor(classes)

    @cached_property
    def labels(self) -> Labels:
        samples = self.job.samples
        fixed = (samples["decided_label"] != "").to_numpy()
        return replace(
            self.labels_of(self.job.data, samples["decided_label"].where(fixed, samples["given_label"]).to_numpy()),
            fixed=self.tensor(fixed),
            active=self.tensor((samples["role"] == "train").to_numpy()),
        )

    def labels_of(self, data: Dataset, given: np.ndarray) -> Labels:
        classes = self.job.classes
        voted = names.encode(names.respell(data.votes["label"].to_numpy(), classes), classes)
        columns = data.votes["row"].to_numpy(), voted, data.votes["voter"].to_numpy()
        everyone = self.tensor(np.ones(len(data), dtype=bool))
        return Labels(
            given=self.tensor(names.encode(given, classes)),
            votes=Votes(*(self.tensor(column[voted >= 0].astype(np.int64)) for column in columns)),
            fixed=~everyone,
            active=everyone,
            class_count=len(classes),
        )

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.job.config, self.runtime, self.inputs, self.labels)

    def trainer(self, model: Network, epochs: int) -> Trainer:
        """For a stage of this many epochs."""
        config, rows = self.job.config, int(self.labels.active.sum())
        samples = epochs * schedule.epoch_steps(config, rows) * config.batch_size
        suited = replace(
            self.runtime,
            compiles=self.runtime.compiles and config.network != "head" and samples >= SAMPLES_WORTH_COMPILING,
            replays=self.runtime.replays and config.network != "finetune",  # Not every timm model can be recorded.
        )
        return Trainer(config, suited, model, self.inputs, rows)

    def network(self, pretrained: bool = False) -> Network:
        model = build(self.job.config, self.blueprint, pretrained)
        self.runtime.place(model)
        return model

    def trained_network(self, stage: str) -> Network:
        """The weights that a finished stage predicts with: the averaged ones, if it averages."""
        model = self.network()
        part = "average" if self.job.config.averaging else "model"
        live = {f"{part}.{name}": tensor for name, tensor in model.state_dict().items()}
        load_into(live, read_tensors(self.job.run.file(stage, layout.CHECKPOINT)))
        return model.eval()


def load_into(live: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    for name, tensor in live.items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ProtosemiError(f"The checkpoint does not fit this run's network: it lacks {name} in that shape.")
        tensor.copy_(stored[name])
