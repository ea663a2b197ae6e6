from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import COLOURS, labels_of

from protosemi_cli import api

SHORT = {"epochs": 4, "min_epoch_steps": 8, "width": 32, "rate": 0.02}


def test_arrays_give_the_same_table_as_the_command_line(finished):
    state = torch.get_rng_state()
    table = api.find_label_issues(np.load("train.npy"), finished.given, **SHORT).sort_index()
    for column in ("corrected_label", "is_label_issue", "label_score", "noise_type"):
        assert table[column].tolist() == pytest.approx(labels_of()[column].tolist())
    assert torch.equal(state, torch.get_rng_state())


def test_numbers_blanks_and_votes_come_back_as_they_went_in(data):
    given, truth = (np.unique(names, return_inverse=True)[1] for names in (data.given, data.truth))
    votes = np.stack([given, given], axis=1).astype(float)
    votes[:10] = votes[::2, 0] = votes[1::2, 1] = np.nan
    table = api.find_label_issues(torch.tensor(np.load("train.npy")), votes, "kept", **SHORT).sort_index()
    assert table["given_label"][:10].isna().all() and (table["corrected_label"] == truth).mean() > 0.95
    Path("kept").rename("moved")
    assert (api.predict("moved", np.load("train.npy"))["predicted_label"] == truth.astype(str)).mean() > 0.95
    assert api.predict("moved", np.load("train.npy"), given)["is_label_issue"].sum() == pytest.approx(
        (given != truth).sum(), abs=3
    )
    assert len(api.run("moved")) == 180


def test_images_work_as_an_array(backbone):
    truth = np.arange(60) % 3
    images = np.random.default_rng(0).normal(np.array(list(COLOURS.values()))[truth, None, None], 10, (60, 12, 12, 3))
    settings = {"backbone": backbone[1], "architecture": backbone[3], "image_size": 32, **SHORT}
    table = api.find_label_issues(images.astype(np.uint8), [1, *truth[1:]], **settings)
    assert table.index[table["is_label_issue"]].tolist() == [0]


def test_bad_input_raises_the_same_clear_errors():
    with pytest.raises(api.ProtosemiError, match="3 inputs and 2 labels"):
        api.find_label_issues(np.ones((3, 2)), [0, 1])
    with pytest.raises(api.ProtosemiError, match="Unknown setting 'epoks'"):
        api.find_label_issues(np.eye(2), [0, 1], epoks=1)
