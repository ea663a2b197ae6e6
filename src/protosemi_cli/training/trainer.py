"""The one training loop. Warm-up, MixMatch and the baseline differ only in their lesson."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.models.base import Network
from protosemi_cli.seeds import seed_for
from protosemi_cli.training import schedule
from protosemi_cli.training.lesson import Lesson
from protosemi_cli.training.optimiser import Optimiser
from protosemi_cli.training.replay import Replay
from protosemi_cli.training.runtime import Runtime, keep_freed_memory
from protosemi_cli.training.step import Form, Step

MY_ROWS = slice(ranks.RANK, None, ranks.COUNT)  # The batch is global, and DDP averages the ranks' gradients.


class Trainer:
    def __init__(self, config: Config, runtime: Runtime, model: Network, inputs: Tensor, row_count: int) -> None:
        if config.batch_size % ranks.COUNT or config.batch_size < 2 * ranks.COUNT:
            raise ProtosemiError(f"batch_size must be a multiple of the {ranks.COUNT} ranks, with two rows for each.")
        self.config, self.runtime, self.model, self.inputs = config, runtime, model, inputs
        if inputs.ndim == 4:
            keep_freed_memory()
        self.steps = schedule.epoch_steps(config, row_count)
        self.optimiser = Optimiser(config, model, runtime.bf16, self.steps * config.batch_size / row_count)
        self.teacher = copy.deepcopy(model).requires_grad_(False) if config.averaging else model
        self._averaged = _float_state(self.teacher), _float_state(model)
        self._step = Step(config, runtime, model, self.teacher, self.optimiser)
        self._replays: dict[Form, Replay] = {}

    def losses(self, epoch: int, lesson: Lesson) -> Iterator[Tensor]:
        """Takes the epoch's steps, one for each loss drawn."""
        config, device, class_count = self.config, self.runtime.device, len(lesson.class_weights)
        torch.manual_seed(seed_for(config.seed, epoch, f"augment {ranks.RANK}"))
        order = torch.Generator().manual_seed(seed_for(config.seed, epoch, "batches"))
        batches, share = lesson.batches(self.steps, config.batch_size, order)
        input_rows, target_rows = batches[:, MY_ROWS].to(self.inputs.device), batches[:, MY_ROWS].to(device)

        is_guessed = (torch.arange(config.batch_size) >= config.batch_size - share)[MY_ROWS]
        row_weights = torch.stack([~is_guessed / (config.batch_size - share), is_guessed / max(1, share)])
        row_weights = (row_weights * ranks.COUNT / lesson.views).to(device)
        take_step = self._step_for(lesson, is_guessed)
        times = epoch + np.arange(self.steps) / self.steps
        paces = self._paces(epoch, times, lesson).to(device)

        self.model.train()
        for step, time in enumerate(times):
            batch = self.runtime.fetch(self.inputs, input_rows[step])
            targets = lesson.targets[target_rows[step]].dense(class_count)
            loss = take_step(batch, targets, lesson.class_weights, row_weights, paces[step])
            if config.averaging:
                span = min(config.averaging * self.steps, 0.1 * time * self.steps)  # Short while the run is young.
                torch._foreach_lerp_(*self._averaged, 1 / max(1.0, span))
            yield loss
        self._share_statistics()

    def state(self) -> dict[str, Tensor]:
        """The live tensors, so that loading is a copy into them."""
        parts = {"model": self.model.state_dict(), "optimiser": self.optimiser.state}
        if self.config.averaging:
            parts["average"] = self.teacher.state_dict()
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _step_for(self, lesson: Lesson, is_guessed: Tensor) -> Callable[..., Tensor]:
        guesses = int(is_guessed.sum())
        if guesses and (self.runtime.compiles or self.runtime.replays):
            guesses = (len(is_guessed) + 1) // 2  # The most that there can be, so that the shape stays fixed.
        form = Form(views=lesson.views, mixes=lesson.mixup > 0, distorts=lesson.distorts, guesses=guesses)
        step = partial(self._step, form)
        if self.runtime.replays and form not in self._replays:
            self._replays[form] = Replay(step)
        return self._replays.get(form, step)

    def _paces(self, epoch: int, times: np.ndarray, lesson: Lesson) -> Tensor:
        """[steps, 3]: the rate, λ and the mixup weight. As Python numbers they would freeze in a graph."""
        config = self.config
        rates = [schedule.rate(config, time) for time in times]
        ramp = [schedule.unlabelled_weight(config, len(lesson.class_weights), time) for time in times]
        draws = np.random.default_rng(seed_for(config.seed, epoch, "mixup"))
        shares = draws.beta(lesson.mixup or 1, lesson.mixup or 1, len(times))
        return torch.from_numpy(np.column_stack([rates, ramp, np.maximum(shares, 1 - shares)])).float()

    def _share_statistics(self) -> None:
        """Each rank's BatchNorm has seen only its own rows."""
        for name, statistic in (*self.model.named_buffers(), *self.teacher.named_buffers()):
            if ranks.COUNT > 1 and name.endswith(("running_mean", "running_var")):
                ranks.add_up(statistic).div_(ranks.COUNT)


def _float_state(model: Network) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
