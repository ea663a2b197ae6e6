"""Algorithm 1. The loops yield after each epoch, so that a caller can save its state and later go on from there."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.paper.partition import Partition, split
from protosemi_cli.paper.prototypes import Nearest, nearest, prototypes
from protosemi_cli.paper.repartition import Circles, choose_circles, repartition, ring_draws
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs


class Learner(Protocol):
    @property
    def labels(self) -> Labels: ...

    def learn_given_labels(self, epoch: int) -> None: ...

    def learn_partition(self, partition: Partition, epoch: int) -> None: ...

    def class_probs(self, epoch: int, last: Partition | None) -> TopKProbs: ...

    def embeddings(self, epoch: int) -> Tensor: ...


def warm_up(learner: Learner, config: Config, first_epoch: int = 0) -> Iterator[None]:
    """Eq. 1."""
    for epoch in range(first_epoch, config.warmup_epochs):
        learner.learn_given_labels(epoch)
        yield


@dataclass(frozen=True)
class Split:
    """The data as the network sees it before `epoch`. Each part is worked out when it is first needed."""

    learner: Learner
    epoch: int
    last: Partition | None = None

    @cached_property
    def partition(self) -> Partition:
        """Eq. 2 and 3. A label that a repartition corrected stays corrected."""
        labels = self.learner.labels
        return split(
            self.learner.class_probs(self.epoch, self.last), self.last.label if self.last else labels.given, labels
        )

    @cached_property
    def prototypes(self) -> Tensor:
        """Eq. 4."""
        return prototypes(self.learner.embeddings(self.epoch), self.partition, self.learner.labels.class_count)

    @cached_property
    def nearest(self) -> Nearest:
        """Eq. 5."""
        return nearest(self.learner.embeddings(self.epoch), self.prototypes)


def apply_circles(
    config: Config, partition: Partition, near: Nearest, is_active: Tensor, epoch: int
) -> tuple[Partition, Tensor, Circles]:
    """Unconfident rows near a prototype become confident. Returns the new partition, each row's zone, and α and β."""
    circles = replace(
        choose_circles(config.alpha, config.beta, near, partition),
        use_small=config.ablation in (None, "no-ring"),
        use_ring=config.ablation in (None, "no-small"),
    )
    return *repartition(partition, near, circles, is_active, ring_draws(config.seed, epoch, len(is_active))), circles


def train(learner: Learner, config: Config, partition: Partition, first_epoch: int) -> Iterator[Partition]:
    """Eq. 6 to 8. The first epoch after warm-up learns `partition` as it is, and later ones split anew."""
    for epoch in range(first_epoch, last_epoch(config)):
        since_warmup = epoch - config.warmup_epochs
        if config.ablation != "cross-entropy" and since_warmup > 0 and since_warmup % config.split_every == 0:
            anew = Split(learner, epoch, partition)
            partition = anew.partition
            if since_warmup < config.repartition_epochs:
                partition = apply_circles(config, partition, anew.nearest, learner.labels.is_active, epoch)[0]
        learner.learn_partition(partition, epoch)
        yield partition


def after_warm_up(learner: Learner, config: Config) -> Split:
    """The rest in order, without stopping: split, repartition and train. Returns the last split."""
    first = Split(learner, config.warmup_epochs)
    partition = apply_circles(config, first.partition, first.nearest, learner.labels.is_active, first.epoch)[0]
    last = deque(train(learner, config, partition, first.epoch), maxlen=1)
    return Split(learner, last_epoch(config), last.pop() if last else partition)


def last_epoch(config: Config) -> int:
    return config.warmup_epochs if config.ablation == "no-semi" else config.epochs
