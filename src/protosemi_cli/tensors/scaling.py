"""Features of any units, brought to one scale."""

import torch
from torch import Tensor


def column_scales(sample: Tensor) -> Tensor:
    """[D]: the factors that standardise each column. One that is constant, but for rounding, is left out."""
    deviation = (sample - sample.mean(0)).square().mean(0).sqrt()
    return torch.where(deviation > 1e-6 * sample.abs().amax(0) + 1e-18, 1 / deviation, 0)
