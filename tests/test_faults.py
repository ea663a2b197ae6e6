"""Kills, full disks, edits and rivals: nothing finished is lost, and nothing stale is mixed in."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PROGRAM, STAGES, TINY_PAPER, cifar, cli, contents, error_of, labels_of, result_of, write_labels

from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.training import schedule

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def stopped_at(line, stop, *args):
    """Sends `stop` once the command prints `line`, and returns its exit code and the rest of its log."""
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  # Background shells ignore it.
    with subprocess.Popen(
        [*PROGRAM, *map(str, args)], stderr=subprocess.PIPE, text=True, preexec_fn=restore
    ) as process:
        assert any(line in printed for printed in process.stderr)
        process.send_signal(stop)
        rest = process.stderr.read()
    return process.returncode, rest


@posix
@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_killed_at_random_moments_ends_as_an_unbroken_one(stage, data):
    options = map(str, [*data.options, "--warmup-epochs", 2])
    subprocess.run([sys.executable, Path(__file__).with_name("kill_at_random.py"), stage, "8", *options], check=True)


@posix
@pytest.mark.parametrize(("recipe", "stop"), [("paper", "SIGKILL"), ("quick", "SIGINT"), ("fast", "SIGTERM")])
def test_a_forced_run_on_images_resumes_bit_for_bit(recipe, stop):
    options = ["--subset", "worst", "--recipe", recipe, *cifar(Path("cifar")), *TINY_PAPER, "--epochs", 7]
    options += ["--set", "min_epoch_steps=4", "--set", "repartition_epochs=3", "--device", "cpu"]
    cli("run", *options)
    unbroken = contents("runs/default", "*.safetensors")
    code, log = stopped_at("Epoch 3/7", getattr(signal, stop), "run", *options, "--force")
    assert code != 0 and "Traceback" not in log
    assert result_of("status")["stages"]["train"] == "unfinished"
    assert "unfinished train" in error_of("train", "--epochs", 9, code=3)
    log = cli("run", *options, "--force").stderr
    assert "warmup is up to date" in log and "Resuming train" in log
    assert contents("runs/default", "*.safetensors") == unbroken


def test_nan_stops_training_and_keeps_the_last_good_checkpoint(data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schedule, "rate", lambda config, time: 0.01 if time < 2 else 1e30)
        assert "NaN in epoch 3" in error_of("run", *data.options)
    assert "Resuming train after epoch 2" in cli("run").stderr


@posix
@pytest.mark.parametrize("stage", ["split", "repartition", "train", "report"])
def test_a_full_disk_is_a_clear_error_and_spares_earlier_stages(stage, finished):
    import resource

    before, limits = contents("runs/default"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        message = error_of(stage, "--force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write" in message
    assert not list(Path("runs").rglob("*.partial"))
    assert {name: content for name, content in before.items() if not name.startswith(stage)}.items() <= contents(
        "runs/default"
    ).items()
    cli("run")
    assert contents("runs/default", "labels.csv") == {"report/labels.csv": before["report/labels.csv"]}


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs permissions that bind this user")
def test_a_read_only_folder_is_a_clear_error(data):
    Path("locked").mkdir(mode=0o555)
    assert "Cannot write to" in error_of("run", *data.options, "--run", "locked")


def test_a_cut_off_checkpoint_is_named(finished):
    checkpoint = Path("runs/default/warmup/checkpoint.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:2000])
    assert "checkpoint.safetensors is missing, damaged or edited" in error_of("split", "--force", code=3)
    assert result_of("status")["stages"]["split"] == "done"
    Path("runs/default/warmup/stage.json").unlink()
    assert "checkpoint.safetensors is damaged" in error_of("warmup")
    cli("warmup", "--force")


def test_a_second_writer_is_refused(finished):
    with RunFolder(Path("runs/default")).locked():
        rival = subprocess.run([*PROGRAM, "repartition"], capture_output=True, text=True)
        assert result_of("status")["next"] is None
    assert rival.returncode == 3 and "Another command is writing" in rival.stderr


@pytest.mark.parametrize("edited", ["labels", "data"])
def test_edits_after_warmup_are_noticed(edited, finished):
    if edited == "labels":
        write_labels("labels.csv", np.roll(finished.given, 1))
    else:
        np.save("train.npy", np.load("train.npy")[::-1])
    for command in (["split"], ["train"], ["run"], ["export", "manifest", "clean.csv"]):
        assert f"the {edited} changed" in error_of(*command, code=3)
    assert f"the {edited} changed" in cli("report").stderr
    assert result_of("status")["next"].startswith("protosemi warmup --force")


def test_force_with_bad_input_loses_nothing(finished):
    before = contents("runs/default")
    write_labels("test.csv", ["yak"] * 90)
    assert "'yak'" in error_of("run", "--force")
    assert contents("runs/default") == before


def test_a_run_and_its_data_can_move(finished):
    before = labels_of()
    Path("elsewhere").mkdir()
    for name in ("runs", "train.npy", "labels.csv", "test.npy", "test.csv"):
        shutil.move(name, "elsewhere")
    run = ["--run", "elsewhere/runs/default"]
    assert "does not exist" in cli("report", *run).stderr
    assert labels_of("elsewhere/runs/default").equals(before)
    places = ["--data", "elsewhere/train.npy", "--labels", "elsewhere/labels.csv"]
    places += ["--test-data", "elsewhere/test.npy", "--test-labels", "elsewhere/test.csv"]
    assert "train is up to date" in cli("train", *run, *places).stderr
    assert cli("run", *run).stderr.count("is up to date") == 5


def test_a_folder_of_other_files_is_not_taken_for_a_run(data):
    assert "not a run folder" in error_of("run", *data.options, "--run", ".")


def test_a_new_test_set_does_not_inherit_labels_and_a_bad_one_is_not_kept(finished):
    np.save("other.npy", np.load("test.npy")[::-1, :8])
    assert "needs a CSV of its labels" in error_of("eval", "--test-data", "other.npy")
    assert "8 dimensions" in error_of("eval", "--test-data", "other.npy", "--test-labels", "test.csv")
    assert result_of("status")["next"] is None


@posix
def test_data_and_weights_may_be_links_to_nameless_blobs(data, folder, backbone):
    Path("train.npy").symlink_to(Path("train.npy").rename("blob"))
    cli("warmup", *data.options)
    Path("tiny.safetensors").symlink_to(shutil.copy(backbone[1], "weights-blob"))
    cli("run", "--data", folder, *backbone, "--run", "images")
    cli("run", "--backbone", "tiny.safetensors", "--run", "images")
    cli("export", "model", "model", "--run", "images")
