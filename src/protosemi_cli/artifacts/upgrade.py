"""Run folders of format 1, as this release reads them. The files on disk stay as they are.

What format 1 lacks altogether, such as the label model, is worked out in `stages/format_1.py`.
"""

from collections.abc import Mapping
from typing import Any

ADDED_TRAINING_SETTINGS = {"distortion": 0, "cutout": 0}  # The earliest runs lack these, and ran without.
READING_SETTINGS = {"split_column": "none", "doubtful_labels": "keep"}  # The data is read as it was then.
RECIPE_JUDGES = (["network"], ["ridge", "neighbours", "prototypes", "network"])


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Of `config.yaml`, or of one stage."""
    values = ADDED_TRAINING_SETTINGS | READING_SETTINGS | dict(stored)
    if values.get("noise_model"):
        # The recipes' lists of judges gave way to `small_data_judges`, which only `auto` does now. And the rounds
        # that followed each epoch now all happen in one fit.
        values["judges"] = "auto" if values["judges"] in RECIPE_JUDGES else values["judges"]
        values["split_rounds"] = max(values["split_rounds"], 6)
    return values


def result(stage: str, stage_settings: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    if stage == "eval":  # These were measured on rows that the model had trained on.
        return {name: value for name, value in stored.items() if name not in ("estimated_accuracy", "label_agreement")}
    if stage != "warmup":
        return dict(stored)
    encoder, framing = stored["encoder"] and dict(stored["encoder"]), None
    if encoder:
        framing = {name: encoder[name] for name in ("size", "interpolation")}
        framing |= {name: encoder.pop(name) for name in ("crop_pct", "crop_mode")}
        encoder["precision"] = "bf16" if stage_settings["precision"] == "auto" else "float32"
    elif stage_settings["network"] != "head":
        framing = {"size": stored["size"], "crop_mode": "center"}
    return {**stored, "encoder": encoder, "framing": framing}


def checkpoint(tensors: dict[str, Any]) -> dict[str, Any]:
    """A head did not yet standardise its input."""
    centres = {name: tensor for name, tensor in tensors.items() if name.endswith(".centre")}
    return {name.removesuffix("centre") + "scales": 1 + 0 * tensor for name, tensor in centres.items()} | tensors


def as_in_checkpoint_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the added settings that are off, so that an unfinished stage's key still matches."""
    return {name: value for name, value in values.items() if (name, value) not in ADDED_TRAINING_SETTINGS.items()}
