"""The six stages and how they chain."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from helpers import (
    PROGRAM,
    STAGES,
    TINY_PAPER,
    cifar,
    cli,
    contents,
    error_of,
    labels_of,
    result_of,
    text_table,
    write_labels,
)


def test_the_demo_corrects_injected_noise_and_ends_with_the_table():
    result = cli("demo")
    assert "Injected symmetric:0.4 label noise" in result.stderr
    assert "correction accuracy" in result.stdout.strip().splitlines()[-1]
    found = result_of("report", "--run", "runs/demo")["detection"]
    assert found["wrong_after"] < 0.08 < 0.3 < found["wrong_before"]


@pytest.mark.parametrize("recipe", ["pretrained", "paper", "quick"])
def test_stages_one_by_one_equal_run(recipe, data):
    images = ["--subset", "worst", *cifar(Path("cifar")), *TINY_PAPER, "--set", "min_epoch_steps=2"]
    options = ["--recipe", recipe, *(data.options if recipe == "pretrained" else images)]
    cli("run", *options, "--run", "whole")
    for stage in STAGES:
        cli(stage, *(options if stage == "warmup" else []))
    for pattern in ("*.safetensors", "*.csv"):
        assert contents("whole", pattern) == contents("runs/default", pattern)


def test_wrong_labels_are_found_and_listed_most_suspect_first(finished):
    table = labels_of()
    assert table["given_label"].tolist() == finished.given.tolist()
    assert (table["corrected_label"] == finished.truth).mean() > 0.98
    assert (table["is_label_issue"] == (finished.given != finished.truth)).mean() > 0.98
    assert set(table["noise_type"][~table["is_label_issue"]]) == {"clean"}
    assert set(table["noise_type"][table["is_label_issue"]]) <= {"factual", "ambiguous", "unresolved"}
    assert pd.read_csv("runs/default/report/labels.csv")["label_score"].is_monotonic_increasing
    assert result_of("eval")["balanced_accuracy"] > 0.95


def test_run_skips_what_is_up_to_date(finished):
    assert cli("run").stderr.count("is up to date") == 5
    assert cli("run", *finished.options).stderr.count("is up to date") == 5
    assert result_of("status")["next"] is None


def test_a_stage_called_too_early_names_what_comes_first(data):
    assert "protosemi warmup" in error_of("split", code=3)
    assert not Path("runs").exists()
    cli("warmup", *data.options)
    assert "protosemi split" in error_of("train", code=3)
    assert result_of("status")["next"] == "protosemi split --run runs/default"


def test_cheap_work_is_redone_and_expensive_work_needs_force(finished):
    trained = contents("runs/default/train")
    assert result_of("repartition", "--alpha", 0.99, "--beta", 0.98)["alpha"] == 0.99
    assert result_of("status")["stages"]["train"] == "stale"
    assert "--force" in error_of("train", code=3)
    assert "stale" in error_of("eval", code=3)
    assert "seed was 0 and is now 1" in error_of("run", "--seed", 1, code=3)
    assert contents("runs/default/train") == trained
    assert yaml.safe_load(Path("runs/default/config.yaml").read_text())["seed"] == 0
    cli("train", "--force")
    assert contents("runs/default/train") != trained


def test_a_refused_train_leaves_the_run_up_to_date(finished):
    for command in ("train", "run"):
        assert "alpha was auto" in error_of(command, "--alpha", 0.99, code=3)
    assert result_of("status")["next"] is None


def test_train_takes_other_epochs_without_a_new_warmup(finished):
    assert result_of("train", "--epochs", 6, "--force")["epochs"] == 6
    assert "warmup is up to date" in cli("run").stderr


def test_from_shares_a_warmup_between_simultaneous_runs(data):
    cli("warmup", *data.options, "--run", "base")
    cli("split", "--run", "base")
    before = contents("base")
    sweeps = [
        subprocess.Popen(
            [*PROGRAM, "repartition", "--from", "base", "--run", f"a{alpha}", "--alpha", alpha, "--json"],
            stdout=subprocess.PIPE,
        )
        for alpha in ("0.5", "0.99")
    ]
    wide, narrow = (json.loads(sweep.communicate()[0]) for sweep in sweeps)
    assert wide["small_circle"] > narrow["small_circle"]
    cli("train", "--run", "a0.5")
    assert contents("base") == before
    cli("run", *data.options, "--alpha", 0.5)
    assert contents("a0.5/train", "*.safetensors") == contents("runs/default/train", "*.safetensors")
    assert "cannot be shared" in error_of("run", "--from", "base", "--run", "b", "--seed", 3, code=3)


@pytest.mark.parametrize(
    ("ablation", "zones", "epochs"),
    [
        ("no-repartition", set(), 4),
        ("no-small", {"ring"}, 4),
        ("no-ring", {"small"}, 4),
        ("no-semi", set(), 1),
        ("cross-entropy", set(), 4),
    ],
)
def test_ablations(ablation, zones, epochs, data):
    result = result_of("run", *data.options, "--ablation", ablation)
    assert set(text_table("runs/default/repartition/partition.csv")["zone"]) - {"confident", "outside"} == zones
    assert result["train"]["epochs"] == epochs
    assert ("confident" in text_table("runs/default/train/metrics.csv")) == (
        ablation not in ("no-semi", "cross-entropy")
    )


def test_the_first_epoch_uses_the_stored_partition_and_later_ones_split_anew():
    options = ["--subset", "worst", *cifar(Path("cifar")), *TINY_PAPER, "--alpha", 0.9, "--beta", 0.9]
    stored = result_of("run", *options)["repartition"]
    once = pd.read_csv("runs/default/train/metrics.csv").dropna()
    assert once["confident"].iloc[0] == stored["confident"] != once["confident"].iloc[1]
    assert set(once["corrected"]) == {stored["corrections"]} != {0}
    cli("train", "--force", "--set", "repartition_epochs=2")
    assert pd.read_csv("runs/default/train/metrics.csv")["confident"].iloc[-1] > once["confident"].iloc[1]


def test_test_and_true_labels_change_no_training(finished):
    before = labels_of()
    write_labels("test.csv", text_table("test.csv")["label"][::-1])
    result = cli("run", "--truth", "truth.csv")
    assert "train is up to date" in result.stderr and "eval is up to date" not in result.stderr
    assert result_of("eval")["accuracy"] < 0.5 and "best_accuracy" not in result_of("eval")
    cli("run", *finished.options, "--truth", "truth.csv", "--run", "other")
    assert labels_of("other").equals(before)
    assert contents("other", "*.safetensors").keys() == contents("runs/default", "*.safetensors").keys()
    assert contents("other", "scores.safetensors") == contents("runs/default", "scores.safetensors")


def test_without_a_test_set_eval_gives_an_estimate_and_says_so(data):
    result = result_of("run", *data.source, "--val-fraction", 0.25, "--set", "min_epoch_steps=8")["eval"]
    assert result["accuracy"] is None and result["estimated_accuracy"] > 0.9
    assert result["label_agreement"] == pytest.approx((data.given == data.truth).mean(), abs=0.02)
    held_out = text_table("runs/default/warmup/samples.csv")["role"] == "val"
    assert held_out.sum() == 45
    assert result["val_accuracy"] == pytest.approx((data.given == data.truth)[held_out].mean(), abs=0.05)
    assert "estimate" in cli("eval").stdout and "estimate" in cli("report").stdout


def test_held_out_labels_teach_nothing(data):
    cli("run", *data.options, "--val-fraction", 0.25)
    held_out = (text_table("runs/default/warmup/samples.csv")["role"] == "val") & (pd.RangeIndex(180) > 20)
    write_labels("labels.csv", pd.Series(data.given).mask(held_out, "ant"))
    cli("run", *data.options, "--val-fraction", 0.25, "--run", "other")
    losses = [text_table(f"{run}/train/metrics.csv")["loss"].tolist() for run in ("runs/default", "other")]
    assert losses[0] == losses[1]


def test_flags_beat_the_config_file_which_beats_the_recipe(data, monkeypatch):
    monkeypatch.setenv("PROTOSEMI_RUN", "chosen")
    Path("my.yaml").write_bytes("\ufeffepochs: 3\r\nwidth: 8\r\nrate: 5e-4\r\nseed: 4\r\n".encode())
    cli("warmup", *data.source, "--config", "my.yaml", "--set", "width=9", "--seed", 5)
    settings = yaml.safe_load(Path("chosen/config.yaml").read_text())
    assert [settings[key] for key in ("recipe", "epochs", "rate", "width", "seed")] == ["pretrained", 3, 5e-4, 9, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "epoks=3"], "Unknown setting 'epoks'. Valid: ablation, alpha"),
        (["--alpha", 0.8, "--beta", 0.9], "beta <= alpha"),
        (["--recipe", "slow"], "'paper', 'pretrained', 'quick'"),
        (["--ablation", "none-such"], "no-repartition, no-small"),
        (["--recipe", "paper"], "--recipe pretrained"),
        (["--noise", "loud:0.2"], "symmetric, asymmetric, instance"),
        (["--subset", "rand4"], "aggre, rand1"),
        (["--device", "tpu"], "Valid: auto"),
        (["--config", "absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_settings_are_refused_with_the_valid_ones(options, cause, data):
    assert cause in error_of("run", *data.source, *options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: &x [1]\nb: *x", "aliases"),
        ("seed: 1\nseed: 2", "twice"),
        ("#" * 300_000, "256 KiB"),
        ("a: !!python/name:os.getcwd", "not valid"),
    ],
    ids=["alias", "repeated", "large", "code"],
)
def test_a_bad_config_file_is_refused(text, cause, data):
    Path("my.yaml").write_text(text)
    assert cause in error_of("run", *data.source, "--config", "my.yaml")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_without_a_gpu_is_a_clear_error(data):
    assert "--device cuda is not available" in error_of("warmup", *data.options, "--device", "cuda")


def test_a_long_cpu_run_is_announced_in_its_first_steps():
    command = [*PROGRAM, "warmup", "--subset", "worst", *map(str, cifar(Path("cifar"))), "--device", "cpu"]
    with subprocess.Popen(
        [*command, "--set", "batch_size=4", "--set", "min_epoch_steps=9999"], stderr=subprocess.PIPE, text=True
    ) as process:
        lines = [process.stderr.readline() for _ in range(2)]
        process.kill()
    assert "all 600 epochs will take about" in lines[1] and "--recipe quick" in lines[1]


def test_help_and_completion_load_no_heavy_library(monkeypatch):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "run", "--help"], capture_output=True, text=True
    )
    assert "--alpha" in imports.stdout
    assert not {"torch", "pandas", "numpy"} & {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    for name, value in {
        "_PROTOSEMI_COMPLETE": "complete_bash",
        "COMP_WORDS": "protosemi rep",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert subprocess.run(PROGRAM, capture_output=True, text=True).stdout.split() == ["repartition", "report"]
