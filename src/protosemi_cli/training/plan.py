"""What one epoch teaches: which rows, in which batches, toward which targets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.paper import mixmatch
from protosemi_cli.paper.partition import Partition
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import schedule

SURE_ABOVE = 0.9


@dataclass(frozen=True, kw_only=True)
class EpochPlan:
    labelled: Tensor  # [N] bool
    unlabelled: Tensor  # [N] bool: rows whose target is the network's own guess.
    targets: TopKProbs
    class_weights: Tensor  # [K]
    views: int = 1
    mixup: float = 0
    distorts: bool = False  # The targets come from weak views, and the network learns them from strong ones.

    def batches(self, steps: int, size: int, generator: torch.Generator) -> tuple[Tensor, int]:
        """Rows [steps, size], and how many at the end of each batch are unlabelled."""
        labelled, unlabelled = (mask.nonzero()[:, 0] for mask in (self.labelled, self.unlabelled))
        share = mixmatch.unlabelled_per_batch(len(labelled), len(unlabelled), size)

        def deal(rows: Tensor, each: int) -> Tensor:
            rounds = -(-steps * each // max(1, len(rows)))
            shuffled = [rows[torch.randperm(len(rows), generator=generator)] for _ in range(max(1, rounds))]
            return torch.cat(shuffled)[: steps * each].view(steps, each)

        return torch.cat([deal(labelled, size - share), deal(unlabelled, share)], dim=1), share


def cross_entropy(labels: Labels, is_shown: Tensor) -> EpochPlan:
    """Eq. 1: the labels as given. `is_shown` [N] marks the rows that this epoch may use."""
    return EpochPlan(
        labelled=labels.is_labelled & is_shown,
        unlabelled=torch.zeros_like(is_shown),
        targets=labels.vote_shares(),
        class_weights=torch.ones(labels.class_count),
    )


def semi_supervised(config: Config, labels: Labels, is_shown: Tensor, partition: Partition, epoch: int) -> EpochPlan:
    if config.ablation in ("cross-entropy", "no-semi"):
        return cross_entropy(labels, is_shown)
    labelled, targets = _taught(config, labels, partition)
    labelled = labelled & is_shown if (labelled & is_shown).any() else labelled
    counts = targets.only(labelled).totals(labels.class_count)
    return EpochPlan(
        labelled=labelled,
        unlabelled=labels.is_active & is_shown & ~labelled & (config.targets == "mixmatch"),
        targets=targets,
        class_weights=mixmatch.class_weights(counts, config.class_weight_cap),
        views=config.views,
        mixup=schedule.mixup(config, epoch),
        distorts=bool(config.distortion or config.cutout),
    )


def _taught(config: Config, labels: Labels, partition: Partition) -> tuple[Tensor, TopKProbs]:
    """The rows [N] that have a target, and the targets."""
    beliefs = partition.beliefs
    if config.targets == "mixmatch":
        return partition.confident, TopKProbs.certain(partition.label)
    if config.targets == "posterior":
        return labels.is_active, beliefs
    # A doubtful row that the network never learns cannot be memorised, so the next split judges it afresh.
    best = beliefs.best()
    is_sure = labels.is_active & (beliefs.of(best) > SURE_ABOVE)
    has_sure_rows = torch.bincount(best[is_sure], minlength=labels.class_count) > 0
    return is_sure | (labels.is_active & ~has_sure_rows[best]), TopKProbs.certain(best)
