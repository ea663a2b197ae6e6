"""The paper's ResNet-34, with a CIFAR stem."""

from torch import Tensor, nn

from protosemi_cli.models.base import Network, Normalise

BLOCKS = (3, 4, 6, 3)
LARGEST_FEATURE_MAP = 56  # As in the ImageNet ResNet; the stem strides to get larger images there.


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True), *_convolution(outputs, outputs, 3, 1)
        )
        self.stride = stride
        self.shortcut = nn.Sequential(*(_convolution(inputs, outputs, 1, 1) if stride > 1 else []))

    def forward(self, features: Tensor) -> Tensor:
        # With few channels, a strided 1×1 convolution corrupts memory on a CPU (oneDNN issue 6035).
        thinned = features[:, :, :: self.stride, :: self.stride] if self.stride > 1 else features
        return (self.residual(features) + self.shortcut(thinned)).relu_()


class ResNet34(Network):
    def __init__(self, class_count: int, width: int, size: int) -> None:
        super().__init__()
        self.normalise = Normalise()
        stride = max(1, size // LARGEST_FEATURE_MAP)
        layers = [*_convolution(3, width, 2 * stride + 1, stride), nn.ReLU(inplace=True)]
        channels = width
        for stage, count in enumerate(BLOCKS):
            for block in range(count):
                layers.append(Block(channels, width << stage, stride=2 if stage and not block else 1))
                channels = width << stage
        self.body = nn.Sequential(*layers)
        self.classifier = nn.Linear(channels, class_count)

    def adapt(self, sample: Tensor) -> None:
        self.normalise.adapt(sample)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.body(self.normalise(images)).float().mean((2, 3))
        return self.classifier(embedding), embedding
