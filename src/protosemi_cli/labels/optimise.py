"""SciPy's L-BFGS on PyTorch's gradients. PyTorch's own optimisers import its compiler, which takes a second."""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.optimize
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

Parameters = Mapping[str, Tensor]
THREAD_POOLS = ThreadpoolController()


def minimise(loss: Callable[[Parameters], Tensor], start: Parameters, steps: int) -> Parameters:
    def unpack(vector: Tensor) -> Parameters:
        parts = vector.split([value.numel() for value in start.values()])
        return {name: part.view_as(value) for (name, value), part in zip(start.items(), parts, strict=True)}

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            vector = torch.from_numpy(point).float().requires_grad_()
            value = loss(unpack(vector))
            (gradient,) = torch.autograd.grad(value, vector)
        return value.item(), gradient.double().numpy()

    first = torch.cat([value.flatten() for value in start.values()]).double().numpy()
    # SciPy's idle BLAS threads would spin on the cores that PyTorch needs.
    with THREAD_POOLS.select(prefix="libscipy_openblas").limit(limits=1):
        found = scipy.optimize.minimize(
            value_and_gradient, first, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-7}
        )
    return unpack(torch.from_numpy(found.x).float())
