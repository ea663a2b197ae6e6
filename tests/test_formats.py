"""Stored runs keep opening, and no file that is loaded can run code."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ARCHITECTURE, ROOT, cifar, cli, error_of, labels_of, result_of, text_table, write_labels


@pytest.fixture(params=["head", "convnet", "resnet34"])
def stored(request):
    shutil.copytree(ROOT / "tests/fixtures/format-1" / request.param, "runs/default")
    return Path("runs/default")


def test_a_run_of_format_1_opens_whole(stored):
    before, predictions = labels_of(), text_table(stored / "eval/predictions.csv")
    assert result_of("status")["next"] is None
    assert cli("run").stderr.count("is up to date") == 5
    kept = ["id", "given_label", "decision"]
    assert labels_of()[kept].equals(before[kept]) and list(labels_of())[: len(before.columns)] == list(before)
    cli("report", "--corrections", "likely")
    assert (labels_of()["corrected_label"] == before["corrected_label"]).mean() > 0.7  # The label model is new.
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


def test_stored_decisions_of_format_1_are_tied_to_their_samples(stored):
    decided = labels_of().query("decision != ''")
    cli("report")
    assert len(decided) == 2 and (text_table(stored / "stored-decisions.csv")["content"] != "").all()
    np.save("reversed.npy", np.load(stored / "inputs/train.npy")[::-1])
    write_labels("reversed.csv", labels_of()["given_label"][::-1])
    cli("run", "--force", "--config", stored / "config.yaml", "--data", "reversed.npy", "--labels", "reversed.csv")
    assert labels_of()["decision"][23 - decided.index].tolist() == decided["decision"].tolist()
    assert (labels_of()["decision"] != "").sum() == 2


def test_a_run_of_format_1_reports_without_its_data(stored, monkeypatch):
    monkeypatch.setenv("PROTOSEMI_CACHE_DIR", str(Path("cache").resolve()))
    before = labels_of()
    shutil.rmtree(stored / "inputs")
    cli("report", "--corrections", "likely")
    assert labels_of()["corrected_label"].equals(before["corrected_label"])


@pytest.mark.parametrize("name", ["protosemi-run.json", "split/stage.json"])
def test_a_newer_format_is_a_clear_error(name, finished):
    path = Path("runs/default") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    assert "format version 3" in error_of("report")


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
