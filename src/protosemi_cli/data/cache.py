"""What is slow to work out and can always be worked out again, kept outside any run."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from protosemi_cli.errors import ProtosemiError

KEYS_PER_QUERY = 500
KINDS = {
    "embeddings": ["embeddings-*.sqlite"],
    "backbones": ["backbones.sqlite", "backbone-*.onnx"],
    "decoded images": ["pixels/" + "[0-9a-f]" * 32 + suffix for suffix in (".npy", ".lock")],
    "thumbnails": ["thumbnails-*.sqlite", "measures-*.sqlite"],
    "upgraded runs": ["upgraded/" + "[0-9a-f]" * 32 + "/*"],
    "file checks": ["image-facts.sqlite", "files.sqlite"],
}


def cache_folder() -> Path:
    if chosen := os.environ.get("PROTOSEMI_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("protosemi")


def cached_files() -> dict[str, list[Path]]:
    """By kind. Only what protosemi put there, since the folder may hold other things, and never downloaded data."""
    return {
        kind: sorted(path for pattern in patterns for path in cache_folder().glob(pattern))
        for kind, patterns in KINDS.items()
    }


class Store:
    """Bytes by key, in one SQLite file that several commands can share."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        with self._connection() as database:
            for start in range(0, len(keys), KEYS_PER_QUERY):
                part = keys[start : start + KEYS_PER_QUERY]
                yield from database.execute(f"SELECT * FROM store WHERE key IN ({','.join('?' * len(part))})", part)

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        with self._connection() as database, database:
            database.executemany("INSERT OR REPLACE INTO store VALUES (?, ?)", entries)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=600)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS store (key TEXT PRIMARY KEY, value BLOB)")
                yield database
        except (sqlite3.Error, OSError) as error:
            raise ProtosemiError(
                f"Cannot use the cache {self.path}: {error}. Delete it, or set PROTOSEMI_CACHE_DIR to another folder."
            ) from None
