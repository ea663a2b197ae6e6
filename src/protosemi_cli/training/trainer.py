"""The one training loop. Warm-up, MixMatch and the baseline differ only in their plan."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from protosemi_cli import process, ranks
from protosemi_cli.config import Config
from protosemi_cli.errors import ProtosemiError, is_out_of_memory
from protosemi_cli.models.base import Network
from protosemi_cli.progress import note
from protosemi_cli.seeds import seed_for
from protosemi_cli.training import schedule
from protosemi_cli.training.optimiser import Optimiser
from protosemi_cli.training.plan import EpochPlan
from protosemi_cli.training.replay import Replay
from protosemi_cli.training.runtime import Runtime
from protosemi_cli.training.step import Step, StepShape

SAMPLES_WORTH_COMPILING = 2_500_000
MY_ROWS = slice(ranks.RANK, None, ranks.COUNT)  # The batch is global, and DDP averages the ranks' gradients.


def suited(runtime: Runtime, config: Config, row_count: int, epochs: int) -> Runtime:
    """The runtime for training this many more epochs. A short stage would not repay the compiler's time."""
    samples = epochs * schedule.epoch_steps(config, row_count) * config.batch_size
    runtime = runtime.without_failed()
    return replace(
        runtime,
        compiles=runtime.compiles and config.network != "head" and samples >= SAMPLES_WORTH_COMPILING,
        replays=runtime.replays and config.network != "finetune",  # Not every timm model can be recorded.
    )


class Trainer:
    def __init__(self, config: Config, runtime: Runtime, model: Network, inputs: Tensor, row_count: int) -> None:
        if config.batch_size % ranks.COUNT or config.batch_size < 2 * ranks.COUNT:
            raise ProtosemiError(f"batch_size must be a multiple of the {ranks.COUNT} ranks, with two rows for each.")
        self.config, self.runtime, self.model, self.inputs = config, runtime, model, inputs
        if inputs.ndim == 4:
            process.keep_freed_memory()
        self.steps = schedule.epoch_steps(config, row_count)
        self.optimiser = Optimiser(config, model, runtime.bf16, self.steps * config.batch_size / row_count)
        self.ema_model = copy.deepcopy(model).requires_grad_(False) if config.averaging else model
        self._averaged = _float_state(self.ema_model), _float_state(model)
        self._step = Step(config, runtime, model, self.ema_model, self.optimiser)
        self._replays: dict[StepShape, Replay] = {}

    def losses(self, epoch: int, plan: EpochPlan) -> Iterator[Tensor]:
        """Takes the epoch's steps, one for each loss drawn."""
        config, device, class_count = self.config, self.runtime.device, len(plan.class_weights)
        torch.manual_seed(seed_for(config.seed, epoch, f"augment {ranks.RANK}"))
        order = torch.Generator().manual_seed(seed_for(config.seed, epoch, "batches"))
        batches, share = plan.batches(self.steps, config.batch_size, order)
        input_rows, target_rows = batches[:, MY_ROWS].to(self.inputs.device), batches[:, MY_ROWS].to(device)

        is_guessed = (torch.arange(config.batch_size) >= config.batch_size - share)[MY_ROWS]
        row_weights = torch.stack([~is_guessed / (config.batch_size - share), is_guessed / max(1, share)])
        row_weights = (row_weights * ranks.COUNT / plan.views).repeat(1, plan.views).to(device)
        all_targets, class_weights = plan.targets.to(device), plan.class_weights.to(device)
        shape = self._shape_of(plan, is_guessed)
        times = epoch + np.arange(self.steps) / self.steps
        paces = self._paces(epoch, times, plan).to(device)

        self.model.train()
        for step, time in enumerate(times):
            batch = self.runtime.fetch(self.inputs, input_rows[step])
            targets = all_targets[target_rows[step]].dense(class_count)
            loss = self._take_step(shape, batch, targets, class_weights, row_weights, paces[step])
            if config.averaging:
                span = min(config.averaging * self.steps, 0.1 * time * self.steps)  # Short while the run is young.
                torch._foreach_lerp_(*self._averaged, 1 / max(1.0, span))
            yield loss
        self._share_statistics()

    def state(self) -> dict[str, Tensor]:
        """The live tensors, so that loading is a copy into them."""
        parts = {"model": self.model.state_dict(), "optimiser": self.optimiser.state}
        if self.config.averaging:
            parts["average"] = self.ema_model.state_dict()
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _shape_of(self, plan: EpochPlan, is_guessed: Tensor) -> StepShape:
        guesses = int(is_guessed.sum())
        if guesses and (self.runtime.compiles or self.runtime.replays):
            guesses = (len(is_guessed) + 1) // 2  # The most that there can be, so that the shape stays fixed.
        return StepShape(views=plan.views, mixes=plan.mixup > 0, distorts=plan.distorts, guesses=guesses)

    def _take_step(self, shape: StepShape, *arguments: Tensor) -> Tensor:
        """Compiling and recording only add speed, and depend on much outside PyTorch. So neither may end a run."""
        if self.runtime.replays and shape not in self._replays:
            self._replays[shape] = Replay(partial(self._step, shape))
        replay = self._replays.get(shape)
        try:
            return replay(*arguments) if replay else self._step(shape, *arguments)
        except Exception as error:
            is_recording = bool(replay and replay.is_recording)
            if not (is_recording or (self.runtime.compiles and not is_out_of_memory(error))):
                raise
            cause = " ".join(str(error).split())[:160]
        note(f"The step cannot be {'recorded' if is_recording else 'compiled'} here, so it runs more slowly ({cause}).")
        self.runtime.failed.add("replays" if is_recording else "compiles")
        self.runtime = self.runtime.without_failed()
        self._step.use_compiler(self.runtime.compiles)
        self._replays.clear()
        self.model.train().zero_grad()
        return self._take_step(shape, *arguments)

    def _paces(self, epoch: int, times: np.ndarray, plan: EpochPlan) -> Tensor:
        """[steps, 3]: the rate, λ and the mixup weight. As Python numbers they would freeze in a graph."""
        config = self.config
        rates = [schedule.rate(config, time) for time in times]
        ramp = [schedule.unlabelled_weight(config, len(plan.class_weights), time) for time in times]
        draws = np.random.default_rng(seed_for(config.seed, epoch, "mixup"))
        shares = draws.beta(plan.mixup or 1, plan.mixup or 1, len(times))
        return torch.from_numpy(np.column_stack([rates, ramp, np.maximum(shares, 1 - shares)])).float()

    def _share_statistics(self) -> None:
        """Each rank's BatchNorm has seen only its own rows."""
        for name, statistic in (*self.model.named_buffers(), *self.ema_model.named_buffers()):
            if ranks.COUNT > 1 and name.endswith(("running_mean", "running_var")):
                ranks.add_up(statistic).div_(ranks.COUNT)


def _float_state(model: Network) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
