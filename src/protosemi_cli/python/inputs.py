"""Arrays, tensors, paths, PIL images and Hugging Face data sets, as an array or a list of image files."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from protosemi_cli.data import images, pixels
from protosemi_cli.data.arrays import checked_array
from protosemi_cli.data.dataset import ImageFile
from protosemi_cli.errors import ProtosemiError, listing


def as_array(values: Any, argument: str) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu().float() if getattr(values, "is_floating_point", bool)() else values)
        return array.astype(np.float32) if array.dtype == object else array
    except (ValueError, TypeError, RuntimeError):
        raise ProtosemiError(f"`{argument}` must be a dense array of numbers, with rows of one length.") from None


def read_inputs(inputs: Any, scratch: Path | None) -> np.ndarray | list[str]:
    if isinstance(inputs, str | Path):
        raise ProtosemiError(
            "`inputs` is one path. Give a list of the images' paths, or use `api.run(folder, data=path)`."
        )
    first = (
        next(iter(inputs), None)
        if isinstance(inputs, list | tuple | pd.Series | np.ndarray) and np.ndim(inputs[:0]) == 1
        else None
    )
    is_image_array = isinstance(first, np.ndarray) and first.dtype == np.uint8 and first.ndim > 1
    if scratch is None or not (isinstance(first, str | Path | Image.Image | bytes) or is_image_array):
        return checked_array(as_array(inputs, "inputs"), "`inputs`")
    return [
        str(Path(item).absolute()) if isinstance(item, str | Path) else _save_image(item, row, scratch)
        for row, item in enumerate(inputs)
    ]


def _save_image(item: Any, row: int, folder: Path) -> str:
    if not isinstance(item, bytes):
        if not isinstance(item, Image.Image | np.ndarray):
            raise ProtosemiError(f"`inputs` holds a {type(item).__name__} in row {row}, among images.")
        image, buffer = (
            ImageOps.exif_transpose(Image.fromarray(item) if isinstance(item, np.ndarray) else item),
            io.BytesIO(),
        )
        (image if image.mode.startswith(("I", "F")) else images.to_rgb(image)).save(buffer, "TIFF")
        item = buffer.getvalue()
    path = folder / "images" / f"{row}-{hashlib.sha256(item).hexdigest()[:16]}{_suffix(item)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(item)
    return str(path)


def _suffix(content: bytes) -> str:
    try:
        return f".{Image.open(io.BytesIO(content), formats=images.FORMATS).format}".lower().replace("mpo", "jpg")
    except OSError:
        return ".png"  # The check of all images will name it.


def image_files(paths: list[str]) -> list[ImageFile]:
    found = pixels.inspect(paths)
    if problems := [f"row {row}, {paths[row]}: {cause}" for row, cause in enumerate(found) if isinstance(cause, str)]:
        raise ProtosemiError(f"{len(problems):,} images of `inputs` cannot be read: {listing(problems, 5)}.")
    return [file for file in found if isinstance(file, ImageFile)]


def from_hugging_face(dataset: Any, labels: Any) -> tuple[list[Any], Any]:
    """Its images as they are stored, undecoded. `labels` may name a column, and by default it is `label`."""
    import datasets

    if not isinstance(dataset, datasets.Dataset):
        return (list(dataset), labels) if not isinstance(dataset, Mapping) else _refuse_splits(dataset)
    pictures = [name for name, feature in dataset.features.items() if isinstance(feature, datasets.Image)]
    if len(pictures) != 1:
        raise ProtosemiError(f"`inputs` needs exactly one column of images, among {listing(dataset.column_names)}.")
    plain = dataset.with_format(None).cast_column(pictures[0], datasets.Image(decode=False))
    if labels is None or isinstance(labels, str):
        column = labels or next((name for name in ("label", "labels") if name in dataset.column_names), None)
        if labels and column not in dataset.column_names:
            raise ProtosemiError(f"`labels` must name a column of `inputs`: {listing(dataset.column_names)}.")
        is_coded = isinstance(dataset.features.get(column), datasets.ClassLabel)  # There, -1 means unlabelled.
        labels = column and [None if is_coded and label == -1 else label for label in plain[column]]
    return [item["bytes"] or item["path"] for item in plain[pictures[0]]], labels


def _refuse_splits(splits: Mapping[str, Any]) -> NoReturn:
    raise ProtosemiError(f"`inputs` holds the splits {listing(splits)}. Give one of them.")
