"""One step: views, guesses, mixup, the loss and the update.

Its shapes never change and it never reads a tensor back, so it can be compiled and replayed.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.method import mixmatch
from protosemi_cli.models.base import Network
from protosemi_cli.training.augment import strong_view, weak_view
from protosemi_cli.training.optimiser import Optimiser
from protosemi_cli.training.runtime import Runtime


@dataclass(frozen=True, kw_only=True)
class Form:
    """All that decides which kernels a step runs."""

    views: int
    mixes: bool
    distorts: bool
    guesses: int  # For how many rows, at the end of the batch.


class Step:
    def __init__(
        self, config: Config, runtime: Runtime, model: Network, teacher: Network, optimiser: Optimiser
    ) -> None:
        self.config, self.runtime, self.model, self.teacher, self.optimiser = config, runtime, model, teacher, optimiser
        self.objective: Callable[..., Tensor] = Objective(model)
        self.guess: Callable[..., Tensor] = guess_labels
        if runtime.compiles:
            self.objective = torch.compile(self.objective, dynamic=False)
            self.guess = torch.compile(self.guess, dynamic=False)
        if ranks.COUNT > 1:
            # Buffers are averaged once an epoch instead. The option's newer name is not in torch 2.11.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.objective = nn.parallel.DistributedDataParallel(self.objective, broadcast_buffers=False)

    def __call__(
        self, form: Form, batch: Tensor, targets: Tensor, class_weights: Tensor, row_weights: Tensor, pace: Tensor
    ) -> Tensor:
        """`row_weights` [2, n] are those of the labelled and the unlabelled term. `pace` is (rate, λ, mixup weight)."""
        config = self.config
        (labelled, unlabelled), (rate, ramp, share) = row_weights.repeat(1, form.views), pace
        views = weak_view(torch.cat([batch] * form.views), config.shift, config.flip)
        if form.guesses:
            known, last = targets[: -form.guesses], slice(-form.guesses, None)
            guesses = self._guesses(views.unflatten(0, (form.views, -1))[:, last])
            targets = torch.cat([known, torch.where(unlabelled[last, None] > 0, guesses, targets[last])])
        if form.distorts:
            views = strong_view(views, config.distortion, config.cutout)
        mixing = (torch.randperm(len(views), device=views.device), share.clone()) if form.mixes else None
        with self.runtime.autocast():
            loss = self.objective(
                views, targets.repeat(form.views, 1), mixing, class_weights, labelled, unlabelled * ramp
            )
        loss.backward()
        self.optimiser.step(rate)
        return loss.detach()

    def _guesses(self, views: Tensor) -> Tensor:
        self.teacher.eval()
        with self.runtime.autocast():
            guesses = self.guess(self.teacher, views, self.config.temperature)
        self.model.train()
        return guesses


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
