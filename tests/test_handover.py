"""What protosemi writes, opened by the real libraries that users take it to."""

import json
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import COLOURS, cli, error_of, labels_of, photos, result_of, text_table
from label_studio_server import label_studio
from torchvision.datasets import ImageFolder

from protosemi_cli import api


@pytest.fixture
def with_splits(backbone):
    photos(Path("data/train")), photos(Path("data/test"), 5, seed=1)
    cli("run", "--data", "data", *backbone)


def test_an_exported_model_predicts_without_its_run_or_the_cache(with_splits, monkeypatch):
    expected = text_table(result_of("predict", "data/test")["out"]).set_index("id").sort_index()
    cli("export", "model", "model")
    shutil.rmtree("runs")
    monkeypatch.setenv("PROTOSEMI_CACHE_DIR", str(Path("empty").resolve()))
    found = text_table(result_of("predict", "data/test", "--model", "model")["out"]).set_index("id").sort_index()
    assert found["p(red)"].astype(float).tolist() == pytest.approx(expected["p(red)"].astype(float).tolist(), abs=1e-4)
    assert api.predict("model", ["data/test/blue/04.png"])["predicted_label"].tolist() == ["blue"]
    assert "not a folder that" in error_of("predict", "data/test", "--model", "data")


def test_the_onnx_file_names_its_classes_in_sorted_order(finished):
    cli("export", "onnx", "model")
    assert json.loads(onnx.load("model/model.onnx").metadata_props[0].value) == ["ant", "bee", "cat"]


def test_exported_embeddings_have_ids_and_run_again(with_splits):
    cli("export", "embeddings", "vectors")
    table = text_table("vectors/train.csv").set_index("id")
    assert len(np.load("vectors/train.npy")) == len(table) == 60 and len(np.load("vectors/test.npy")) == 15
    assert table["label"].to_dict() == labels_of()["corrected_label"].to_dict()
    assert (
        result_of("run", "--data", "vectors/train.npy", "--labels", "vectors/train.csv", "--run", "again")["report"][
            "corrected"
        ]
        == 0
    )


def test_torchvision_and_hugging_face_load_an_export_with_its_splits(with_splits):
    cli("export", "folders", "clean")
    assert (len(ImageFolder("clean/train")), ImageFolder("clean/test").classes) == (60, sorted(COLOURS))
    loaded = pytest.importorskip("datasets").load_dataset("imagefolder", data_dir="clean", cache_dir="cache")
    assert loaded.num_rows == {"train": 60, "test": 15}
    for sample in loaded["train"]:
        colour = "red green blue".split()[np.asarray(sample["image"]).mean((0, 1)).argmax()]  # noqa: SIM905
        assert loaded["train"].features["label"].int2str(sample["label"]) == colour


def test_fiftyone_gets_the_findings_and_its_tags_come_back(with_splits):
    fiftyone = pytest.importorskip("fiftyone")
    dataset = api.to_fiftyone("runs/default")
    suspects = dataset.match_tags("train").match(fiftyone.ViewField("is_label_issue")).sort_by("protosemi_id")
    assert (len(dataset), len(suspects)) == (75, 6)
    ids = suspects.values("protosemi_id")[:3]
    for name, tag in zip(ids, ("accept", "drop", "label:blue"), strict=True):
        dataset.match(fiftyone.ViewField("protosemi_id") == name).tag_samples(tag)
    assert api.decisions_from_fiftyone("runs/default", dataset) == 3
    assert labels_of()["corrected_label"][ids].tolist() == ["red", "", "blue"]


def test_label_studio_takes_the_tasks_and_its_export_comes_back(with_splits):
    with label_studio() as request:
        cli("export", "label-studio", "studio")
        project = request("projects", title="Review", label_config=Path("studio/config.xml").read_text())["id"]
        imported = request(f"projects/{project}/import", json.loads(Path("studio/tasks.json").read_text()))
        assert (imported["task_count"], imported["prediction_count"]) == (6, 6)
        tasks = request(f"projects/{project}/export?exportType=JSON&download_all_tasks=true")[:2]
        for task, label in zip(tasks, ("blue", "(drop this sample)"), strict=True):
            choice = {"from_name": "label", "to_name": "sample", "type": "choices", "value": {"choices": [label]}}
            request(f"tasks/{task['id']}/annotations", result=[choice])
        Path("export.json").write_text(json.dumps(request(f"projects/{project}/export?exportType=JSON")))
    assert result_of("report", "--decisions", "export.json")["reviewed"] == 2
    assert labels_of()["corrected_label"][[task["data"]["sample_id"] for task in tasks]].tolist() == ["blue", ""]


def test_tensorboard_reads_the_curves(data):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    cli("run", *data.options, "--tensorboard")
    curve = events.EventAccumulator("runs/default/tensorboard").Reload().Scalars("loss")
    assert [point.value for point in curve] == pytest.approx(
        text_table("runs/default/train/metrics.csv")["loss"].astype(float)
    )


def test_the_latex_tables_go_into_a_paper_as_they_are(data):
    for run, options in enumerate((["--seed", 0], ["--seed", 1], ["--set", "rate=0"])):
        cli("run", *data.options, *options, "--truth", "truth.csv", "--run", f"runs/{run}")
    cli("report", "runs/0", "runs/1", "runs/2")
    table = Path("comparison/table1.tex").read_text()
    assert all(part in table for part in (r"\toprule", r"\textbf{", "(n=2)", "rate=0.0 &")) and "Table 1" not in table
    assert "width=32" not in table and text_table("comparison/findings.csv")["n"].tolist() == ["2", "1"]
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile them")
    inputs = "".join(
        rf"\input{{{path}}}" for path in (*Path("comparison").glob("*.tex"), *Path("runs/0").rglob("*.tex"))
    )
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], check=True)


def test_the_version_is_the_packages():
    assert cli("--version").stdout == f"protosemi {version('protosemi')}\n"


def test_the_cache_keeps_precisions_apart_and_clears_only_its_own(folder, backbone, monkeypatch):
    monkeypatch.setenv("PROTOSEMI_CACHE_DIR", str(Path("cache").resolve()))
    for precision in ("auto", "float32"):
        options = ["--set", f"precision={precision}", "--device", "cpu", "--run", precision]
        assert "Embedding 60 images" in cli("warmup", "--data", folder, *backbone, *options).stderr
    Path("cache/mine.txt").touch()
    assert result_of("cache")["bytes"]["embeddings"] > 0
    cli("cache", "--clear")
    assert [path.name for path in Path("cache").rglob("*") if path.is_file()] == ["mine.txt"]
