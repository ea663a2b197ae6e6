"""The device, and the precision that is fast on it."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from protosemi_cli import ranks
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import note

DEVICE_MEMORY_SHARE = 0.4


@dataclass(frozen=True, kw_only=True)
class Runtime:
    device: torch.device
    bf16: bool
    compiles: bool = False
    replays: bool = False  # Steps are recorded as CUDA graphs.
    failed: set[str] = field(default_factory=set, compare=False)  # Of those two. Copies share it, so each fails once.

    def without_failed(self) -> "Runtime":
        compiles, replays = (
            self.compiles and "compiles" not in self.failed,
            self.replays and "replays" not in self.failed,
        )
        return replace(self, compiles=compiles, replays=replays)

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def place(self, model: nn.Module) -> None:
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def hold(self, array: np.ndarray, reserved_bytes: int = 0) -> Tensor:
        """On the device where it fits beside a step's `reserved_bytes`. Otherwise it stays, perhaps memory-mapped."""
        with warnings.catch_warnings(action="ignore"):  # A caller's array may be read-only, and is only read.
            tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            free = torch.cuda.mem_get_info()[0]
            if array.nbytes > min(DEVICE_MEMORY_SHARE * free, free - reserved_bytes):
                return tensor
        return tensor.to(self.device)

    def fetch(self, inputs: Tensor, rows: Tensor | slice) -> Tensor:
        batch = inputs[rows] if isinstance(rows, slice) else inputs.index_select(0, rows)
        if self.device.type == "cuda" and not batch.is_cuda:
            # Pinned, the copy does not wait for the step before. A strided slice would pin its whole span.
            batch = batch.contiguous().pin_memory()
        return batch.to(self.device, non_blocking=self.device.type == "cuda")


def choose(name: str, precision: str) -> Runtime:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name != "auto" and not available.get(name):
        valid = ", ".join(kind for kind, present in available.items() if present)
        raise ProtosemiError(f"--device {name} is not available to PyTorch here. Valid: auto, {valid}.")
    if name in ("auto", "cuda") and available["cuda"]:
        device = torch.device("cuda", ranks.LOCAL_RANK)
        if not (problem := _why_unusable(device)):
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            has_triton = torch.cuda.get_device_capability() >= (7, 0) and os.name != "nt"
            bf16 = has_bf16 and precision != "float32"
            return Runtime(device=device, bf16=bf16, compiles=has_triton, replays=ranks.COUNT == 1)
        if name == "cuda" or ranks.COUNT > 1:
            raise ProtosemiError(f"This PyTorch cannot use the GPU ({problem}). Give --device cpu.")
        note(f"This PyTorch cannot use the GPU ({problem}), so the CPU does the work.")
    has_bf16 = name != "mps" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return Runtime(device=torch.device("mps" if name == "mps" else "cpu"), bf16=has_bf16 and precision != "float32")


@contextmanager
def scoped(precision: str) -> Iterator[None]:
    """Around all work with torch. Its random state and cuDNN's switches are the caller's again afterwards."""
    cudnn, gpus = torch.backends.cudnn, range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    before = cudnn.benchmark, cudnn.allow_tf32
    cudnn.benchmark, cudnn.allow_tf32 = True, precision != "float32"
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        cudnn.benchmark, cudnn.allow_tf32 = before


def _why_unusable(device: torch.device) -> str | None:
    """A card can be visible although the installed PyTorch has no kernels for it."""
    try:
        if ranks.COUNT > 1:
            torch.cuda.set_device(device)
        float(torch.ones(2, device=device).mul(2).sum())
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None
