"""Notes and progress, always on stderr: a bar in a terminal, plain lines elsewhere."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from protosemi_cli import ranks

SECONDS_BETWEEN_LINES = 30
IS_SILENT = ContextVar("is_silent", default=False)
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain_console(*, stderr: bool) -> Console:
    """A console that takes no markup from the text. Under torchrun, only the first rank speaks."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, quiet=not ranks.IS_LEADER)


console = plain_console(stderr=True)


def printable(text: str) -> str:
    """Users' text with terminal control characters spelled out."""
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


@contextmanager
def silenced(is_silent: bool = True) -> Iterator[None]:
    token = IS_SILENT.set(is_silent)
    try:
        yield
    finally:
        IS_SILENT.reset(token)


def note(message: str) -> None:
    if not IS_SILENT.get():
        console.print(printable(message), soft_wrap=True)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def track(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of finished work."""
    columns = TextColumn(title, markup=False), BarColumn(), TextColumn("{task.description}", markup=False)
    started = last_line = time.monotonic()
    position = done
    with Progress(*columns, console=console, transient=True, disable=IS_SILENT.get() or not console.is_terminal) as bar:
        task = bar.add_task("", total=total, completed=done)

        def advance(amount: int) -> None:
            nonlocal position, last_line
            position += amount
            now = time.monotonic()
            rate = max(position - done, 1) / max(now - started, 1e-6)
            text = f"{position:,}/{total:,}, {rate:,.1f} {unit}/s, {duration((total - position) / rate)} left"
            bar.update(task, completed=position, description=text)
            if not console.is_terminal and now - last_line > SECONDS_BETWEEN_LINES:
                note(f"{title}: {text}")
                last_line = now

        yield advance
