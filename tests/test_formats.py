"""Stored runs keep opening, and no file that is loaded can run code."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ARCHITECTURE, ROOT, cifar, cli, error_of, labels_of, result_of, text_table

from protosemi_cli.config import resolve


@pytest.fixture(params=["head", "convnet", "resnet34"])
def stored(request):
    shutil.copytree(ROOT / "tests/fixtures/format-1" / request.param, "runs/default")
    return Path("runs/default")


def test_a_run_of_format_1_opens_whole(stored):
    before, predictions = labels_of(), text_table(stored / "eval/predictions.csv")
    assert result_of("status")["next"] is None
    assert cli("run").stderr.count("is up to date") == 5
    assert labels_of()[before.columns].equals(before)
    predicted = text_table(result_of("predict", stored / "inputs/train.npy")["out"])
    assert predicted["predicted_label"].equals(predictions["predicted_label"])
    for kind in ("manifest", "model"):
        cli("export", kind, kind)
    for stage in ("repartition", "train"):
        cli(stage, "--force")


def test_an_unfinished_train_of_format_1_resumes(stored):
    (stored / "train/stage.json").unlink()
    assert "Resuming train" in cli("train").stderr


def test_a_setting_that_a_stored_run_lacks_was_off(stored):
    assert "cutout was 0 and is now 0.5" in error_of("train", "--set", "cutout=0.5", code=3)
    assert resolve({"recipe": "fast", "subset": "worst"}, {}).cutout == 0


@pytest.mark.parametrize("name", ["protosemi-run.json", "split/stage.json"])
def test_a_newer_format_is_a_clear_error(name, finished):
    path = Path("runs/default") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert "format version 2" in error_of("report")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").resolve(),)


def test_loading_runs_no_code(finished, folder):
    torch.save(Trap(), "weights.pt")
    assert "Cannot load weights.pt" in error_of(
        "run", "--data", folder, "--backbone", "weights.pt", "--architecture", ARCHITECTURE, "--run", "a"
    )
    np.save("objects.npy", np.array([Trap()]), allow_pickle=True)
    assert "array of numbers" in error_of("predict", "objects.npy")
    options = ["warmup", "--subset", "worst", *cifar(Path("cifar")), "--run", "b"]
    torch.save(Trap(), "cifar/CIFAR-10_human.pt")
    assert "more than arrays" in error_of(*options)
    Path("cifar/cifar-10-batches-py/batches.meta").write_bytes(pickle.dumps(Trap()))
    assert "not a whole CIFAR file" in error_of(*options)
    torch.save(Trap(), "runs/default/train/checkpoint.safetensors")
    assert "damaged" in error_of("predict", "test.npy", code=3)
    assert not Path("sprung").exists()
