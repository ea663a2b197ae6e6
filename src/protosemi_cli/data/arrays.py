"""`.npy` files: embeddings, or images as bytes."""

from pathlib import Path

import numpy as np

from protosemi_cli.data.dataset import HASHED_ROWS, MAX_ROWS
from protosemi_cli.errors import ProtosemiError, listing

MAX_DIMENSIONS = 16_384
MAX_MAGNITUDE = 1e15  # Squares must still fit in float32.


def read_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="c")
    except (ValueError, EOFError) as error:
        raise ProtosemiError(f"{path} is not a whole .npy array of numbers ({error}).") from None
    return checked_array(array, str(path))


def checked_array(array: np.ndarray, origin: str) -> np.ndarray:
    if array.ndim and len(array) > MAX_ROWS:
        raise ProtosemiError(f"{origin} has {len(array):,} rows, more than the limit of {MAX_ROWS:,}.")
    if array.dtype == np.uint8 and array.size and (array.ndim == 3 or array.shape[3:] == (3,)):
        return array if array.ndim == 4 else np.repeat(array[..., None], 3, axis=3)
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.size:
        raise ProtosemiError(
            f"{origin} holds {array.dtype} of shape {array.shape}. "
            "Give embeddings [rows, dimensions], or uint8 images [rows, height, width, 3]."
        )
    if array.shape[1] > MAX_DIMENSIONS:
        raise ProtosemiError(f"{origin} has {array.shape[1]:,} dimensions, more than the limit of {MAX_DIMENSIONS:,}.")
    parts = (array[start : start + HASHED_ROWS] for start in range(0, len(array), HASHED_ROWS))
    peaks = np.concatenate([np.abs(part).max(axis=1).astype(np.float64) for part in parts])
    if (bad := np.flatnonzero(~(peaks < MAX_MAGNITUDE))).size:
        raise ProtosemiError(f"{origin} has NaN, infinite or huge values in row {listing(bad)} (counting from 0).")
    return np.ascontiguousarray(array, dtype=np.float16 if array.dtype == np.float16 else np.float32)
