"""The confident and unconfident sets (Eq. 2, 3)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs


@dataclass(frozen=True, kw_only=True)
class Partition:
    label: Tensor  # [N]: the current label, which is the given one until a repartition corrects it.
    confident: Tensor  # [N] bool
    beliefs: TopKProbs


def split(beliefs: TopKProbs, current: Tensor, labels: Labels) -> Partition:
    """Confident where the likeliest class is the current label.

    A class left with no confident row would have no prototype, so all its rows count as confident.
    """
    confident = (beliefs.best() == current) & labels.is_active
    rescued = unsupported(confident, current, labels)[current] & labels.is_labelled
    return Partition(label=current, confident=confident | rescued, beliefs=beliefs.settle(rescued, current))


def unsupported(confident: Tensor, current: Tensor, labels: Labels) -> Tensor:
    """[K] bool: the classes without a confident row."""
    return (torch.bincount(current[confident], minlength=labels.class_count) == 0) & (labels.class_sizes() > 0)


def packed(partition: Partition) -> dict[str, Tensor]:
    beliefs = partition.beliefs
    return {
        "label": partition.label,
        "confident": partition.confident,
        "belief_classes": beliefs.classes.int(),
        "belief_probs": beliefs.probs,
    }


def unpacked(tensors: dict[str, Tensor]) -> Partition:
    beliefs = TopKProbs(tensors["belief_classes"].long(), tensors["belief_probs"])
    return Partition(label=tensors["label"], confident=tensors["confident"], beliefs=beliefs)
