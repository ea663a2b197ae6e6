"""From a data set to the array that a network reads: bytes, or embeddings."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.data import measures, pixels
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.images import Framing
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.issues.base import Images
from protosemi_cli.models.backbone import Backbone
from protosemi_cli.models.spec import ModelSpec
from protosemi_cli.training import embedding
from protosemi_cli.training.runtime import Runtime

SCRATCH_SIZE = 32
FINETUNING_BYTES_PER_PIXEL = 1750  # Of a step's activations in float32, for a backbone of DINOv2-S's size.


@dataclass(frozen=True, kw_only=True)
class InputMaker:
    config: Config
    spec: ModelSpec
    runtime: Runtime
    backbone: Backbone | None = None  # An exported model's own. Otherwise the settings say where it is.

    @staticmethod
    def for_new_model(data: Dataset, config: Config, runtime: Runtime) -> "InputMaker":
        """Its spec lacks the embeddings' size until they are made."""
        encoder, framing = None, None
        if data.is_embedded and config.network != "head":
            raise ProtosemiError(
                f"The {config.recipe} recipe trains on images. For embeddings, use --recipe pretrained."
            )
        if not data.is_embedded and config.network in ("head", "finetune"):
            encoder = embedding.choose_encoder(config, data, runtime)
            framing = Framing(encoder.size, interpolation=encoder.interpolation, levels=data.levels)
        elif not data.is_embedded:
            framing = Framing(SCRATCH_SIZE if config.image_size == "auto" else config.image_size, levels=data.levels)
        spec = ModelSpec(classes=data.classes(), size=0, encoder=encoder, framing=framing)
        return InputMaker(config=config, spec=spec, runtime=runtime)

    def inputs(self, data: Dataset, what: str = "The data", shared: bool = False) -> Tensor:
        """With `shared`, every rank makes this call and takes a part of the work."""
        config, spec = self.config, self.spec
        if data.is_embedded == bool(spec.framing):
            kinds = ("images", "embeddings")
            raise ProtosemiError(
                f"{what} holds {kinds[data.is_embedded]}, but the run needs {kinds[not data.is_embedded]}."
            )
        if spec.framing is None:
            array = np.asarray(data.inputs)
        elif config.network == "head" and spec.encoder:
            array = embedding.embed(
                data, spec.encoder, spec.framing, self.backbone or config.backbone, self.runtime, shared
            )
        else:
            array = pixels.byte_images(data, spec.framing)
        if spec.size and array.shape[1] != spec.size:
            raise ProtosemiError(f"{what} has {array.shape[1]} dimensions, and the training data {spec.size}.")
        step_pixels = config.batch_size * config.views * array.shape[1] ** 2 if config.network == "finetune" else 0
        return self.runtime.hold(array, step_pixels * FINETUNING_BYTES_PER_PIXEL // (1 + self.runtime.bf16))

    def images(self, data: Dataset, usual_side: int | None = None) -> Images | None:
        """Call it after `inputs`, which has measured whatever it had to decode for a backbone."""
        framing = self.spec.framing
        if framing is None:
            return None
        if self.config.network != "head":
            framing = measures.framing_without_backbone(usual_side or pixels.median_side(data), framing)
        return Images(measures=measures.of_images(data, framing), short_sides=pixels.short_sides(data))

    def of_size(self, size: int) -> "InputMaker":
        return replace(self, spec=replace(self.spec, size=size))
