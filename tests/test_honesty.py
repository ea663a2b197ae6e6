"""No label is changed and no figure is stated without evidence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SHORT,
    SHORT_SETTINGS,
    blobs,
    cli,
    contents,
    labels_of,
    result_of,
    text_table,
    write_decisions,
    write_labels,
)
from pytest import approx

from protosemi_cli import api


def test_unrelated_labels_stay_and_the_output_says_so_first(data):
    write_labels("labels.csv", np.random.default_rng(0).choice(["common", "rare"], 180, p=[0.8, 0.2]))
    output = cli("run", *data.source, *SHORT, "--corrections", "likely").stdout
    assert output.startswith("The features do not predict the labels") and "another order" in output
    assert labels_of()["corrected_label"].equals(labels_of()["given_label"])


@pytest.mark.parametrize(("spread", "more"), [(1, []), (3, []), (1000, []), (1, ["--set", "rate=0"])])
def test_without_a_test_set_the_estimate_is_near_the_test_accuracy(spread, more):
    data = blobs(Path(), (700,) * 5, noise=0, spread=spread)
    features = np.load("train.npy")
    np.save("train.npy", features[:1500]), np.save("test.npy", features[1500:])
    write_labels("labels.csv", data.truth[:1500]), write_labels("test.csv", data.truth[1500:])
    estimate = result_of("run", *data.source, *SHORT, *more)["eval"]["estimated_accuracy"]
    tested = result_of("eval", *data.test_set)
    assert estimate == approx(tested["accuracy"], abs=0.05)
    assert tested["accuracy_low"] < tested["accuracy"] < tested["accuracy_high"]


def test_the_judges_that_are_asked_for_are_the_ones_that_judge(data):
    for run, judges in (("usual", "auto"), ("network", "[network]")):
        cli("run", *data.options, "--set", "rate=0", "--set", f"judges={judges}", "--run", run)
    assert (labels_of("usual")["corrected_label"] == data.truth).mean() > 0.97
    assert (labels_of("network")["corrected_label"] == data.truth).mean() < 0.93


def test_scales_and_a_row_number_among_the_features_change_little(data):
    features = np.load("train.npy") * np.geomspace(0.01, 100, 16, dtype="f4")
    np.save("train.npy", np.column_stack([np.arange(180, dtype="f4") * 1000, features]))
    assert "Column 0 of the features (from 0) looks like a row number" in cli("run", *data.source, *SHORT).stderr
    assert (labels_of()["corrected_label"] == data.truth).mean() > 0.97


def test_corrections_change_policy_without_retraining():
    data = blobs(Path(), (300,) * 3, noise=0, spread=2.5)
    output, trained = cli("run", *data.options).stdout, contents("runs/default/train")
    safe, likely = result_of("report"), result_of("report", "--corrections", "likely")
    assert safe["corrected"] <= 3 < likely["corrected"] and safe["only_suggested"] > 3
    assert "only suggested" in output and "A short review" in output and "α" not in output
    assert safe["wrong_left"] is None and contents("runs/default/train") == trained
    cli("export", "manifest", "clean.csv", "--corrections", "none")
    assert text_table("clean.csv")["label"].tolist() == data.given.tolist()


def test_decisions_in_the_order_of_review_refit_the_model_and_support_an_estimate():
    data = blobs(Path(), (150,) * 4, noise=0, spread=1.5, dimensions=64)
    truth = np.where(data.truth == "dog", "ant", data.truth)  # By a rule, one kind of ant is labelled bee.
    write_labels("labels.csv", np.where(data.truth == "dog", "bee", data.truth))
    cli("run", *data.source, *SHORT)
    trained = contents("runs/default/train")
    for _ in range(3):
        rows = pd.to_numeric(labels_of()["review_rank"]).nsmallest(25).index
        result = result_of("report", "--decisions", write_decisions({row: truth[row] for row in rows}))
    wrong = (labels_of()["corrected_label"] != truth).mean()
    assert wrong < 0.05 and result["corrected_by_learning"] > 80
    assert result["wrong_left_low"] <= wrong <= result["wrong_left_high"]
    assert (labels_of()["review_rank"] == "").sum() == 75 and contents("runs/default/train") == trained
    assert result_of("run", "--force")["report"]["wrong_left"] is not None
    predicted = text_table(result_of("predict", "train.npy")["out"])["predicted_label"]
    assert (predicted == truth).mean() > 0.93


def test_a_catch_all_rule_does_not_outvote_the_exact_rules():
    data, random = blobs(Path(), (200, 200, 200), spread=2.0), np.random.default_rng(0)
    exact = [np.where((data.truth == name) & (random.random(600) < 0.5), name, None) for name in ("bee", "cat")]
    votes = np.stack([*exact, np.full(600, "ant")], axis=1)
    table = api.find_label_issues(np.load("train.npy"), votes, **SHORT_SETTINGS).sort_index()
    assert (table["corrected_label"] != data.truth).mean() <= (table["given_label"] != data.truth).mean() + 0.02
