"""A shallow network built to learn in few epochs, after the ideas of Keller Jordan's cifar10-airbench."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, silu, unfold

from protosemi_cli.models.base import Network, Normalise

WHITENED = 12
NATIVE_SIZE = 32
LOGIT_SCALE = 1 / 3


def _layer(inputs: int, outputs: int, pool: bool) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(convolution.weight.data[:inputs])  # Starts as the identity, so depth costs no time.
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    return nn.Sequential(convolution, *pooling, nn.BatchNorm2d(outputs, momentum=0.4), nn.SiLU())


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class ConvNet(Network):
    whitening: Tensor

    def __init__(self, class_count: int, width: int, size: int) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.stride = max(1, size // NATIVE_SIZE)
        self.register_buffer("whitening", torch.zeros(2 * WHITENED, 3, 2 * self.stride, 2 * self.stride))
        self.body = nn.Sequential(*self.layers(width))
        self.classifier = nn.Linear(4 * width, class_count, bias=False)

    def layers(self, width: int) -> list[nn.Module]:
        return [
            _layer(2 * WHITENED, width, pool=True),
            _layer(width, 2 * width, pool=True),
            _layer(2 * width, 2 * width, pool=False),
            _layer(2 * width, 4 * width, pool=True),
            _layer(4 * width, 4 * width, pool=False),
        ]

    def adapt(self, sample: Tensor) -> None:
        """The first layer is fixed: the principal components of small patches, with both signs."""
        self.normalise.adapt(sample)
        side = self.whitening.shape[-1]
        patches = unfold(self.normalise(sample), side, stride=side).transpose(1, 2).flatten(0, 1).cpu()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (axes / (variances.clamp(min=0) + 5e-4).sqrt()).T[-WHITENED:].reshape(-1, 3, side, side)
        self.whitening.copy_(torch.cat([filters, -filters]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = silu(conv2d(self.normalise(images), self.whitening, stride=self.stride))
        embedding = self.body(features).amax((2, 3))
        return self.classifier(embedding) * LOGIT_SCALE, embedding


class ResidualConvNet(ConvNet):
    """Nine convolutions, for runs long enough to fit them."""

    def layers(self, width: int) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((2 * WHITENED, width, 2 * width, 4 * width)):
            pair = (_layer(outputs, outputs, pool=False) for _ in range(2))
            layers += [_layer(inputs, outputs, pool=True), Residual(*pair)]
        return layers
