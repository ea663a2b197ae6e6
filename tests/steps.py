"""A tiny trainer and plan, for tests of the step itself."""

import torch

from protosemi_cli.config import resolve
from protosemi_cli.models.spec import ModelSpec, build
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training.plan import EpochPlan
from protosemi_cli.training.runtime import Runtime
from protosemi_cli.training.trainer import Trainer

ROWS = 64


def paper_config(**settings):
    return resolve({}, {"subset": "worst", **settings})


def trainer(device="cpu", compiles=False, replays=False, **settings):
    config = paper_config(**{"width": 4, "batch_size": 16, "min_epoch_steps": 1} | settings)
    runtime = Runtime(device=torch.device(device), bf16=False, compiles=compiles, replays=replays)
    torch.manual_seed(0)
    images = torch.randint(256, (ROWS, 16, 16, 3), dtype=torch.uint8)
    model = build(config, ModelSpec(classes=list("0123456789"), size=16, encoder=None, framing=None))
    model.adapt(images.float())
    runtime.place(model)
    return Trainer(config, runtime, model, images.to(device), ROWS)


def epoch_plan(unlabelled, mixup=4):
    rows = torch.arange(ROWS)
    return EpochPlan(
        labelled=rows >= unlabelled,
        unlabelled=rows < unlabelled,
        targets=TopKProbs.certain(rows % 10),
        class_weights=torch.linspace(0.5, 2, 10),
        views=2,
        mixup=mixup,
        distorts=True,
    )
