"""Passes over a whole data set in eval mode, shared out among the ranks. Results are on the CPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.models.base import Network
from protosemi_cli.models.head import Head
from protosemi_cli.progress import track
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training.runtime import Runtime

View = Callable[[Tensor], Tensor]
CPU_BATCH_VALUES, GPU_BATCH_VALUES = 400_000, 8_000_000  # The first keeps activations in the CPU's cache.


def plain(batch: Tensor) -> Tensor:
    return batch


def test_views(flip: bool) -> list[View]:
    return [plain, lambda batch: batch.flip(2) if batch.ndim == 4 else batch] if flip else [plain]


def batches(inputs: Tensor, runtime: Runtime) -> list[slice]:
    budget = CPU_BATCH_VALUES if runtime.device.type == "cpu" else GPU_BATCH_VALUES
    size = min(2048, max(8, budget // inputs[0].numel()))
    return [slice(start, start + size) for start in range(0, len(inputs), size)]


def mean_softmax(model: Network, batch: Tensor, views: list[View]) -> Tensor:
    """[n, K], over the views."""
    return torch.stack([model(view(batch).float())[0].float().softmax(1) for view in views]).mean(0)


def predict(
    model: Network, inputs: Tensor, runtime: Runtime, views: list[View], shared: bool = True, keeps_all: bool = False
) -> TopKProbs:
    """With `keeps_all`, every class is kept, in order."""

    def work(batch: Tensor) -> Iterator[Tensor]:
        with torch.no_grad(), runtime.autocast():
            probs = mean_softmax(model, batch, views)
        every_class = torch.arange(probs.shape[1], device=probs.device).expand_as(probs)
        kept = TopKProbs(every_class, probs) if keeps_all else TopKProbs.from_dense(probs)
        yield from (kept.classes, kept.probs)

    model.eval()
    return TopKProbs(*_over_rows(work, inputs, runtime, shared))


@torch.no_grad()
def embed(model: Network, inputs: Tensor, runtime: Runtime, shared: bool = True) -> Tensor:
    """[N, D] in float16, from the plain image."""

    def work(batch: Tensor) -> Iterator[Tensor]:
        with runtime.autocast():
            embedding = model.embed(batch.float()) if isinstance(model, Head) else model(batch.float())[1]
        yield embedding.half()

    model.eval()
    return _over_rows(work, inputs, runtime, shared)[0]


def exact(runtime: Runtime, model: Network) -> Runtime:
    """For a model's final answers. A head is so cheap that those need no bf16."""
    return replace(runtime, bf16=False) if isinstance(model, Head) else runtime


def _over_rows(
    work: Callable[[Tensor], Iterator[Tensor]], inputs: Tensor, runtime: Runtime, shared: bool
) -> list[Tensor]:
    """Each rank fills its own batches of the results, and a sum joins them."""
    parts = batches(inputs, runtime)
    results = [part.new_zeros(len(inputs), part.shape[1]) for part in work(runtime.fetch(inputs, slice(1)))]
    mine = parts[ranks.RANK :: ranks.COUNT] if shared else parts
    with track("Scoring", len(mine), "batches") as advance:
        for rows in mine:
            for result, part in zip(results, work(runtime.fetch(inputs, rows)), strict=True):
                result[rows] = part
            advance(1)
    return [(ranks.add_up(result) if shared else result).cpu() for result in results]
