"""The research scripts and the GPU checks, in miniature."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TINY_PAPER, cifar, text_table
from pytest import approx


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
@pytest.mark.parametrize(
    ("script", "runs", "table"), [("table1", 2, "table1"), ("ablations", 6, "table1"), ("sweep", 3, "sweep")]
)
def test_the_research_scripts_run_at_a_tiny_size(script, runs, table):
    variables = {
        "SUBSETS": "worst",
        "SEEDS": "0 1" if script == "table1" else "0",
        "OUT": "out",
        "SWEEP": "alpha=0.99 warmup_epochs=1",
    }
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = map(str, [*cifar(Path("cifar")), *TINY_PAPER, "--epochs", 3])
    subprocess.run(["bash", ROOT / "scripts" / f"{script}.sh", *options], env=os.environ | variables, check=True)
    assert len(text_table("out/comparison/runs.csv")) == runs
    assert len(text_table(f"out/comparison/{table}.csv")) >= 3
    assert "92.97" in Path("out/comparison/table1.md").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read Linux's memory figures")
def test_the_gpu_checks_run_at_a_tiny_size():
    cifar(Path("cifar"), count=300)
    subprocess.run(
        [sys.executable, ROOT / "benchmarks/gpu.py", "cifar", "out", "stages", "epochs", "--tiny"], check=True
    )
    stages = json.loads(Path("out/stages.json").read_text())
    assert stages["on_cpu"] == approx(stages["accuracy"], abs=0.15)
    assert "MixMatch" in Path("out/epochs.json").read_text() and "conv" in Path("out/profile.txt").read_text(
        encoding="utf-8"
    )
