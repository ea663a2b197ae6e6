"""Kills one stage at random moments, gives the command again, and checks the result against an unbroken run.

It forks, so that the libraries are imported once. Usage: STAGE MOMENTS OPTIONS...
"""

import os
import random
import shutil
import signal
import sys
import time
from importlib import import_module

from helpers import STAGES, cli, contents


def start(*args):
    if child := os.fork():
        return child
    try:
        cli(*args)
        os._exit(0)
    except BaseException as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)


def finish(*args):
    assert os.waitpid(start(*args), 0)[1] == 0


def results(run):
    return {name: content for name, content in contents(run).items() if name.endswith((".csv", ".safetensors"))}


def main(stage, moments, *options):
    for name in STAGES:
        import_module(f"protosemi_cli.stages.{name}")
    os.mkdir("before")  # noqa: PTH102
    for earlier in STAGES[: STAGES.index(stage)]:
        finish(earlier, "--run", "before", *(options if earlier == "warmup" else ()))
    command = [stage, *(options if stage == "warmup" else ())]
    shutil.copytree("before", "unbroken")
    started = time.monotonic()
    finish(*command, "--run", "unbroken")
    seconds, draws, killed = time.monotonic() - started, random.Random(0), 0
    for moment in range(int(moments)):
        run = f"killed{moment}"
        shutil.copytree("before", run)
        child = start(*command, "--run", run)
        time.sleep(draws.uniform(0, seconds))
        os.kill(child, signal.SIGKILL)
        killed += os.WIFSIGNALED(os.waitpid(child, 0)[1])
        assert results("before").items() <= results(run).items()
        finish(*command, "--run", run)
        assert results(run) == results("unbroken"), f"{run} differs"
    assert killed


if __name__ == "__main__":
    main(*sys.argv[1:])
