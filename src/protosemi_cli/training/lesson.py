"""What one epoch teaches: which rows, in which batches, toward which targets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.method import mixmatch
from protosemi_cli.method.beliefs import Beliefs
from protosemi_cli.method.labels import Labels
from protosemi_cli.method.split import Partition
from protosemi_cli.training import schedule


@dataclass(frozen=True, kw_only=True)
class Lesson:
    labelled: Tensor  # [N] bool
    unlabelled: Tensor  # [N] bool: rows whose target is the network's own guess.
    targets: Beliefs
    class_weights: Tensor  # [K]
    views: int = 1
    mixup: float = 0
    distorts: bool = False  # The targets come from weak views, and the network learns them from strong ones.

    def batches(self, steps: int, size: int, generator: torch.Generator) -> tuple[Tensor, int]:
        """Rows [steps, size], and how many at the end of each batch are unlabelled."""
        labelled, unlabelled = (mask.cpu().nonzero()[:, 0] for mask in (self.labelled, self.unlabelled))
        share = mixmatch.unlabelled_per_batch(len(labelled), len(unlabelled), size)

        def deal(rows: Tensor, each: int) -> Tensor:
            rounds = -(-steps * each // max(1, len(rows)))
            shuffled = [rows[torch.randperm(len(rows), generator=generator)] for _ in range(max(1, rounds))]
            return torch.cat(shuffled)[: steps * each].view(steps, each)

        return torch.cat([deal(labelled, size - share), deal(unlabelled, share)], dim=1), share


def cross_entropy(labels: Labels) -> Lesson:
    """Eq. 1: the labels as given."""
    return Lesson(
        labelled=labels.teachers,
        unlabelled=torch.zeros_like(labels.active),
        targets=labels.vote_shares(),
        class_weights=torch.ones(labels.class_count, device=labels.given.device),
    )


def semi_supervised(config: Config, labels: Labels, partition: Partition, epoch: int) -> Lesson:
    if config.targets == "mixmatch":
        labelled, targets = partition.confident, Beliefs.certain(partition.label)
    else:
        labelled, targets = labels.active, partition.beliefs
    counts = targets.only(labelled).totals(labels.class_count)
    return Lesson(
        labelled=labelled,
        unlabelled=labels.active & ~labelled,
        targets=targets,
        class_weights=mixmatch.class_weights(counts, config.class_weight_cap),
        views=config.views,
        mixup=schedule.mixup(config, epoch),
        distorts=bool(config.distortion or config.cutout),
    )
