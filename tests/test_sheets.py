"""Manifests, labels, truth and decisions as people and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, error_of, labels_of, result_of, text_table, write_labels

SAVED = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "blank rows": lambda text: text.replace("\n", "\n\n,\n"),
    "title row": lambda text: "My labels, second try\n\n" + text,
    "headers": lambda text: text.replace("file_name,label", " File Name,Label "),
    "unusual headers": lambda text: text.replace("file_name,label", "photo,colour"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "trailing cells": lambda text: text.replace("\n", ",,\n"),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
}


@pytest.fixture
def manifest(folder):
    rows = [f"{path.as_posix()},{path.parent.name}\n" for path in sorted(folder.glob("*/*"))]
    Path("list.csv").write_text("".join(["file_name,label\n", *rows]))
    return Path("list.csv")


def test_a_manifest_saved_in_any_usual_way_is_the_same_data(manifest, backbone):
    cli("warmup", "--data", manifest, *backbone)
    clean = manifest.read_text()
    for name, save in SAVED.items():
        manifest.write_bytes(save(clean).encode())
        assert "warmup is up to date" in cli("warmup").stderr, name


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text.replace(",red", ",rosé").encode("cp1252"), "UTF-8"),
        (lambda text: text.split("\n", 1)[1].encode(), "must be a header"),
        (lambda text: text.replace(",red\n", ",red,dark\n", 1).encode(), "more cells than the header"),
        (lambda text: text.replace(",red\n", ',"red\n', 1).encode(), "quotes"),
        (lambda text: text.replace("label", "a,b").encode(), "--label-column"),
        (lambda text: text.replace("label", "label,Label").encode(), "more than one column"),
        (lambda text: (text + ",red\n").encode(), "no path in line 62"),
        (lambda text: b"file_name,label\n", "no rows"),
        (lambda text: re.sub(r"(.*png),.*", r"\1,of \1.", text).encode(), "No two samples share a label"),
        (lambda text: b"", "is empty"),
        (lambda text: b"label" + b"\n" * 16_000_100, "limit of 16,000,000 rows"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(save, cause, manifest, backbone):
    manifest.write_bytes(save(manifest.read_text()))
    assert cause in error_of("run", "--data", manifest, *backbone)


def test_other_columns_are_chosen_by_option_and_carried_along(manifest, backbone):
    table = text_table(manifest).set_axis(["where", "what"], axis=1)
    table.assign(note="=1+1", id=range(100, 160)).to_csv(manifest, index=False)
    cli("run", "--data", manifest, "--id-column", "where", "--label-column", "what", *backbone)
    assert labels_of().loc["photos/blue/01.png", ["note", "source_id"]].tolist() == ["'=1+1", "101"]


def test_a_repeated_path_counts_as_two_votes(manifest, backbone):
    manifest.write_text(manifest.read_text() + "./photos/red/00.png,green\n" * 2)
    cli("run", "--data", manifest, *backbone)
    assert len(labels_of()) == 60 and labels_of()["given_label"]["photos/red/00.png"] == "green"


def test_hugging_face_metadata_and_truth_by_another_relative_path(manifest, folder, backbone):
    (folder / "metadata.csv").write_text(manifest.read_text().replace("photos/", "").replace(",red", ",rouge"))
    Path("truth.csv").write_text("file_name,label\nphotos/red/00.png,green\nphotos/red/05.png,rouge\n")
    found = result_of("run", "--data", folder, "--truth", "truth.csv", *backbone)["report"]["detection"]
    assert (found["scored"], found["wrong_before"], found["wrong_after"]) == (2, 0.5, 0)


def test_spellings_of_one_class_are_never_silent_classes(data):
    write_labels("labels.csv", ["Cat", "cat ", *data.given[2:]])
    assert "differ only in case: 'cat', 'Cat'" in error_of("warmup", *data.options)
    assert sorted(result_of("warmup", *data.options, "--label-case", "merge")["classes"]) == ["ant", "bee", "cat"]
    assert len(result_of("warmup", *data.options, "--label-case", "keep", "--force")["classes"]) == 4


def test_labels_in_another_row_order_are_refused_until_explained(finished):
    order = np.random.default_rng(0).permutation(180)
    write_labels("labels.csv", finished.given[order], id=order)
    assert "--id-column id" in error_of("warmup")
    assert "warmup is up to date" in cli("warmup", "--id-column", "id").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,decision,label\n3,maybe,ant", "Valid: accept, keep, relabel, drop"),
        ("id,decision,label\n3,relabel,yak", "lacks: 'yak'"),
        ("id,decision,label\n3,accept,", "without a label in line 2"),
        ("id,decision,label\n3,relabel,ant\n3,relabel,bee", "twice"),
        ("id,decision,label\nx.png,drop,", "No id in"),
        ("what,ever\n1,2", "needs the columns"),
    ],
)
def test_bad_decisions_are_refused_and_not_stored(text, cause, finished):
    Path("decisions.csv").write_text(text)
    assert cause in error_of("report", "--decisions", "decisions.csv")
    assert result_of("report")["reviewed"] == 0


def test_row_numbers_must_cover_the_array_unless_named(data):
    write_labels("labels.csv", data.given[:170], id=range(170))
    assert "170 rows below its header, but there are 180" in error_of("warmup", *data.options)
    assert result_of("warmup", *data.options, "--id-column", "id")["unlabelled"] == 10


def test_metadata_without_labels_leaves_them_to_the_folders(folder, backbone):
    (folder / "metadata.csv").write_text("file_name,text\nred/00.png,a caption\nred/01.png,another\n")
    assert sorted(result_of("warmup", "--data", folder, *backbone)["classes"]) == ["blue", "green", "red"]


def test_accents_match_in_either_unicode_form(manifest, folder, backbone):
    (folder / "red/05.png").rename(folder / "red/e\u0301.png")
    manifest.write_text(manifest.read_text().replace("red/05", "red/\u00e9"), encoding="utf-8")
    assert result_of("warmup", "--data", manifest, *backbone)["samples"] == 60
