"""What all networks share."""

import torch
from torch import Tensor, nn


class Network(nn.Module):
    has_fixed_embedding = False

    def adapt(self, sample: Tensor) -> None:
        """Sets, once before training, whatever is taken from the data and not learned."""

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return []


class Normalise(nn.Module):
    """[n, size, size, 3] -> [n, 3, size, size], which then lies channels-last in memory."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: tuple[float, ...] = (0, 0, 0), deviation: tuple[float, ...] = (1, 1, 1)) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean) * 255.0)
        self.register_buffer("deviation", torch.tensor(deviation) * 255.0)

    def adapt(self, sample: Tensor) -> None:
        self.mean.copy_(sample.mean((0, 1, 2)))
        self.deviation.copy_(sample.std((0, 1, 2)).clamp(min=1))

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).permute(0, 3, 1, 2)
