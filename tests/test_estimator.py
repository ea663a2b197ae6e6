from pathlib import Path

import numpy as np
import pytest
from helpers import SHORT_SETTINGS, contents, labels_of
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from protosemi_cli import ProtoSemiClassifier


def estimator(**parameters):
    return ProtoSemiClassifier(settings=SHORT_SETTINGS, **parameters)


@parametrize_with_checks([estimator()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_gives_the_command_lines_table_and_writes_and_prints_nothing(finished, capfd, monkeypatch):
    monkeypatch.setenv("PROTOSEMI_CACHE_DIR", str(Path("cache").resolve()))
    before = contents(".")
    table = estimator().fit(np.load("train.npy"), finished.given).issues_.sort_index()
    assert table["corrected_label"].tolist() == labels_of()["corrected_label"].tolist()
    assert table["label_score"].tolist() == pytest.approx(labels_of()["label_score"].tolist(), abs=1e-5)
    assert contents(".") == before and tuple(capfd.readouterr()) == ("", "")


def test_it_works_in_a_pipeline_under_cross_validation(data):
    scores = cross_val_score(make_pipeline(StandardScaler(), estimator()), np.load("train.npy"), data.given, cv=3)
    assert scores.mean() == pytest.approx((data.given == data.truth).mean(), abs=0.03)


def test_it_takes_decisions_when_fitted_and_afterwards(data):
    codes = np.unique(data.given, return_inverse=True)[1]
    model = estimator().fit(np.load("train.npy"), codes, decisions={0: 2, 1: None})
    table = model.update({2: 1}).issues_.sort_index()
    assert table["decision"][:4].tolist() == ["relabel", "drop", "relabel", ""]
    assert table["corrected_label"][[0, 2]].tolist() == [2, 1]
    with pytest.raises(ValueError, match="'7'"):
        model.update({3: 7})
