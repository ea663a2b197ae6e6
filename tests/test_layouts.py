"""Data as people really have it gives the right result, or a refusal that names the cause."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COLOURS, SHORT, cli, error_of, labels_of, photos, picture, result_of, text_table, write_labels
from PIL import Image

from protosemi_cli.data import images

CLASSES = sorted(COLOURS)


@pytest.fixture
def warm_up(backbone):
    return lambda *options: result_of("warmup", *options, *backbone)


def flattened(folder):
    """The images side by side, and a table of their labels."""
    paths = sorted(photos(folder, 6, seed=len(folder.name)).glob("*/*"))
    names = [path.rename(folder / f"{path.parent.name}{path.name}").name for path in paths]
    for name in COLOURS:
        (folder / name).rmdir()
    return pd.DataFrame({"file_name": names, "label": [path.parent.name for path in paths]})


@pytest.mark.parametrize(
    ("training", "testing"),
    [
        ("Training", "Testing"), ("train", "eval"), ("train", "dev"), ("noisy_train", "clean_test"),
        ("train/train", "valid/valid"), ("archive/seg_train/seg_train", "archive/seg_test/seg_test"),
    ],
)  # fmt: skip
def test_folders_of_splits_are_never_classes(training, testing, backbone):
    photos(Path("data", training), 8), photos(Path("data", testing), 4, seed=1)
    output = cli("run", "--data", "data", *backbone).stdout
    assert "24 samples in 3 classes: 'blue', 'green', 'red'" in output and "on 12 samples" in output
    assert set(text_table(result_of("predict", "data")["out"])["given_label"]) == set(CLASSES)


def test_folders_that_may_be_splits_are_refused_with_the_choice(warm_up):
    photos(Path("data/2023"), 4), photos(Path("data/2024"), 4, seed=1)
    assert "--test-data" in (message := error_of("warmup", "--data", "data")) and "layout=classes" in message
    assert sorted(warm_up("--data", "data", "--set", "layout=classes")["classes"]) == ["2023", "2024"]


def test_one_hot_columns_are_read_and_several_ones_are_refused(warm_up):
    for split in ("train", "valid"):
        table = flattened(Path("data", split))
        one_hot = table[["file_name"]].join(pd.get_dummies(table["label"], dtype=int).add_prefix(" "))
        one_hot.to_csv(f"data/{split}/_classes.csv", index=False)
    result = warm_up("--data", "data")
    assert sorted(result["classes"]) == CLASSES and result["test_accuracy"] is not None
    assert "a column for each class" in error_of("warmup", "--data", "data", "--label-column", "red", "--force")
    one_hot.assign(**{" red": 1}).to_csv("data/train/_classes.csv", index=False)
    assert "multi-label" in error_of("warmup", "--data", "data", "--force")


SAVERS = {
    "metadata.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "list.parquet": lambda table, path: table.to_parquet(path),
    "list.xlsx": lambda table, path: table.to_excel(path, index=False),
    "list.txt": lambda table, path: table.to_csv(path, sep=" ", header=False, index=False),
    "stems.csv": lambda table, path: table.assign(id=table.pop("file_name").str[:-4]).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_manifests_in_other_formats_give_the_same_labels(name, warm_up):
    table = flattened(Path("data"))
    SAVERS[name](table.copy(), f"data/{name}")
    warm_up("--data", "data" if name.startswith("metadata") else f"data/{name}")
    assert text_table("runs/default/warmup/samples.csv")["given_label"].tolist() == table["label"].tolist()


def test_labels_may_be_an_array(data):
    np.save("y.npy", codes := np.unique(data.given, return_inverse=True)[1])
    cli("run", "--data", "train.npy", "--labels", "y.npy", *SHORT)
    assert labels_of()["given_label"].astype(int).tolist() == codes.tolist()


def test_a_column_of_splits_is_obeyed(data):
    write_labels("labels.csv", data.given, split=["train"] * 140 + ["Test"] * 30 + ["val"] * 10)
    result = cli("run", *data.source, *SHORT)
    assert len(labels_of()) == 140 and "on 30 samples" in result.stdout and "10 samples of `val`" in result.stderr


@pytest.mark.parametrize(
    ("spellings", "count"), [(("3", "3.0"), 3), (("big cat", "big\u00a0cat"), 3), (("007", "7"), 4)]
)
def test_spellings_of_one_name_are_one_class(spellings, count, data):
    write_labels("labels.csv", np.where(data.given == "cat", np.resize(spellings, 180), data.given))
    assert len(result_of("warmup", *data.source, *SHORT)["classes"]) == count


@pytest.mark.parametrize("blank", ["-1", "NA", "NaN", "n/a", "#DIV/0!"])
def test_a_label_that_means_none_is_never_silently_a_class(blank, data):
    write_labels("labels.csv", np.where(np.arange(180) % 6 == 0, blank, data.truth))
    if blank in ("-1", "NA"):
        assert f"--blank-label={blank}" in error_of("warmup", *data.source, *SHORT)
    result = result_of("warmup", *data.source, *SHORT, *([f"--blank-label={blank}"] if blank in ("-1", "NA") else []))
    assert (len(result["classes"]), result["unlabelled"]) == (3, 30)


@pytest.mark.parametrize("names", [("-1", "1", "1"), ("NA", "EU", "AS")])
def test_such_a_label_stays_where_it_is_a_class(names, data):
    write_labels("labels.csv", pd.Series(data.given).map(dict(zip(("ant", "bee", "cat"), names, strict=True))))
    assert set(result_of("warmup", *data.source, *SHORT)["classes"]) == set(names)


@pytest.mark.parametrize("name", ["unlabeled", "no_label"])
def test_a_folder_of_unlabelled_images_is_no_class(name, folder, warm_up):
    shutil.copytree(photos(Path("more"), 2, seed=1), folder / name)
    result = warm_up("--data", folder)
    assert (sorted(result["classes"]), result["unlabelled"]) == (CLASSES, 6)


def test_a_validation_folder_without_classes_is_unlabelled(backbone):
    photos(Path("data/train"), 8), flattened(Path("data/val/images"))
    assert "taken as unlabelled" in cli("run", "--data", "data", *backbone).stderr


@pytest.mark.parametrize(("kind", "suffix", "peak"), [("u2", "png", 1023), ("u2", "tif", 4095), ("i4", "tif", 4095)])
def test_deep_images_are_scaled_by_the_range_that_the_data_uses(kind, suffix, peak, warm_up):
    random = np.random.default_rng(0)
    for name, top in (("bright", peak), ("dim", peak // 4)):
        Path("data", name).mkdir(parents=True)
        for number in range(6):
            Image.fromarray(random.integers(top, size=(24, 24)).astype(kind)).save(f"data/{name}/{number}.{suffix}")
    framing = images.Framing.from_dict(warm_up("--data", "data")["framing"])
    means = [images.square(f"data/{name}/0.{suffix}", framing).mean() for name in ("bright", "dim")]
    assert means == pytest.approx([128, 32], abs=8)


def test_the_network_sees_the_whole_of_a_wide_image(backbone):
    def off_centre(colour, random):
        image = picture((128, 128, 128), random, (96, 32))
        image.paste(picture(colour, random, (28, 32)))
        return image

    cli("run", "--data", photos(Path("data"), draw=off_centre), *backbone)
    assert {name[-6:] for name in labels_of().query("is_label_issue")["id"]} == {"00.png", "01.png"}


def test_heic_is_read_with_its_extra_and_refused_without(folder, warm_up, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    for path in (folder / "red").iterdir():
        pillow_heif.from_pillow(Image.open(path)).save(path.with_suffix(".HEIC"))
        path.unlink()
    assert sorted(warm_up("--data", folder)["classes"]) == CLASSES
    monkeypatch.setattr(images, "can_read_heic", lambda: False)
    assert "`heic` extra" in error_of("warmup", "--data", folder, "--force")


def test_images_that_a_csv_leaves_out_are_counted(backbone):
    flattened(Path("data"))[::2].to_csv("half.csv", index=False)
    assert "The other 9" in cli("warmup", "--data", "data", "--labels", "half.csv", *backbone).stderr


def test_a_csv_of_texts_points_to_the_recipe():
    write_labels("texts.csv", ["a", "b"] * 5, text=[f"this is sentence number {number}" for number in range(10)])
    assert "docs/how-to.md" in error_of("run", "--data", "texts.csv")


@pytest.mark.parametrize("form", ["npy", "csv"])
def test_probabilities_stand_in_for_data(form, data):
    noise = np.random.default_rng(0).random((180, 3))
    probs = pd.get_dummies(data.truth, dtype=float) * 2 + noise
    probs = probs.div(probs.sum(axis=1), axis=0)
    np.save("probs.npy", probs), probs[["cat", "ant", "bee"]].to_csv("probs.csv", index=False)
    cli("run", "--pred-probs", f"probs.{form}", "--labels", "labels.csv", *SHORT)
    assert (labels_of()["corrected_label"] == data.truth).mean() > 0.97
