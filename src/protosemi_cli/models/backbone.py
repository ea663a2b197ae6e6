"""Pretrained timm models: what input each one wants, and loading it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.models.base import Network, Normalise

LARGEST_NATIVE_SIZE = 384
SMALL_IMAGE_SIDE = 96
SMALL_SIZE, USUAL_SIZE = 126, 224
UNLOADED_SEED = 918_273_645


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """All that decides a square image's embedding. A run stores it, so cached work needs no timm."""

    architecture: str
    weights: str | None  # The digest of a local file, or None for the published weights.
    size: int
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fixed_input_size: bool
    precision: str = "float32"  # Or bf16, int8 or int7.

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Encoder":
        return replace(Encoder(**values), mean=tuple(values["mean"]), std=tuple(values["std"]))

    @property
    def is_quantised(self) -> bool:
        return self.precision.startswith("int")


def describe(architecture: str, weights: str | None, size: int | str, has_small_images: bool) -> Encoder:
    import timm

    if not timm.is_model(architecture):
        similar = timm.list_models(f"*{architecture.split('.')[0][:8]}*")
        hint = f" Similar names: {listing(similar, 6)}." if similar else ""
        raise ProtosemiError(f"The backbone {architecture!r} is neither a timm model nor a file.{hint}")
    try:
        published: Any = timm.get_pretrained_cfg(architecture)
    except RuntimeError as error:
        raise ProtosemiError(f"Unknown backbone {architecture!r}: {error}") from None
    encoder = Encoder(
        architecture=architecture,
        weights=weights,
        size=size if isinstance(size, int) else published.input_size[-1],
        interpolation=published.interpolation,
        mean=tuple(published.mean),
        std=tuple(published.std),
        fixed_input_size=published.fixed_input_size,
    )
    if isinstance(size, int) or encoder.size <= LARGEST_NATIVE_SIZE:
        return encoder
    # DINOv2's 518 px cost 17 times as much as 126. Models with windows or other patches take only some sizes.
    sizes = [SMALL_SIZE, 128, USUAL_SIZE, 256] if has_small_images else [USUAL_SIZE, 256]
    return next(filter(_takes_its_size, (replace(encoder, size=size) for size in sizes)), encoder)


def _takes_its_size(encoder: Encoder) -> bool:
    try:
        with torch.no_grad(), torch.device("meta"):  # Shapes alone, without any arithmetic.
            model = _create(encoder, None).eval()
            model(torch.zeros(1, 3, encoder.size, encoder.size))
        return encoder.size % getattr(getattr(model, "patch_embed", None), "patch_size", (1,))[0] == 0
    except Exception:  # Each family of models objects in its own way.
        return False


class Backbone(nn.Module):
    """Images -> embeddings [n, dimensions]."""

    def __init__(self, encoder: Encoder, source: str | None) -> None:
        """`source` is the timm name or weights file to load, or None where a checkpoint will follow."""
        super().__init__()
        self.model = _create(encoder, source)
        if source and encoder.weights:
            _require_loaded(self.model, _create(encoder, None), encoder, source)
        self.normalise = Normalise(encoder.mean, encoder.std)
        model: Any = self.model
        self.dimensions: int = getattr(model, "head_hidden_size", None) or model.num_features

    def forward(self, images: Tensor) -> Tensor:
        return self.model(self.normalise(images))


class Classifier(Network):
    """A backbone with a head on top: fine-tuned together, or joined for export."""

    def __init__(self, backbone: Backbone, head: Network) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.head(self.backbone(images).float())


def _create(encoder: Encoder, source: str | None) -> nn.Module:
    import timm

    options: dict[str, Any] = {"img_size": encoder.size} if encoder.fixed_input_size else {}
    try:
        if source and encoder.weights:  # Left to itself, an older timm would unpickle any object in the file.
            options["pretrained_cfg_overlay"] = {"state_dict": timm.models.load_state_dict(source, weights_only=True)}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(UNLOADED_SEED)
            return timm.create_model(encoder.architecture, bool(source), num_classes=0, **options)
    except Exception as error:  # The hub client, safetensors and torch each have their own.
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise ProtosemiError(_load_failure(encoder, str(source), cause)) from None


def _require_loaded(model: nn.Module, unloaded: nn.Module, encoder: Encoder, source: str) -> None:
    """Without a classifier timm ignores missing keys, so another model's file would leave random weights."""
    for (name, weight), initial in zip(model.named_parameters(), unloaded.parameters(), strict=True):
        if name.endswith("weight") and weight.ndim > 1 and initial.std() > 0 and torch.equal(weight, initial):
            raise ProtosemiError(_load_failure(encoder, source, f"it lacks {name}"))


def _load_failure(encoder: Encoder, source: str, cause: str) -> str:
    if encoder.weights:
        return (
            f"Cannot load {Path(source).name} as tensors for {encoder.architecture} ({cause}). "
            "If it belongs to another model, give that timm name with --architecture."
        )
    return (
        f"Cannot load {encoder.architecture} at {encoder.size} px ({cause}). Without a network, "
        "fill the Hugging Face cache with `protosemi download --backbone NAME`, or give --backbone FILE."
    )
