"""Fetches ahead of time what a machine without a network will need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protosemi_cli.config import SUBSET_ALIASES
from protosemi_cli.data.cifar import SUBSETS, Cifar
from protosemi_cli.errors import ProtosemiError


def download(subsets: Sequence[str], data_dir: Path | None, backbone: str | None) -> dict[str, Any]:
    """Without a subset or a backbone, both editions of CIFAR."""
    subsets = [SUBSET_ALIASES.get(name, name) for name in subsets] or ([] if backbone else ["worst", "noisy100"])
    if unknown := [name for name in subsets if name not in SUBSETS]:
        raise ProtosemiError(f"subset cannot be {unknown[0]!r}. Valid: {', '.join(SUBSETS)}.")
    result: dict[str, Any] = {}
    for subset in subsets:
        source = Cifar(subset, data_dir)
        source.training_set()  # Checks the row order.
        result["data_dir"] = str(source.folder)
    if backbone:
        from protosemi_cli.models.backbone import Backbone, describe

        Backbone(describe(backbone, None, "auto", False), backbone)
        result["backbone"] = backbone
    return result
