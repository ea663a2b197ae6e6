"""One step: views, guesses, mixup, the loss and the update.

Its shapes never change and it never reads a tensor back, so it can be compiled and replayed.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.models.base import Network
from protosemi_cli.paper import mixmatch
from protosemi_cli.training.augment import strong_view, weak_view
from protosemi_cli.training.optimiser import Optimiser
from protosemi_cli.training.runtime import Runtime


@dataclass(frozen=True, kw_only=True)
class StepShape:
    """All that decides which kernels a step runs."""

    views: int
    mixes: bool
    distorts: bool
    guesses: int  # For how many rows, at the end of the batch.


class Step:
    def __init__(
        self, config: Config, runtime: Runtime, model: Network, ema_model: Network, optimiser: Optimiser
    ) -> None:
        self.config, self.runtime, self.model, self.ema_model, self.optimiser = (
            config,
            runtime,
            model,
            ema_model,
            optimiser,
        )
        self.loss = Objective(model)
        self.objective: Callable[..., Tensor] = self.loss
        self.use_compiler(runtime.compiles)
        if ranks.COUNT > 1:
            # Buffers are averaged once an epoch instead. The option's newer name is not in torch 2.11.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.objective = nn.parallel.DistributedDataParallel(self.objective, broadcast_buffers=False)

    def use_compiler(self, compiles: bool) -> None:
        wrap: Callable = partial(torch.compile, dynamic=False) if compiles else lambda function: function
        self.loss.function, self.guess = wrap(mixed_loss), wrap(guess_labels)

    def __call__(
        self, shape: StepShape, batch: Tensor, targets: Tensor, class_weights: Tensor, row_weights: Tensor, pace: Tensor
    ) -> Tensor:
        """`row_weights` [2, views × n] weigh the labelled and the unlabelled term. `pace` is (rate, λ, mixup)."""
        config = self.config
        (labelled, unlabelled), (rate, ramp, share) = row_weights, pace
        views = weak_view(torch.cat([batch] * shape.views), config.shift, config.flip)
        if shape.guesses:
            known, last = targets[: -shape.guesses], slice(-shape.guesses, None)
            guesses = self._guesses(views.unflatten(0, (shape.views, -1))[:, last])
            targets = torch.cat([known, torch.where(unlabelled[last, None] > 0, guesses, targets[last])])
        if shape.distorts:
            views = strong_view(views, config.distortion, config.cutout)
        mixing = (torch.randperm(len(views), device=views.device), share.clone()) if shape.mixes else None
        with self.runtime.autocast():
            loss = self.objective(
                views, targets.repeat(shape.views, 1), mixing, class_weights, labelled, unlabelled * ramp
            )
        loss.backward()
        self.optimiser.step(rate)
        return loss.detach()

    def _guesses(self, views: Tensor) -> Tensor:
        self.ema_model.eval()
        with self.runtime.autocast():
            guesses = self.guess(self.ema_model, views, self.config.temperature)
        self.model.train()
        return guesses


class Objective(nn.Module):
    """The loss as a module, for DDP to wrap. Its function is swapped for a compiled one and back."""

    function: Callable[..., Tensor]

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    def forward(self, *arguments: object) -> Tensor:
        return self.function(self.model, *arguments)


def mixed_loss(
    model: Network,
    inputs: Tensor,
    targets: Tensor,
    mixing: tuple[Tensor, Tensor] | None,
    class_weights: Tensor,
    labelled: Tensor,
    unlabelled: Tensor,
) -> Tensor:
    """Mixup, the forward pass and the loss."""
    inputs = inputs.float()
    if mixing is not None:
        inputs, targets = mixmatch.mix(inputs, *mixing), mixmatch.mix(targets, *mixing)
    return mixmatch.loss(model(inputs)[0], targets, class_weights, labelled, unlabelled)


def guess_labels(model: Network, views: Tensor, temperature: float) -> Tensor:
    """views [V, n, ...] -> [n, K]. The model is in eval mode, so padding rows touch nothing."""
    with torch.no_grad():
        logits = model(views.flatten(0, 1).float())[0]
        return mixmatch.guess(logits.unflatten(0, views.shape[:2]), temperature)
