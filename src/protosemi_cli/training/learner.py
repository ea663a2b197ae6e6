"""A network on its training set, as Algorithm 1 drives it."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.models.base import Network
from protosemi_cli.models.spec import ModelSpec, build
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.paper.partition import Partition, packed, unpacked
from protosemi_cli.seeds import seed_for
from protosemi_cli.tensors.chunks import spread
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import plan
from protosemi_cli.training.runtime import Runtime
from protosemi_cli.training.splitter import Splitter
from protosemi_cli.training.trainer import Trainer, suited
from protosemi_cli.training.training_set import TrainingSet

SAMPLE_VALUES = 10_000_000


def new_network(config: Config, spec: ModelSpec, inputs: Tensor, runtime: Runtime) -> Network:
    torch.manual_seed(seed_for(config.seed, 0, "initialise"))
    network = build(config, spec, pretrained=True)
    runtime.place(network)
    sample = spread(inputs, max(1, SAMPLE_VALUES // inputs[0].numel()))
    network.adapt(runtime.fetch(sample, slice(None)).float())
    return network


class Learner:
    def __init__(
        self,
        config: Config,
        runtime: Runtime,
        network: Network,
        data: TrainingSet,
        epochs_left: int,
        fitted: LabelModel | None = None,
    ) -> None:
        self.config, self.data = config, data
        self.trainer = Trainer(
            config, suited(runtime, config, data.row_count, epochs_left), network, data.inputs, data.row_count
        )
        self.splitter = Splitter(config, runtime, data, fitted)
        self.after_step: Callable[[int], None] = lambda step: None
        self.loss = math.nan  # The last epoch's mean.

    @property
    def network(self) -> Network:
        """The weights that split and predict: the averaged ones, if it averages."""
        return self.trainer.ema_model

    @property
    def labels(self) -> Labels:
        return self.data.labels

    def set_aside(self, is_off_topic: Tensor) -> None:
        self.data = self.splitter.data = replace(self.data, is_off_topic=ranks.from_leader(is_off_topic.byte()).bool())

    def learn_given_labels(self, epoch: int) -> None:
        self._learn(plan.cross_entropy(self.labels, self.data.shown_in(epoch, self.config.seed)), epoch)

    def learn_partition(self, partition: Partition, epoch: int) -> None:
        leaders = unpacked({name: ranks.from_leader(tensor) for name, tensor in packed(partition).items()})
        self._learn(self._plan(leaders, epoch), epoch)

    def class_probs(self, epoch: int, last: Partition | None) -> TopKProbs:
        return self.splitter.class_probs(self.network, epoch, self._plan(last, epoch).class_weights if last else None)

    def embeddings(self, epoch: int) -> Tensor:
        return self.splitter.embeddings(self.network, epoch)

    def label_model(self, split: Split) -> LabelModel:
        if split.last is None:
            return self.splitter.label_model(self.network, split.epoch, None)
        return self.splitter.final_label_model(
            self.network, split.epoch, self._plan(split.last, split.epoch).class_weights
        )

    def _plan(self, partition: Partition, epoch: int) -> plan.EpochPlan:
        is_shown = self.data.shown_in(epoch, self.config.seed)
        return plan.semi_supervised(self.config, self.labels, is_shown, partition, epoch)

    def _learn(self, epoch_plan: plan.EpochPlan, epoch: int) -> None:
        trainer = self.trainer
        total = torch.zeros((), device=trainer.runtime.device)
        for step, loss in enumerate(trainer.losses(epoch, epoch_plan), start=1):
            total += loss
            self.after_step(step)
        self.loss = float(ranks.add_up(total)) / (trainer.steps * ranks.COUNT)  # The one value that is read back.
        are_finite = [tensor.isfinite().all() for tensor in trainer.model.state_dict().values()]
        if not (math.isfinite(self.loss) and torch.stack(are_finite).all()):
            raise ProtosemiError(f"The loss or the weights became NaN in epoch {epoch + 1}. Try a lower --set rate=R.")
