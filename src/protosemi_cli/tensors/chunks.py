"""Work over many rows, a few at a time, so that nothing of size rows × classes is held."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

CHUNK_CELLS = 1 << 21


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Row ranges small enough for a dense [rows, width] array."""
    size = max(64, CHUNK_CELLS // width)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def by_chunks(work: Callable[[slice], Sequence[Tensor]], count: int, width: int) -> list[Tensor]:
    """Joins the results of `work` over all chunks.

    They go straight into whole arrays: small pieces kept between large temporaries fragment the
    heap, until it holds rows × width after all.
    """
    results: list[Tensor] = []
    for rows in chunks(count, width):
        parts = work(rows)
        results = results or [part.new_empty((count, *part.shape[1:])) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return results


def spread(values: Tensor, most: int) -> Tensor:
    """At most `most` of the rows, evenly spaced."""
    return values[:: max(1, -(-len(values) // most))]
