"""The device, and the precision that is fast on it."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from protosemi_cli import ranks
from protosemi_cli.errors import ProtosemiError

DEVICE_MEMORY_SHARE = 0.4
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From <malloc.h>.


@dataclass(frozen=True, kw_only=True)
class Runtime:
    device: torch.device
    bf16: bool
    compiles: bool = False
    replays: bool = False  # Steps are recorded as CUDA graphs.

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def place(self, model: nn.Module) -> None:
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def hold(self, array: np.ndarray) -> Tensor:
        """On the device where it fits. Otherwise it stays where it is, perhaps memory-mapped."""
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda" and array.nbytes > DEVICE_MEMORY_SHARE * torch.cuda.mem_get_info()[0]:
            return tensor
        return tensor.to(self.device)

    def fetch(self, inputs: Tensor, rows: Tensor | slice) -> Tensor:
        batch = inputs[rows] if isinstance(rows, slice) else inputs.index_select(0, rows)
        if self.device.type == "cuda" and not batch.is_cuda:
            batch = batch.pin_memory()  # So that the copy does not wait for the step before.
        return batch.to(self.device, non_blocking=self.device.type == "cuda")


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, so each step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def choose(name: str, precision: str) -> Runtime:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = "cuda" if available["cuda"] else "cpu"
    if not available.get(name):
        valid = ", ".join(kind for kind, present in available.items() if present)
        raise ProtosemiError(f"--device {name} is not available to PyTorch here. Valid: auto, {valid}.")
    if name != "cuda":
        has_bf16 = name == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
        return Runtime(device=torch.device(name), bf16=has_bf16 and precision == "auto")
    device = torch.device("cuda", ranks.LOCAL_RANK)
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    has_triton = torch.cuda.get_device_capability() >= (7, 0) and os.name != "nt"
    return Runtime(device=device, bf16=has_bf16 and precision == "auto", compiles=has_triton, replays=ranks.COUNT == 1)
