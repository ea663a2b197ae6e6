"""Small upright pictures as data URIs, so that a page or a task needs no other file."""

import base64
import io
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from protosemi_cli.artifacts.files import digest
from protosemi_cli.data import images, pixels
from protosemi_cli.data.cache import Store
from protosemi_cli.data.dataset import Dataset

ROWS_AT_ONCE = 256


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg(data: Dataset, row: int, side: int) -> bytes:
    image = images.upright(pixels.source_of(data, row), side, data.levels)
    image.thumbnail((side, side))
    buffer = io.BytesIO()
    is_fine = max(image.size) <= 64 or side > 512  # Shown enlarged or closely, where JPEG's blocks would show.
    image.save(buffer, "JPEG", quality=92 if is_fine else 75, subsampling=0 if is_fine else 2, comment=b"")
    return buffer.getvalue()


def thumbnails(data: Dataset, rows: Sequence[int], side: int) -> Iterator[str]:
    """Made as they are asked for. Those of files are cached, since large photographs decode slowly."""
    make = partial(jpeg, data, side=side)
    if isinstance(data.inputs, np.ndarray):
        yield from (data_uri("jpeg", make(row)) for row in rows)
        return
    store = Store(f"thumbnails-{side}" + (f"-{digest(data.levels)}" if data.levels else ""))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        keys = {row: data.inputs[row].digest for row in rows[start : start + ROWS_AT_ONCE]}
        found = dict(store.get(list(keys.values())))
        new = [row for row, key in keys.items() if key not in found]
        made = dict(zip((keys[row] for row in new), pixels.in_parallel(make, new), strict=True))
        store.put(made.items())
        found |= made
        yield from (data_uri("jpeg", found[key]) for key in keys.values())
