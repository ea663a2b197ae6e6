"""Shapes of data: tiny, skewed, clean, blank, voted on, and wide."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT, blobs, cli, error_of, labels_of, result_of, text_table, write_labels
from safetensors.numpy import load_file

MIXMATCH = ["--set", "targets=mixmatch", "--set", "views=2"]
NETWORK_JUDGE = ["--set", "judges=[network]", "--set", "noise_model=false"]


@pytest.mark.parametrize("more", [[], [*MIXMATCH, *NETWORK_JUDGE]])
def test_clean_labels_are_left_alone(more):
    result = result_of("run", *blobs(Path(), noise=0).options, *more)
    assert result["split"]["unconfident"] <= 1 and result["report"]["label_issues"] <= 1
    assert result["eval"]["accuracy"] > 0.95


def test_clean_labels_of_look_alike_classes_are_mostly_left_alone():
    random, truth = np.random.default_rng(0), np.arange(2400) % 30
    centres = random.standard_normal((30, 16))
    centres[10:] = centres[10] + 0.15 * centres[10:]
    np.save("train.npy", centres[truth] + 0.3 * random.standard_normal((2400, 16)))
    write_labels("labels.csv", truth)
    cli("run", "--data", "train.npy", "--labels", "labels.csv", *SHORT)
    changed = labels_of()[["corrected_label", "predicted_label"]].ne(truth.astype(str), axis=0).mean()
    assert changed["corrected_label"] < 0.08 and changed["predicted_label"] > 0.25


def test_without_any_confident_sample_classes_keep_their_labels():
    np.save("train.npy", np.zeros((4, 3), dtype=np.float32))
    write_labels("labels.csv", ["a", "b", "a", "b"])
    assert "do not predict the labels" in cli("run", "--data", "train.npy", "--labels", "labels.csv", *SHORT).stderr
    assert labels_of()["corrected_label"].tolist() == ["a", "b", "a", "b"]
    assert np.isfinite(load_file("runs/default/train/scores.safetensors")["prototypes"]).all()


@pytest.mark.parametrize("sizes", [(570, 30), (400, 150, 50, 15, 6)])
def test_rare_classes_are_not_relabelled_away(sizes):
    data = blobs(Path(), sizes, noise=0.02, spread=1)
    cli("run", *data.options)
    rarest = sorted(set(data.truth))[-1]
    right_and_rare = (data.truth == rarest) & (data.given == rarest)
    assert (labels_of()["corrected_label"][right_and_rare] == rarest).mean() > 0.8
    counts = pd.read_csv("runs/default/report/classes.csv").set_index("class")
    assert (counts["kept"] + counts["lost"]).to_dict() == pd.Series(data.given).value_counts().to_dict()


def test_a_few_hundred_rows_end_no_worse_than_warmup():
    data = blobs(Path(), (60,) * 5, noise=0.35, spread=1)
    result = result_of("run", *data.options[: -len(SHORT)])
    assert result["eval"]["accuracy"] >= result["warmup"]["test_accuracy"]
    assert (labels_of()["corrected_label"] != data.truth).mean() < 0.12


@pytest.mark.parametrize(("copies", "jitter"), [(5, 0.1), (40, 0)])
def test_copies_do_not_vouch_for_a_wrong_label(copies, jitter):
    data = blobs(Path(), (40, 40, 40))
    vectors = np.load("train.npy").repeat(copies, axis=0)
    np.save("train.npy", vectors + jitter * np.random.default_rng(0).standard_normal(vectors.shape))
    write_labels("labels.csv", data.given.repeat(copies))
    cli("run", *data.options)
    assert (labels_of()["corrected_label"] != data.truth.repeat(copies)).mean() < 0.04


@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (128, 129), (30, 30, 1)])
@pytest.mark.parametrize("more", [[], MIXMATCH])
def test_tiny_and_awkward_sizes_score_every_row(sizes, more):
    data = blobs(Path(), sizes, noise=0)
    cli("run", *data.options, *more)
    table = labels_of()
    assert table["label_score"].between(0, 1).sum() == sum(sizes)
    assert table["corrected_label"].tolist() == data.given.tolist()


def test_test_classes_are_mapped_by_name(finished):
    is_kept = text_table("test.csv")["label"] != "ant"
    np.save("test.npy", np.load("test.npy")[is_kept])
    write_labels("test.csv", text_table("test.csv")["label"][is_kept])
    assert result_of("eval")["balanced_accuracy"] > 0.95
    write_labels("test.csv", ["yak", *text_table("test.csv")["label"][1:]])
    assert "lacks: 'yak'" in error_of("eval")


@pytest.mark.parametrize("seed", range(3))
def test_renaming_classes_changes_only_names(seed):
    odd = np.random.default_rng(seed).permutation(["2", "10", "007", "NA", "None"]).tolist()
    cli("run", *blobs(Path(), (30,) * 5, seed=seed).options, "--run", "plain")
    data = blobs(Path(), (30,) * 5, odd, seed=seed)
    cli("run", *data.options)
    renaming = dict(zip(["ant", "bee", "cat", "dog", "elk"], odd, strict=True))
    assert labels_of("plain").replace(renaming).iloc[:, :-1].equals(labels_of().iloc[:, :-1])
    assert labels_of()["given_label"].tolist() == data.given.tolist()
    for name, column in (("split/partition", "label"), ("eval/predictions", "label"), ("report/classes", "class")):
        assert set(text_table(f"runs/default/{name}.csv")[column]) == set(odd)


@pytest.mark.parametrize("blank", ["", '""'])
def test_blank_labels_get_a_suggestion(blank, data):
    is_blank = np.arange(180) % 3 == 2
    Path("labels.csv").write_text("\n".join(["label", *np.where(is_blank, blank, data.given)]) + "\n")
    cli("run", *data.options)
    blanks = labels_of()[is_blank]
    assert set(blanks["noise_type"]) == {"unlabelled"} and not blanks["is_label_issue"].any()
    assert (blanks["corrected_label"] == data.truth[is_blank]).mean() > 0.95


def test_votes_are_evidence_in_columns_or_repeated_rows():
    data, random = blobs(Path(), (200, 200, 200), spread=3), np.random.default_rng(1)
    votes = pd.DataFrame({
        f"vote_{voter}": np.where(random.random(600) < rate, random.choice(data.truth, 600), data.truth)
        for voter, rate in enumerate((0.9, 0.9, 0.05))
    }).mask(random.random((600, 3)) < 0.1, "").assign(vote_9="")  # fmt: skip
    votes.to_csv("labels.csv", index=False)
    cli("run", *data.options)
    table = labels_of()
    write_labels("labels.csv", table["given_label"])
    cli("run", *data.options, "--run", "majority")
    wrong = [(labels_of(run)["corrected_label"] != data.truth).mean() for run in ("runs/default", "majority")]
    assert wrong[0] < 0.7 * wrong[1]
    long = votes.reset_index(names="row").melt("row", var_name="annotator", value_name="label")
    long.to_csv("labels.csv", index=False)
    cli("run", *data.options, "--run", "long")
    assert labels_of("long")["label_score"].equals(table["label_score"])


def test_many_classes_store_nothing_of_rows_times_classes():
    data = blobs(Path(), (6,) * 400, [f"c{n}" for n in range(400)], noise=0.1, spread=0.2)
    cli("run", *data.source, *SHORT)
    assert (labels_of()["corrected_label"] != data.truth).mean() < 0.05
    assert (
        max(array.size for path in Path("runs").rglob("*.safetensors") for array in load_file(path).values())
        < 2400 * 40
    )


def test_a_zero_row_and_any_scale_work(data):
    vectors = np.load("train.npy").astype(np.float64) * 1e7
    vectors[5] = 0
    np.save("train.npy", np.asfortranarray(vectors))
    cli("run", *data.source, *SHORT)
    assert (labels_of()["corrected_label"] == data.truth).mean() > 0.97


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda vectors: np.where(np.arange(180)[:, None] == 17, np.nan, vectors), "in row '17'"),
        (lambda vectors: vectors[:170], "180 rows below its header, but there are 170"),
        (lambda vectors: vectors[:, 0], "shape (180,)"),
        (lambda vectors: np.zeros((180, 20_000), dtype=np.int8), "limit of 16,384"),
        (lambda vectors: vectors[:, :8], "test set has 16 dimensions"),
    ],
)
def test_bad_embeddings_are_refused(change, cause, data):
    np.save("train.npy", change(np.load("train.npy")))
    assert cause in error_of("run", *data.options)


def test_one_class_no_images_and_too_many_classes_are_refused(data):
    write_labels("labels.csv", ["ant"] * 180)
    assert "only the class 'ant'" in error_of("run", *data.source)
    Path("empty/cats").mkdir(parents=True)
    assert "holds no images" in error_of("run", "--data", "empty")
    np.save("train.npy", np.ones((20_001, 2), dtype=np.float32))
    write_labels("labels.csv", range(20_001))
    assert "limit of 20,000" in error_of("run", *data.source)
