"""Timing a process, keeping results, and printing a table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

PROTOSEMI = [sys.executable, "-m", "protosemi_cli"]


@dataclass(frozen=True)
class Timed:
    seconds: float
    gibibytes: float
    output: str


def timed(*command: object, **environment: object) -> Timed:
    """The whole process, start-up included, with its peak memory as Linux reports it."""
    started = time.perf_counter()
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=variables) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Timed(time.perf_counter() - started, usage.ru_maxrss / 2**20, output)


def kept(folder: Path, name: str, work: Callable[..., list[dict]], *arguments: object) -> list[dict]:
    """The result of `work`, which is only done if an earlier call has not left it in the folder."""
    path = folder / f"{name.replace(':', '-')}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work(*arguments), default=float))
    return json.loads(path.read_text())


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.2f}" if isinstance(value, float) else str(value)

    lines = [table.columns, ["---"] * len(table.columns), *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
