"""What changes over a run, as functions of the time in epochs."""

import math

from protosemi_cli.config import Config
from protosemi_cli.paper.mixmatch import default_unlabelled_weight

FINAL_SHARE = 0.01
RISE_EPOCHS = 0.25


def epoch_steps(config: Config, row_count: int) -> int:
    return max(config.min_epoch_steps, row_count // config.batch_size)


def rate(config: Config, time: float) -> float:
    """One curve over warm-up and training. With other epochs than planned, it anneals from where warm-up ended."""
    planned, warmup = config.planned_epochs or config.epochs, config.warmup_epochs
    if config.schedule == "cosine":
        time, last_of_warmup, rise = math.floor(time), warmup - 1, 1.0
    else:
        last_of_warmup, rise = warmup, min(1.0, 0.05 + time / RISE_EPOCHS)

    def anneal(start: float, progress: float) -> float:
        left = (1 + math.cos(math.pi * progress)) / 2 if config.schedule == "cosine" else 1 - progress
        return config.rate * FINAL_SHARE * (1 - left) + start * left

    if time < warmup or config.epochs == planned:
        return anneal(config.rate, time / planned) * rise
    return anneal(anneal(config.rate, last_of_warmup / planned), (time - warmup) / (config.epochs - warmup))


def unlabelled_weight(config: Config, class_count: int, time: float) -> float:
    full = default_unlabelled_weight(class_count) if config.unlabelled_weight == "auto" else config.unlabelled_weight
    return full * min(1.0, max(0.0, (time - config.warmup_epochs) / config.ramp_epochs))


def mixup(config: Config, epoch: int) -> float:
    return config.mixup if 2 * epoch < config.epochs else config.late_mixup
