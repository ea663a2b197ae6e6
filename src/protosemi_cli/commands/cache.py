"""The size of the cache, and clearing it."""

from typing import Any

from protosemi_cli.data.cache import cache_folder, cached_files


def cache(clears: bool) -> dict[str, Any]:
    found = cached_files()
    sizes = {kind: sum(path.stat().st_size for path in paths) for kind, paths in found.items()}
    for path in (path for paths in found.values() for path in paths if clears):
        path.unlink(missing_ok=True)
    return {"folder": str(cache_folder()), "bytes": sizes, "cleared": clears}
