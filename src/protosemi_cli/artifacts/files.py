"""Atomic writes, digests, JSON and tensors."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protosemi_cli.errors import ProtosemiError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2
PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. It takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise ProtosemiError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **values}, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    return _versioned(path.read_bytes(), path)


def write_tensors(path: Path, tensors: Mapping[str, "Tensor"], **header: Any) -> None:
    from safetensors.torch import save

    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(packed, {"protosemi": json.dumps({"format": FORMAT, **header})}))


def read_tensors(path: Path) -> dict[str, "Tensor"]:
    from safetensors import safe_open

    read_header(path)
    with safe_open(path, "pt") as file:  # Copied, because Windows cannot replace a file that is still mapped.
        return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def read_header(path: Path) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return _versioned((file.metadata() or {}).get("protosemi", ""), path)
    except SafetensorError as error:
        raise ProtosemiError(f"{path} is damaged ({error}). Delete it and give the command again.") from None


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _versioned(text: str | bytes, path: Path) -> dict[str, Any]:
    try:
        values = json.loads(text)
        is_newer = values["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise ProtosemiError(f"{path} is damaged, or is not a protosemi file.") from None
    if is_newer:
        raise ProtosemiError(
            f"{path} has format version {values['format']}, and this protosemi reads up to {FORMAT}. Upgrade protosemi."
        )
    return values
