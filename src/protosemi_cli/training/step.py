"""The two graphs of a step. Their shapes never change and they never read a tensor, so they compile."""

import torch
from torch import Tensor, nn

from protosemi_cli.method import mixmatch
from protosemi_cli.models.base import Network


class Objective(nn.Module):
    """Mixup, the forward pass and the loss."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        inputs: Tensor,
        targets: Tensor,
        mixing: tuple[Tensor, Tensor] | None,
        class_weights: Tensor,
        labelled: Tensor,
        unlabelled: Tensor,
    ) -> Tensor:
        inputs = inputs.float()
        if mixing is not None:
            inputs, targets = mixmatch.mix(inputs, *mixing), mixmatch.mix(targets, *mixing)
        return mixmatch.loss(self.model(inputs)[0], targets, class_weights, labelled, unlabelled)


def guess_labels(model: Network, views: Tensor, temperature: float) -> Tensor:
    """views [V, n, ...] -> [n, K]. The model is in eval mode, so padding rows touch nothing."""
    with torch.no_grad():
        logits = model(views.flatten(0, 1).float())[0]
        return mixmatch.guess(logits.unflatten(0, views.shape[:2]), temperature)
