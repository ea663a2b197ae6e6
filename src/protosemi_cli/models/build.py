"""From settings to a network. A new network is added here and in `Config.network`."""

from dataclasses import dataclass
from typing import Any

from protosemi_cli.config import Config
from protosemi_cli.models.backbone import Backbone, Classifier, Encoder
from protosemi_cli.models.base import Network
from protosemi_cli.models.convnet import ConvNet, ResidualConvNet
from protosemi_cli.models.head import Head
from protosemi_cli.models.resnet import ResNet34


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """What the data adds to the settings to define a network."""

    classes: list[str]
    size: int  # The images' side, or the embeddings' dimensions.
    encoder: Encoder | None

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Blueprint":
        encoder = Encoder(**values["encoder"]) if values["encoder"] else None
        return Blueprint(classes=values["classes"], size=values["size"], encoder=encoder)


def build(config: Config, blueprint: Blueprint, pretrained: bool = False) -> Network:
    class_count = len(blueprint.classes)
    if config.network == "head":
        return Head(class_count, config.width, blueprint.size, config.dropout)
    if config.network == "finetune":
        assert blueprint.encoder
        backbone = Backbone(blueprint.encoder, config.backbone if pretrained else None)
        return Classifier(backbone, Head(class_count, config.width, backbone.dimensions, config.dropout))
    from_scratch = {"resnet34": ResNet34, "convnet": ConvNet, "residual": ResidualConvNet}
    return from_scratch[config.network](class_count, config.width, blueprint.size)
