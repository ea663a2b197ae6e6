"""What the CUDA path relies on, proved on the CPU."""

from functools import partial

import pytest
import torch
from steps import epoch_plan, trainer
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

RECIPES = ["paper", "fast"]
READS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "bincount", "equal")


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_step_is_two_whole_graphs_whatever_the_split_and_matches_eager(recipe, monkeypatch):
    torch._dynamo.reset()
    counter, compile_ = CompileCounterWithBackend("aot_eager"), torch.compile
    whole = partial(compile_, backend=counter, fullgraph=True)
    monkeypatch.setattr(torch, "compile", whole)
    compiled, eager = (trainer(compiles=compiles, recipe=recipe, rate=1e-5, epochs=600) for compiles in (True, False))
    for epoch, unlabelled in ((20, 8), (21, 40), (22, 0), (400, 20)):
        losses = [torch.stack(list(loop.losses(epoch, epoch_plan(unlabelled)))) for loop in (compiled, eager)]
        torch.testing.assert_close(*losses, rtol=2e-3, atol=1e-4)
    assert counter.frame_count == 2


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_step_reads_no_tensor_back(recipe):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(str(operator))
            return operator(*args, **(kwargs or {}))

    steps = trainer(recipe=recipe, epochs=600).losses(30, epoch_plan(unlabelled=20))
    next(steps)  # The epoch's plan is made before the first step.
    with Watch():
        assert len(list(steps)) == 3
    assert any("convolution_backward" in name for name in seen)
    assert not [name for name in seen if any(read in name for read in READS)]
