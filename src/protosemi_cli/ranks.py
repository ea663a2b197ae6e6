"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

COUNT = int(os.environ.get("WORLD_SIZE", "1"))
RANK = int(os.environ.get("RANK", "0")) if COUNT > 1 else 0
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", "0"))
IS_LEADER = RANK == 0
PATIENCE = timedelta(hours=2)  # The others wait while the leader works alone, on a report for instance.


@contextmanager
def joined() -> Iterator[None]:
    if COUNT == 1:
        yield
        return
    import torch
    import torch.distributed as dist

    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=PATIENCE)
    yield
    dist.destroy_process_group()


def add_up(tensor: "Tensor") -> "Tensor":
    """Sums over the ranks, in place."""
    if COUNT > 1:
        import torch.distributed as dist

        dist.all_reduce(tensor)
    return tensor


def from_leader(tensor: "Tensor") -> "Tensor":
    if COUNT > 1:
        import torch.distributed as dist

        tensor = tensor.contiguous()
        dist.broadcast(tensor, 0)
    return tensor


def wait_for_all() -> None:
    if COUNT > 1:
        import torch

        add_up(torch.zeros(1))


@contextmanager
def turn_to_write() -> Iterator[bool]:
    """Yields whether this rank is the writer. No rank reads the folder while the block runs."""
    wait_for_all()
    yield IS_LEADER
    wait_for_all()
