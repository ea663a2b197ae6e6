"""Two gloo processes on the loopback address, against one."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY_PAPER, cli, contents, labels_of, result_of
from safetensors.numpy import load_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks through /proc")


def torchrun(*args):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [*launcher, "-m", "--", "protosemi_cli", *map(str, args), "--device", "cpu", "--json"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)


def finish(job):
    out, log = job.communicate(timeout=240)
    assert job.returncode == 0, log
    return json.loads(out), log


def test_two_ranks_embed_and_train_as_one_does(folder, backbone, monkeypatch):
    options = ["run", "--data", folder, "--test-data", folder, *backbone]
    options += [f"--set={setting}" for setting in ("dropout=0", "mixup=0", "late_mixup=0", "precision=float32")]
    cli(*options, "--device", "cpu", "--run", "one")
    monkeypatch.setenv("PROTOSEMI_CACHE_DIR", str(Path("empty-cache").resolve()))
    result, log = finish(torchrun(*options, "--run", "two"))
    assert int(re.search(r"Embedding (\d+)", log)[1]) <= 30 and log.count("Epoch 2/") == 1
    assert result["eval"]["accuracy"] == result_of("eval", "--run", "one")["accuracy"]
    one, two = (load_file(f"{run}/train/checkpoint.safetensors") for run in ("one", "two"))
    assert two["model.classifier.2.weight"] == pytest.approx(one["model.classifier.2.weight"], abs=2e-3)
    assert labels_of("two")["corrected_label"].to_dict() == labels_of("one")["corrected_label"].to_dict()


def test_a_dead_rank_ends_the_job_and_it_resumes_bit_for_bit(folder):
    options = ["run", "--data", folder, "--recipe", "paper", *TINY_PAPER, "--epochs", 8, "--set", "min_epoch_steps=6"]
    finish(torchrun(*options, "--run", "unbroken"))
    with torchrun(*options) as job:
        assert any("Epoch 3/8" in line for line in job.stderr)
        os.kill(int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[-1]), signal.SIGKILL)
        job.communicate(timeout=120)
    assert job.returncode != 0
    assert "Resuming train" in finish(torchrun(*options))[1]
    assert contents("runs/default", "*.safetensors") == contents("unbroken", "*.safetensors")
