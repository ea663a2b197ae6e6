"""The one training loop. Warm-up, MixMatch and the baseline differ only in their lesson."""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.models.base import Network
from protosemi_cli.seeds import seed_for
from protosemi_cli.training import schedule
from protosemi_cli.training.augment import weak_view
from protosemi_cli.training.lesson import Lesson
from protosemi_cli.training.optimiser import Optimiser
from protosemi_cli.training.runtime import Runtime, keep_freed_memory
from protosemi_cli.training.step import Objective, guess_labels


class Trainer:
    def __init__(self, config: Config, runtime: Runtime, model: Network, inputs: Tensor, row_count: int) -> None:
        if config.batch_size % ranks.COUNT or config.batch_size < 2 * ranks.COUNT:
            raise ProtosemiError(f"batch_size must be a multiple of the {ranks.COUNT} ranks, with two rows for each.")
        self.config, self.runtime, self.model, self.inputs = config, runtime, model, inputs
        if inputs.ndim == 4:
            keep_freed_memory()
        self.steps = max(config.min_epoch_steps, row_count // config.batch_size)
        self.optimiser = Optimiser(config, model, runtime.bf16, self.steps * config.batch_size / row_count)
        self.teacher = copy.deepcopy(model).requires_grad_(False) if config.averaging else model
        self._averaged = _float_state(self.teacher), _float_state(model)
        self.objective: Callable[..., Tensor] = Objective(model)
        self.guess: Callable[..., Tensor] = guess_labels
        if runtime.compiles:
            graphs = runtime.device.type == "cuda" and ranks.COUNT == 1
            options: dict[str, Any] = {"dynamic": False, "mode": "reduce-overhead" if graphs else "default"}
            self.objective = torch.compile(self.objective, **options)
            self.guess = torch.compile(self.guess, **options)
        if ranks.COUNT > 1:
            # Buffers are averaged once an epoch instead. The option's newer name is not in torch 2.11.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.objective = torch.nn.parallel.DistributedDataParallel(self.objective, broadcast_buffers=False)

    def losses(self, epoch: int, lesson: Lesson) -> Iterator[Tensor]:
        """Takes the epoch's steps, one for each loss drawn."""
        config, device, class_count = self.config, self.runtime.device, len(lesson.class_weights)
        torch.manual_seed(seed_for(config.seed, epoch, f"augment {ranks.RANK}"))
        order = torch.Generator().manual_seed(seed_for(config.seed, epoch, "batches"))
        batches, share = lesson.batches(self.steps, config.batch_size, order)

        # The batch is global, and DDP averages the ranks' gradients.
        mine = slice(ranks.RANK, None, ranks.COUNT)
        is_guessed = (torch.arange(config.batch_size) >= config.batch_size - share)[mine]
        guessed = int(is_guessed.sum())
        scale = ranks.COUNT / lesson.views
        labelled = (~is_guessed * scale / (config.batch_size - share)).repeat(lesson.views).to(device)
        unlabelled = (is_guessed * scale / max(1, share)).repeat(lesson.views).to(device)

        times = epoch + np.arange(self.steps) / self.steps
        ramp = torch.tensor([schedule.unlabelled_weight(config, class_count, time) for time in times])
        draws = np.random.default_rng(seed_for(config.seed, epoch, "mixup"))
        shares = torch.from_numpy(draws.beta(lesson.mixup or 1, lesson.mixup or 1, self.steps))
        ramp, shares = ramp.float().to(device), torch.maximum(shares, 1 - shares).float().to(device)
        input_rows, target_rows = batches[:, mine].to(self.inputs.device), batches[:, mine].to(device)

        self.model.train()
        for step, time in enumerate(times):
            if self.runtime.compiles:
                torch.compiler.cudagraph_mark_step_begin()
            batch = self.runtime.fetch(self.inputs, input_rows[step])
            views = weak_view(torch.cat([batch] * lesson.views), config.shift, config.flip)
            targets = lesson.targets[target_rows[step]].dense(class_count)
            if guessed:
                targets[-guessed:] = self._guess(views.unflatten(0, (lesson.views, -1)), guessed)
            mixing = (torch.randperm(len(views), device=device), shares[step].clone()) if lesson.mixup else None
            with self.runtime.autocast():
                loss = self.objective(
                    views,
                    targets.repeat(lesson.views, 1),
                    mixing,
                    lesson.class_weights,
                    labelled,
                    unlabelled * ramp[step],
                )
            loss.backward()
            self.optimiser.step(schedule.rate(config, float(time)))
            if config.averaging:
                span = min(config.averaging * self.steps, 0.1 * time * self.steps)  # Short while the run is young.
                torch._foreach_lerp_(*self._averaged, 1 / max(1.0, span))
            yield loss.detach()
        self._share_statistics()

    def state(self) -> dict[str, Tensor]:
        """The live tensors, so that loading is a copy into them."""
        parts = {"model": self.model.state_dict(), "optimiser": self.optimiser.state}
        if self.config.averaging:
            parts["average"] = self.teacher.state_dict()
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _share_statistics(self) -> None:
        """Each rank's BatchNorm has seen only its own rows."""
        for name, statistic in (*self.model.named_buffers(), *self.teacher.named_buffers()):
            if ranks.COUNT > 1 and name.endswith(("running_mean", "running_var")):
                ranks.add_up(statistic).div_(ranks.COUNT)

    def _guess(self, views: Tensor, count: int) -> Tensor:
        """A compiled graph always guesses the most rows that can be unlabelled."""
        padded = (views.shape[1] + 1) // 2 if self.runtime.compiles else count
        self.teacher.eval()
        with self.runtime.autocast():
            guesses = self.guess(self.teacher, views[:, -padded:], self.config.temperature)
        self.model.train()
        return guesses[-count:]


def _float_state(model: Network) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
