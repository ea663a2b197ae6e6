"""After training: predictions, the cleaned data, the model and Label Studio."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import (
    COLOURS,
    TINY_PAPER,
    blobs,
    cli,
    contents,
    error_of,
    labels_of,
    photos,
    result_of,
    text_table,
    write_labels,
)
from PIL import Image
from safetensors.numpy import load_file


@pytest.fixture
def cleaned(folder, backbone):
    cli("run", "--data", folder, *backbone)
    return folder


def test_predict_gives_labels_and_probabilities_that_agree_with_eval(finished):
    table = pd.read_csv(result_of("predict", "test.npy")["out"])
    assert (
        table["predicted_label"].tolist() == text_table("runs/default/eval/predictions.csv")["predicted_label"].tolist()
    )
    chances = table[["p(ant)", "p(bee)", "p(cat)"]]
    assert np.allclose(chances.sum(axis=1), 1, atol=1e-5) and np.allclose(chances.max(axis=1), table["probability"])


def test_predict_judges_a_labelled_batch_and_names_new_classes(finished):
    trained, names = contents("runs/default/train"), text_table("test.csv")["label"]
    write_labels("next.csv", ["bee", "yak", *names[2:]])
    result = result_of("predict", "test.npy", "--labels", "next.csv", "--out", "next-labels.csv")
    table = text_table("next-labels.csv").set_index("id")
    assert result["unseen_classes"] == ["yak"]
    assert table["corrected_label"][table["is_label_issue"] == "True"].to_dict() == {"0": "ant", "1": "yak"}
    assert contents("runs/default/train") == trained


def test_with_very_many_classes_predict_lists_runners_up():
    cli("run", *blobs(Path(), (3,) * 210, [f"c{n}" for n in range(210)], noise=0).options)
    table = pd.read_csv(result_of("predict", "test.npy")["out"])
    assert len(table.columns) == 13 and (table["probability"] >= table["runner_up_1_probability"]).all()


def test_predict_takes_an_image_a_flat_folder_or_class_folders(cleaned):
    photos(Path("new"), each=6, seed=3)
    for path, expected in (("new/red/05.png", ["red"]), ("new/red", ["green"] * 2 + ["red"] * 4)):
        assert text_table(result_of("predict", path)["out"])["predicted_label"].tolist() == expected
    assert result_of("predict", "new")["label_issues"] == 6
    np.save("vectors.npy", np.ones((2, 64)))
    assert "holds embeddings, but the run needs images" in error_of("predict", "vectors.npy")


def test_predict_and_export_wait_for_train(data):
    cli("warmup", *data.options)
    assert "protosemi split" in error_of("predict", "test.npy", code=3)
    assert "protosemi split" in error_of("export", "model", "out", code=3)


def test_an_exported_manifest_is_clean_data_for_a_new_run(cleaned, backbone):
    Path("decisions.csv").write_text("id,decision,label\nred/07.png,drop,\n")
    cli("export", "manifest", "out/clean.csv", "--decisions", "decisions.csv")
    result = result_of("run", "--data", "out/clean.csv", *backbone, "--run", "again")["report"]
    assert (result["samples"], result["label_issues"]) == (59, 0)


@pytest.mark.parametrize(
    "link", [[], pytest.param(["--link"], marks=pytest.mark.skipif(os.name != "posix", reason="links"))]
)
def test_exported_folders_hold_each_image_under_its_corrected_class(link, cleaned):
    before = contents(cleaned)
    cli("export", "folders", "clean", *link)
    assert sorted(contents("clean", "*.png").values()) == sorted(before.values()) and contents(cleaned) == before
    for path in Path("clean").glob("*/*"):
        assert np.asarray(Image.open(path)).mean((0, 1)) == pytest.approx(COLOURS[path.parent.name], abs=6)
        assert path.is_symlink() == bool(link)


def test_a_class_name_cannot_leave_the_exported_folder(folder, backbone):
    odd = {"red": "../up", "green": "a/b", "blue": "NUL"}
    pd.DataFrame([(path, odd[path.parent.name]) for path in folder.glob("*/*")], columns=["path", "label"]).to_csv(
        "list.csv", index=False
    )
    cli("run", "--data", "list.csv", *backbone)
    cli("export", "folders", "clean")
    assert sorted(path.name for path in Path("clean").glob("*/")) == ["%2E.%2Fup", "%4EUL", "a%2Fb"]


def test_nothing_is_written_over_inputs_or_other_files(finished):
    before = contents(".")
    for command in (["export", "manifest"], ["predict", "test.npy", "--out"]):
        assert "inputs" in error_of(*command, "labels.csv", "--force")
        assert "--force" in error_of(*command, "truth.csv")
        assert "belongs to the run" in error_of(*command, "runs/default/config.yaml", "--force")
    assert "not an empty folder" in error_of("export", "model", "runs", "--force")
    assert contents(".") == before


def test_folders_are_never_exported_in_place(cleaned):
    for out in (cleaned, cleaned / "clean"):
        assert "inputs" in error_of("export", "folders", out)


@pytest.mark.parametrize("recipe", ["pretrained", "quick"])
def test_the_onnx_model_gives_predicts_probabilities(recipe, folder, backbone):
    options = backbone if recipe == "pretrained" else [*TINY_PAPER, "--set", "min_epoch_steps=4"]
    cli("run", "--data", folder, "--recipe", recipe, *options, "--set", "precision=float32")
    assert result_of("export", "onnx", "model")["onnx_difference"] < 1e-3
    description = json.loads(Path("model/model.json").read_text())
    size, share = description["framing"]["size"], description["framing"]["crop_pct"]
    margin = 24 * (1 - size / int(size / share)) / 2
    image = Image.open(folder / "red/05.png").resize(
        (size, size), Image.BICUBIC, (margin, margin, 24 - margin, 24 - margin)
    )
    (chances,) = onnxruntime.InferenceSession("model/model.onnx").run(None, {"inputs": np.float32([image])})[0]
    table = pd.read_csv(result_of("predict", folder / "red/05.png")["out"])
    assert chances == pytest.approx([table[f"p({name})"][0] for name in description["classes"]], abs=1e-3)
    assert any("classifier" in name for name in load_file("model/model.safetensors"))


def test_label_studio_tasks_go_out_and_its_export_comes_back(cleaned):
    cli("export", "label-studio", "studio")
    tasks, view = json.loads(Path("studio/tasks.json").read_text()), ElementTree.parse("studio/config.xml")
    (result,), choices = tasks[0]["predictions"][0]["result"], view.find("Choices")
    assert len(tasks) == 6 and tasks[0]["data"][view.find("Image").get("value")[1:]].startswith("data:image/jpeg")
    assert (result["from_name"], result["to_name"]) == (choices.get("name"), view.find("Image").get("name"))
    assert result["value"]["choices"] == [labels_of()["corrected_label"][tasks[0]["data"]["sample_id"]]]

    def answer(label, **more):
        return {"result": [result | {"value": {"choices": [label]}}], "was_cancelled": False, **more}

    given, suggested = ([task["data"][key] for task in tasks] for key in ("given_label", "suggested_label"))
    answers = [
        [answer(suggested[0])],
        [answer(given[1], updated_at="2026-02-01T00:00:00Z"), answer(suggested[1], updated_at="2026-01-01T00:00:00Z")],
        [answer(choices[-1].get("value"))],
        [answer(given[3], was_cancelled=True)],
        [],
    ]
    Path("export.json").write_text(
        json.dumps([task | {"annotations": made} for task, made in zip(tasks, answers, strict=False)])
    )
    cli("report", "--decisions", "export.json")
    assert [labels_of()["decision"][task["data"]["sample_id"]] for task in tasks] == [
        "accept",
        "keep",
        "drop",
        "",
        "",
        "",
    ]
    assert result_of("export", "label-studio", "rest")["samples"] == 3
    Path("min.json").write_text('[{"sample_id": "red/00.png", "label": "red"}]')
    assert "not JSON-MIN" in error_of("report", "--decisions", "min.json")
