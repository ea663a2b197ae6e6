"""Many images at once: checked before any long work, then decoded in parallel as a stream."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock

from protosemi_cli.artifacts.files import digest, replacing
from protosemi_cli.data import images
from protosemi_cli.data.cache import Store, cache_folder
from protosemi_cli.data.dataset import Dataset, ImageFile
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import track

Result = TypeVar("Result")
WORKERS = min(32, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
TASK_ITEMS = 16
FILE_FACTS = "image-facts"
MAX_FILE_BYTES = 2 * 2**30


def in_parallel(work: Callable[[Any], Result], items: Sequence[Any], per_task: int = TASK_ITEMS) -> Iterator[Result]:
    """Results in order, with only a few tasks ahead, so memory does not grow with the items."""
    ahead: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(WORKERS) as pool:
        for start in range(0, len(items), per_task):
            ahead.append(pool.submit(lambda part: [work(item) for item in part], items[start : start + per_task]))
            if len(ahead) > 2 * WORKERS:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()


def inspect(paths: Sequence[str]) -> list[ImageFile | str]:
    """Each file's digest and size, or why it cannot be used. An untouched file is read only once."""
    if not images.can_read_heic() and (heic := [path for path in paths if path.lower().endswith(images.HEIC_SUFFIXES)]):
        raise ProtosemiError(
            f"{len(heic):,} images, such as {heic[0]}, are in the HEIC format, which needs the `heic` extra: "
            "pip install pillow-heif"
        )
    store, stamps = Store(FILE_FACTS), [_stamp(path) for path in paths]
    found = {stamp: json.loads(facts) for stamp, facts in store.get(stamps)}
    new = [(stamp, path) for stamp, path in zip(stamps, paths, strict=True) if stamp not in found]
    with track("Checking images", len(new), "images") as advance:
        for (stamp, _), facts in zip(new, in_parallel(_read_facts, [path for _, path in new]), strict=True):
            found[stamp] = facts
            advance(1)
    store.put((stamp, json.dumps(found[stamp]).encode()) for stamp, _ in new if not isinstance(found[stamp], str))
    return [
        facts if isinstance(facts := found[stamp], str) else ImageFile(path, *facts)
        for stamp, path in zip(stamps, paths, strict=True)
    ]


def short_sides(data: Dataset) -> np.ndarray:
    if isinstance(data.inputs, np.ndarray):
        return np.full(len(data), min(data.inputs.shape[1:3]))
    return np.array([file.short_side for file in data.inputs])


def median_side(data: Dataset) -> int:
    return int(np.median(short_sides(data)))


def source_of(data: Dataset, row: int) -> str | np.ndarray:
    item = data.inputs[row]
    return item.path if isinstance(item, ImageFile) else np.ascontiguousarray(item)


def square(data: Dataset, row: int, framing: images.Framing) -> np.ndarray:
    source = source_of(data, row)
    try:
        return images.square(source, framing)
    except Exception as error:  # Pillow's decoders raise many kinds.
        # Damage that only decoding reveals is remembered, so that the next check finds it.
        problem = images.describe(error)
        if not isinstance(error, MemoryError):
            Store(FILE_FACTS).put([(_stamp(str(source)), json.dumps(problem).encode())])
        raise ProtosemiError(f"Cannot decode {source}: {problem}. --skip-unreadable leaves it out.") from None


def byte_images(data: Dataset, framing: images.Framing) -> np.ndarray:
    """[N, size, size, 3], decoded once into a memory-mapped cache."""
    shape = (len(data), framing.size, framing.size, 3)
    if isinstance(data.inputs, np.ndarray) and data.inputs.shape == shape and framing.crop_pct == 1:
        return data.inputs
    path = cache_folder() / "pixels" / f"{digest(data.fingerprints['data'], asdict(framing))}.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # Of the ranks on a machine, one decodes.
        if not path.is_file():
            with replacing(path) as partial, partial.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
                with track("Decoding", len(data), "images") as advance:
                    for image in in_parallel(lambda row: square(data, row, framing), range(len(data))):
                        file.write(image.tobytes())
                        advance(1)
    return np.load(path, mmap_mode="c")


def _stamp(path: str) -> str:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return digest(path)
    return digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _read_facts(path: str) -> list[Any] | str:
    try:
        path.encode()  # A name that is not Unicode could not be written to a table.
        if Path(path).stat().st_size > MAX_FILE_BYTES or not Path(path).is_file():
            return f"not a file of at most {MAX_FILE_BYTES // 2**30} GiB"
        content = Path(path).read_bytes()
        return [hashlib.sha256(content).hexdigest()[:32], *images.inspect(content, path)]
    except Exception as error:  # Pillow's decoders raise many kinds.
        return images.describe(error)
