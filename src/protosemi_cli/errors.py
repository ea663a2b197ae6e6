"""The failures that users can act on. They end a command with one message and no traceback."""

from collections.abc import Iterable


class ProtosemiError(Exception):
    """Bad input, or work that cannot go on."""

    exit_code = 1


class StateError(ProtosemiError):
    """The run folder is not ready for this command: too early, stale, finished or busy."""

    exit_code = 3


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [repr(str(item)) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ProtosemiError(message)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))
