"""The CUDA branches on a pretend device, against the CPU's result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_PAPER, cli, labels_of, text_table, write_decisions
from pytest import approx
from safetensors.numpy import load_file

from protosemi_cli.models.backbone import describe
from protosemi_cli.training import runtime

EXACT = ["--set", "precision=float32"]
SCRATCH = [*TINY_PAPER, "--epochs", 3, "--image-size", 16, "--set", "min_epoch_steps=4", "--set", "rate=0.002"]


def pretend(*commands, **variables):
    """Returns the device's counts, and the notes."""
    listed = json.dumps([list(map(str, command)) for command in commands])
    environment = os.environ | {f"PRETEND_{name.upper()}": str(value) for name, value in variables.items()}
    script = Path(__file__).with_name("pretend_cuda.py")
    done = subprocess.run([sys.executable, script, listed], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def losses(run):
    return text_table(f"{run}/train/metrics.csv")["loss"].astype(float).tolist()


@pytest.mark.parametrize("recipe", ["paper", "quick", "fast", "pretrained", "thorough", "finetune"])
def test_each_recipe_predict_export_and_a_refit_give_the_cpus_result(recipe, folder, backbone):
    size = SCRATCH if recipe in ("paper", "quick", "fast") else [*backbone, "--epochs", 3, "--set", "batch_size=16"]
    decisions = write_decisions({f"red/0{number}.png": "green" for number in (0, 1)} | {"blue/05.png": "blue"})

    def commands(run):
        yield ["run", "--data", folder, "--test-data", folder, "--recipe", recipe, *size, *EXACT, "--run", run]
        yield ["report", "--decisions", decisions, "--run", run]
        yield ["predict", folder, "--run", run]
        yield ["export", "model", f"{run}-model", "--run", run]

    counts, notes = pretend(*commands("cuda"))
    for command in commands("cpu"):
        cli(*command, *([] if command[0] == "export" else ["--device", "cpu"]))
    assert "on cuda:0" in notes and "more slowly" not in notes and ("replays" in counts) == (recipe != "finetune")
    assert losses("cuda") == approx(losses("cpu"), rel=0.03)
    assert (
        labels_of("cuda").sort_index()["corrected_label"] == labels_of("cpu").sort_index()["corrected_label"]
    ).mean() > 0.95
    ours, theirs = (text_table(f"{run}/predict/photos.csv").set_index("id").sort_index() for run in ("cuda", "cpu"))
    assert ours["p(red)"].astype(float).tolist() == approx(theirs["p(red)"].astype(float).tolist(), abs=0.05)
    ours, theirs = (load_file(f"{run}-model/model.safetensors") for run in ("cuda", "cpu"))
    assert ours.keys() == theirs.keys() and all(np.isfinite(tensor).all() for tensor in ours.values())


@pytest.mark.parametrize(
    ("fault", "note"),
    [("kernels", "the CPU does the work"), ("recording", "be recorded"), ("compiling", "be compiled")],
)
def test_a_run_goes_on_with_one_note_where_the_gpu_fails_it(fault, note, folder):
    options = ["run", "--data", folder, "--recipe", "quick", *SCRATCH, *EXACT]
    assert pretend(options, fault=fault)[1].count(note) == 1
    cli(*options, "--device", "cpu", "--run", "cpu")
    assert losses("runs/default") == approx(losses("cpu"), rel=0.1)


def test_data_that_does_not_fit_pins_only_what_it_sends():
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(4000, 64, 64, 3), dtype=np.uint8))
    np.save("y.npy", np.arange(4000) % 2)
    options = ["--recipe", "quick", "--image-size", 64, "--warmup-epochs", 1, "--set", "width=2"]
    counts, _ = pretend(["warmup", "--data", "images.npy", "--labels", "y.npy", *options], free_bytes=10**6)
    assert 0 < counts["pinned"] < Path("images.npy").stat().st_size / 3


def test_room_is_left_for_a_step(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1000, 1000))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: "moved")
    device = runtime.Runtime(device=torch.device("cuda"), bf16=False)
    assert device.hold(np.zeros(300, np.uint8)) == "moved"
    assert torch.is_tensor(device.hold(np.zeros(300, np.uint8), reserved_bytes=800))


def test_float32_turns_tf32_off_for_the_run_alone():
    with runtime.scoped("float32"):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("name", ["maxvit_tiny_tf_512", "samvit_base_patch16"])
def test_small_images_get_a_size_that_the_backbone_takes(name):
    assert describe(name, None, "auto", has_small_images=True).size in (128, 224, 256)
