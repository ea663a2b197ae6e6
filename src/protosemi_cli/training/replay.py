"""A function recorded once as a CUDA graph, because Python launches small kernels slower than a GPU runs them."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

CALLS_BEFORE_RECORDING = 2  # Compilation and cuDNN's search for kernels cannot be recorded.


class Replay:
    """`work` takes tensors of fixed shapes and reads none back. Whatever else it uses is frozen in the recording."""

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self.work, self.calls = work, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, *arguments: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= CALLS_BEFORE_RECORDING:
            return self._rehearse(arguments)
        if self.is_recording:
            self.arguments = [argument.clone() for argument in arguments]
            gc.collect()  # An older graph that was freed during the recording would break it.
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.work(*self.arguments)
        for recorded, argument in zip(self.arguments, arguments, strict=True):
            recorded.copy_(argument)
        self.graph.replay()
        return self.result.clone()  # The next replay overwrites it.

    @property
    def is_recording(self) -> bool:
        return self.calls == CALLS_BEFORE_RECORDING + 1

    def _rehearse(self, arguments: tuple[Tensor, ...]) -> Tensor:
        """On the stream that will record, since libraries set up their workspaces by stream."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            result = self.work(*arguments)
        torch.cuda.synchronize()
        return result
