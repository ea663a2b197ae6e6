"""From settings to a network. A new network is added here and in `Config.network`."""

from dataclasses import dataclass
from typing import Any

from protosemi_cli.config import Config
from protosemi_cli.data.images import Framing
from protosemi_cli.models.backbone import Backbone, Classifier, Encoder
from protosemi_cli.models.base import Network
from protosemi_cli.models.convnet import ConvNet, ResidualConvNet
from protosemi_cli.models.head import Head
from protosemi_cli.models.resnet import ResNet34


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """What the data adds to the settings to define a network."""

    classes: list[str]
    size: int  # The images' side, or the embeddings' dimensions.
    encoder: Encoder | None
    framing: Framing | None  # None where the inputs are embeddings.

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "ModelSpec":
        return ModelSpec(
            classes=values["classes"],
            size=values["size"],
            encoder=values["encoder"] and Encoder.from_dict(values["encoder"]),
            framing=values["framing"] and Framing.from_dict(values["framing"]),
        )


def build(config: Config, spec: ModelSpec, pretrained: bool = False) -> Network:
    class_count = len(spec.classes)
    if config.network == "head":
        return Head(class_count, config.width, spec.size, config.dropout)
    if config.network == "finetune":
        assert spec.encoder
        backbone = Backbone(spec.encoder, config.backbone if pretrained else None)
        return Classifier(backbone, Head(class_count, config.width, backbone.dimensions, config.dropout))
    from_scratch = {"resnet34": ResNet34, "convnet": ConvNet, "residual": ResidualConvNet}
    return from_scratch[config.network](class_count, config.width, spec.size)
