"""Duplicates, leaks, junk, twin classes and annotators, and what export does with them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SHORT,
    blobs,
    cli,
    error_of,
    labels_of,
    photos,
    result_of,
    scene,
    text_table,
    write_decisions,
    write_labels,
)
from PIL import Image, ImageEnhance, ImageFilter

COPIES = {
    "exact.png": lambda image: image,
    "resized.png": lambda image: image.resize((60, 60)),
    "recompressed.jpg": lambda image: image,
    "cropped.png": lambda image: image.crop((5, 3, 93, 91)),
}
SPOILT = {
    "blank": lambda image: Image.new("RGB", image.size, "white"),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.12),
    "washed out": lambda image: Image.blend(image, Image.new("RGB", image.size, "white"), 0.85),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "tiny": lambda image: image.resize((12, 12)),
}


@pytest.fixture
def scenes():
    return photos(Path("data/train"), 24, draw=scene)


def test_copies_name_the_one_to_keep_and_their_conflicts(scenes, backbone):
    for number, (name, change) in enumerate(COPIES.items(), start=10):
        change(Image.open(scenes / f"red/{number}.png")).save(scenes / ("blue" if number == 11 else "red") / name)
    result = result_of("run", "--data", scenes, *backbone)["report"]
    assert labels_of().query("duplicate_of != ''")["duplicate_of"].to_dict() == {
        "red/exact.png": "red/10.png",
        "blue/resized.png": "red/11.png",
        "red/recompressed.jpg": "red/12.png",
        "red/cropped.png": "red/13.png",
    }
    assert result["duplicate_groups_in_conflict"] == 1
    Path("overruled.csv").write_text("id,decision,issue\nred/cropped.png,keep,duplicate\n")
    assert (
        result_of("export", "folders", "clean", "--drop", "duplicates", "--decisions", "overruled.csv")["dropped"] == 3
    )


def test_a_hold_out_splits_no_group_of_copies():
    data = blobs(Path(), dimensions=64, spread=1.5)
    np.save("train.npy", np.load("train.npy").repeat(2, axis=0) + np.random.default_rng(0).normal(0, 0.02, (360, 64)))
    write_labels("labels.csv", data.given.repeat(2))
    cli("warmup", *data.source, *SHORT, "--val-fraction", 0.3)
    roles = text_table("runs/default/warmup/samples.csv")["role"].to_numpy().reshape(-1, 2)
    assert (roles[:, 0] == roles[:, 1]).all() and (roles == "val").mean() == pytest.approx(0.3, abs=0.02)


def test_spoilt_images_are_named_kept_as_labelled_and_not_trained_on(scenes, backbone):
    for number, spoil in enumerate(SPOILT.values(), start=10):
        spoil(Image.open(scenes / f"green/{number}.png")).save(scenes / f"green/{number}.png")
    cli("run", "--data", scenes, *backbone, "--image-size", 96, "--corrections", "likely")
    flagged = labels_of().query("quality_issue != ''").sort_index()
    assert flagged["quality_issue"].tolist() == list(SPOILT) and set(flagged["corrected_label"]) == {"green"}
    assert (text_table("runs/default/warmup/samples.csv")["role"] == "low-quality").sum() == 5


def test_quality_is_judged_against_the_data_set(scenes, backbone):
    for path in scenes.glob("*/*"):
        SPOILT["dark"](Image.open(path)).save(path)
    assert result_of("run", "--data", scenes, *backbone)["report"]["low_quality"] == 0


@pytest.mark.parametrize(("clusters", "fewest_flagged"), [(2, 25), (30, 15)])  # Scattered junk is flagged in part.
def test_off_topic_samples_are_flagged_and_never_relabelled_and_a_rare_class_is_not(clusters, fewest_flagged):
    data, random = blobs(Path(), (200, 200, 200, 12), noise=0.04, spread=0.8, dimensions=64), np.random.default_rng(1)
    junk = 2 * random.standard_normal((clusters, 64))[np.arange(30) % clusters] + 0.8 * random.standard_normal((30, 64))
    np.save("junk.npy", junk), np.save("train.npy", np.vstack([np.load("train.npy"), junk]))
    write_labels("labels.csv", [*data.given, *random.choice(["ant", "bee", "cat"], 30)])
    cli("run", *data.options, "--corrections", "likely")
    flagged = labels_of().query("is_off_topic == 'True'")
    assert len(flagged) >= fewest_flagged and flagged.index.min() >= 612
    assert labels_of()["off_topic_score"].astype(float).nsmallest(30).index.min() >= 612
    assert flagged["corrected_label"].equals(flagged["given_label"])
    assert (text_table("runs/default/repartition/partition.csv")["zone"][flagged.index] == "unused").all()
    assert result_of("predict", "junk.npy")["off_topic"] >= fewest_flagged
    assert result_of("predict", "test.npy")["off_topic"] <= 3
    cli("report", "--decisions", write_decisions({flagged.index[-1]: "ant"}))
    assert labels_of()["is_off_topic"][flagged.index[-1]] == "False"


def test_twin_classes_are_named_and_merged_with_their_decisions():
    data = blobs(Path(), (120,) * 3, names=["car", "bee", "cat"], noise=0.05)
    write_labels("labels.csv", np.where((data.given == "car") & (np.arange(360) % 3 == 0), "automobile", data.given))
    assert "--merge automobile=car" in cli("run", *data.options).stdout
    twins = text_table("runs/default/report/classes.csv").set_index("class")["overlaps_with"]
    assert twins.to_dict() == {"automobile": "car", "bee": "", "car": "automobile", "cat": ""}
    cli("report", "--decisions", write_decisions({0: "automobile"}))
    assert result_of("run", "--force", "--merge", "automobile=car")["report"]["classes"] == ["bee", "car", "cat"]
    assert labels_of().loc[0, ["decision", "corrected_label"]].tolist() == ["relabel", "car"]


def test_annotators_get_their_accuracy_and_confusions():
    data, random = blobs(Path(), (150,) * 3, noise=0.05), np.random.default_rng(1)
    confused = np.where((data.truth == "cat") & (random.random(450) < 0.6), "bee", data.truth)
    votes = pd.DataFrame({"vote_1": data.truth, "vote_2": data.given, "vote_3": confused})
    votes.to_csv("labels.csv", index=False)
    cli("run", *data.options)
    table = pd.read_csv("runs/default/report/annotators.csv", index_col="annotator").sort_index()
    assert table["estimated_accuracy"].tolist() == pytest.approx(votes.eq(data.truth, axis=0).mean(), abs=0.02)
    assert table["usual_confusions"]["vote_3"].startswith("cat as bee") and table["is_unreliable"]["vote_3"]


@pytest.fixture
def leaky(scenes, backbone):
    photos(Path("data/test"), 10, seed=1, draw=scene), photos(Path("data/val"), 3, seed=2, draw=scene)
    shutil.copy(scenes / "red/10.png", "data/test/red/exact.png")
    Image.open(scenes / "red/11.png").resize((70, 70)).save("data/test/red/resized.jpg")
    return cli("run", "--data", "data", *backbone, "--corrections", "likely").stdout


def test_the_test_set_is_checked_and_left_as_it_is(leaky):
    table = text_table("runs/default/report/test.csv").set_index("id")
    assert table.query("leaked_from != ''")["leaked_from"].to_dict() == {
        "test/red/exact.png": "train/red/10.png",
        "test/red/resized.jpg": "train/red/11.png",
    }
    assert {name[-6:] for name in table.query("is_label_issue == 'True'").index} == {"00.png", "01.png"}
    assert table["corrected_label"].equals(table["given_label"])
    assert "Test accuracy: 81.2% (95% interval" in leaky and "Without leaks: 80.0%" in leaky


def test_export_has_every_split_and_a_leak_leaves_the_training_side(leaky):
    assert "Valid: duplicates" in error_of("export", "folders", "clean", "--drop", "junk")
    result = result_of("export", "folders", "parent/clean", "--drop", "leaks,off-topic")
    assert result["splits"] == {"train": 70, "test": 32, "val": 9} and len(list(Path("parent").rglob("*.png"))) == 110
    changes = text_table("parent/clean/changes.csv")
    assert changes.query("change == 'dropped'")["reason"].tolist() == ["also in the test set"] * 2
    assert (changes["change"] == "relabelled").sum() == 6 and set(changes["split"]) == {"train"}
    cli("export", "manifest", "clean.csv")
    assert {"split", "label_score", "confidence", "duplicate_of"} < set(text_table("clean.csv"))


def test_exported_links_survive_a_move(folder, backbone):
    Path("project").mkdir()
    cli("run", "--data", folder.rename("project/photos"), *backbone)
    cli("export", "folders", "project/clean", "--link")
    links = list(Path("project").rename("moved").glob("clean/*/*"))
    assert len(links) == 60 and all(link.is_symlink() and link.exists() for link in links)
