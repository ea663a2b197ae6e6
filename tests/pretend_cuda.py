"""Runs protosemi's CUDA branches on a pretend device, which computes real numbers on the CPU.

    python pretend_cuda.py '[["run", "--data", "photos"], ["predict", "new"]]'

The device refuses what CUDA refuses: tensors on mixed devices, `.numpy()`, and work on the host during a recording.
A recorded graph replays its operators on the same memory, with Python's numbers frozen. It says nothing about cuDNN,
Triton, NCCL, streams or speed. It changes the whole process, and it leans on private parts of PyTorch.

The last line of the output is JSON: the graphs recorded and replayed, and the most bytes pinned at once.
`PRETEND_FREE_BYTES` sets the free memory, and `PRETEND_FAULT` breaks `kernels`, `recording` or `compiling`.
"""

import json
import os
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

os.environ["TIMM_FUSED_ATTN"] = "0"  # The fused kernels are chosen by the device that C++ sees.

import timm  # noqa: F401  # Both look for a GPU when they are imported.
import torch
import torch._dynamo
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
READING_BACK = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.bincount, aten.masked_select}
FAULT = os.environ.get("PRETEND_FAULT")
counts = Counter()


class DeviceTensor(torch.Tensor):
    """Python sees it on `cuda`. C++ sees it on `meta`, because autograd would ask the driver about `cuda`."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_meta = CUDA, True, False

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device="meta", **layout)
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return compute(operator, args, kwargs or {})

    def numpy(self, **_):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, values):
        return torch.tensor(values, dtype=self.dtype).to(CUDA)

    def __setitem__(self, key, value):
        super().__setitem__(key, value if torch.is_tensor(value) else torch.tensor(value, dtype=self.dtype))

    def __deepcopy__(self, memo):
        clone = self.detach().clone()
        return torch.nn.Parameter(clone, self.requires_grad) if isinstance(self, torch.nn.Parameter) else clone

    def __repr__(self):
        return f"DeviceTensor{tuple(self.shape)}"


class Interception(TorchDispatchMode):
    """Catches the operators that make a tensor on the device from none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return compute(operator, args, kwargs or {})


class Graph:
    recording = None

    def __init__(self):
        self.calls, self.overwritten = [], []

    def record(self, operator, args, kwargs):
        for parameter, value in zip(operator._schema.arguments, args, strict=False):
            if (parameter.alias_info and parameter.alias_info.is_write) or parameter.name.startswith("running_"):
                self.overwritten += [(tensor, tensor.clone()) for tensor in tensors_in(value)]
        result = operator(*args, **kwargs)
        if not operator.is_view:
            self.calls.append((operator, args, kwargs, result))
        return result

    def replay(self):
        counts["replays"] += 1
        with torch.no_grad(), _disable_current_modes():
            for operator, args, kwargs, result in self.calls:
                for recorded, new in zip(tensors_in(result), tensors_in(operator(*args, **kwargs)), strict=True):
                    if recorded is not new:
                        recorded.copy_(new)


@contextmanager
def recording(graph, stream=None):
    """A real recording runs nothing, so whatever this one wrote or drew is undone."""
    Graph.recording, random_state = graph, torch.get_rng_state()
    try:
        yield
        if FAULT == "recording":
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        counts["graphs"] += 1
    finally:
        Graph.recording = None
        while graph.overwritten:
            torch.Tensor.copy_(*graph.overwritten.pop())
        torch.set_rng_state(random_state)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def compute(operator, args, kwargs):
    reads_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors_in((args, kwargs)))
    target = kwargs.get("device")
    ends_on_device = reads_device if target is None else torch.device(target).type in ("cuda", "meta")
    if not (reads_device or ends_on_device):
        return operator(*args, **kwargs)
    refuse_what_cuda_would(operator, args, kwargs, reads_device, ends_on_device)

    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.on_host, (args, kwargs))
    host_kwargs |= {} if target is None else {"device": torch.device("cpu")}
    graph = Graph.recording
    result = graph.record(operator, host_args, host_kwargs) if graph else operator(*host_args, **host_kwargs)
    if operator.overloadpacket is aten.copy_:
        return args[0]
    if result is None or not ends_on_device:
        return result
    return return_and_correct_aliasing(operator, args, kwargs, tree_map_only(torch.Tensor, DeviceTensor, result))


def refuse_what_cuda_would(operator, args, kwargs, reads_device, ends_on_device):
    kind, tensors = operator.overloadpacket, tensors_in((args, kwargs))
    on_host = [tensor for tensor in tensors if tensor.ndim and not isinstance(tensor, DeviceTensor)]
    first_is_on_host = bool(args) and type(args[0]) is torch.Tensor
    if kind in INDEXING:  # Indices may stay on the host, but values may not.
        is_mixed = first_is_on_host or any(tensor is value for tensor in on_host for value in args[2:3])
    else:
        writes_host = operator._schema.is_mutable and first_is_on_host
        is_mixed = reads_device and kind is not aten.copy_ and (on_host or writes_host)
    has_mask = kind in INDEXING and any(tensor.dtype == torch.bool for tensor in tensors[1:])
    needs_host = on_host or has_mask or kind in READING_BACK or not ends_on_device
    for is_broken, message in (
        (FAULT == "kernels", "CUDA error: no kernel image is available for execution on the device"),
        (is_mixed, "Expected all tensors to be on the same device"),
        (kwargs.get("generator") is not None, "Expected a 'cuda' device type for generator"),
        (Graph.recording and needs_host, "operation not permitted when stream is capturing"),
    ):
        if is_broken:
            raise RuntimeError(f"{message}: {operator}")


def pin(tensor):
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    counts["pinned"] = max(counts["pinned"], span * tensor.itemsize)
    return tensor


def compile_(function, **_):
    def without_compiler(*arguments):
        raise RuntimeError("Failed to find C compiler")

    return without_compiler if FAULT == "compiling" else function


def install():
    def nothing(*args, **kwargs):
        return None

    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    torch.backends.cudnn.enabled, torch.Tensor.pin_memory, torch.compile = False, pin, compile_
    vars(torch.cuda).update(
        dict.fromkeys(("_lazy_init", "set_device", "synchronize", "manual_seed_all", "Stream"), nothing),
        is_available=lambda: True,
        is_bf16_supported=lambda **_: False,
        get_device_capability=lambda *_: (7, 5),
        mem_get_info=lambda: (int(os.environ.get("PRETEND_FREE_BYTES", 8 * 10**9)),) * 2,
        stream=nullcontext,
        CUDAGraph=Graph,
        graph=recording,
    )


if __name__ == "__main__":
    install()
    from protosemi_cli.cli.app import app
    from protosemi_cli.training import trainer

    trainer.SAMPLES_WORTH_COMPILING = 0
    with Interception():
        for arguments in json.loads(sys.argv[1]):
            if code := app(arguments, standalone_mode=False):
                sys.exit(code)
    print(json.dumps(counts))
