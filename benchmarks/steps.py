"""The `paper` recipe's steps beside the plain loop.

    python benchmarks/steps.py CIFAR [--rows 384]

An epoch is over --rows images, so on a CPU it is a few steps. The split is timed apart.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import torch
from common import markdown
from plain_loop import BATCH, PlainLoop

from protosemi_cli import process
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.config import resolve
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.warmup import prepared_for
from protosemi_cli.training import runtime
from protosemi_cli.training.learner import new_network
from protosemi_cli.training.plan import cross_entropy
from protosemi_cli.training.splitter import Splitter
from protosemi_cli.training.trainer import Trainer

UNLABELLED_SHARE = 0.4


def seconds(work: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar")
    parser.add_argument("--rows", type=int, default=384)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--profile", type=Path, help="write a profile of the MixMatch steps here")
    args = parser.parse_args()
    config = resolve({}, {"subset": "worst", "data_dir": args.cifar, "limit": args.rows, "width": args.width})
    prepared, chosen = (
        prepared_for(RunContext(run=RunFolder(Path("unused")), config=config)),
        runtime.choose("auto", "auto"),
    )
    data, device = prepared.training_set, chosen.device
    steps, warm_steps = args.rows // BATCH, 5 if device.type == "cuda" else 1

    def pace(start: Callable[[], Iterator]) -> float:
        deque(islice(start(), warm_steps), 0)  # Compilation, and the choice of kernels.
        return seconds(lambda: deque(islice(start(), steps), 0))

    # The plain loop goes first, before protosemi has tuned the process's allocator.
    plain = PlainLoop(data.inputs.cpu().numpy(), data.labels.given.numpy(), device, args.width)
    theirs = [pace(plain.warmup), pace(lambda: plain.mixmatch(int(BATCH * UNLABELLED_SHARE))), seconds(plain.split)]

    process.claim()
    model = new_network(config, prepared.spec, data.inputs, chosen)
    warmup, trainer = (
        cross_entropy(data.labels, data.labels.is_active),
        Trainer(config, chosen, model, data.inputs, args.rows),
    )
    unlabelled = torch.arange(args.rows) < UNLABELLED_SHARE * args.rows
    mixmatch = replace(warmup, labelled=~unlabelled, unlabelled=unlabelled, views=2, mixup=4)
    ours = [pace(lambda: trainer.losses(0, warmup)), pace(lambda: trainer.losses(30, mixmatch))]
    ours += [min(seconds(lambda: Splitter(config, chosen, data).class_probs(model, 30, None)) for _ in range(2))]

    table = pd.DataFrame({"Work": ["Warm-up", "MixMatch", "Split"], "Plain loop, s": theirs, "protosemi, s": ours})
    print(f"{steps} steps on {device}, bf16 {chosen.bf16}, torch {torch.__version__}\n")
    print(markdown(table.assign(Ratio=table["Plain loop, s"] / table["protosemi, s"])))
    if args.profile:
        with torch.profiler.profile() as profile:
            seconds(lambda: deque(islice(trainer.losses(31, mixmatch), 20), 0))
        order = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
        args.profile.write_text(profile.key_averages().table(order, 40), encoding="utf-8")


if __name__ == "__main__":
    with runtime.scoped("auto"):
        main()
