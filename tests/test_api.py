import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import COLOURS, labels_of, picture
from helpers import SHORT_SETTINGS as SHORT

from protosemi_cli import api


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
    with pytest.raises(api.ProtosemiError, match="label_case='merge'"):
        api.find_label_issues(np.eye(4), ["a", "A", "b", "b"])
    with pytest.raises(api.ProtosemiError, match="`pred_probs` must hold probabilities"):
        api.find_label_issues(labels=[0, 1, 0, 1], pred_probs=np.ones((4, 2)))
    with pytest.raises(api.ProtosemiError, match="images of `inputs` cannot be read: 'row 0"):
        api.find_label_issues(["gone.png", "lost.png"], [0, 1])


@pytest.mark.parametrize("form", ["paths", "pillow", "hugging face", "kept"])
def test_images_work_in_each_form_and_at_mixed_sizes(form, backbone):
    random, truth = np.random.default_rng(0), np.arange(60) % 3
    images = [picture(list(COLOURS.values())[code], random, random.integers(20, 40, 2)) for code in truth]
    inputs, labels = images, [1, *truth[1:]]
    if form == "paths":
        inputs = [image.save(f"{row}.png") or Path(f"{row}.png") for row, image in enumerate(images)]
    if form == "hugging face":
        datasets = pytest.importorskip("datasets")
        inputs, labels = datasets.Dataset.from_dict({"image": images, "label": labels}), None
    settings = {"backbone": backbone[1], "architecture": backbone[3], "image_size": 32, **SHORT}
    table = api.find_label_issues(inputs, labels, "kept" if form == "kept" else None, **settings)
    assert table.index[table["is_label_issue"]].tolist() == [0] and table["suggested_label"][0] == 0
    assert Path("kept").exists() == (form == "kept")


@pytest.mark.parametrize("folder", [None, "kept"])
def test_probabilities_work_alone_and_rescue_features_that_say_nothing(folder, data):
    truth, random = np.unique(data.truth, return_inverse=True)[1], np.random.default_rng(0)
    probs = torch.tensor(4 * np.eye(3)[truth] + random.standard_normal((180, 3))).softmax(1).numpy()
    for name, inputs in enumerate((None, random.standard_normal((180, 16)))):
        table = api.find_label_issues(inputs, data.given, folder and f"{folder}{name}", pred_probs=probs, **SHORT)
        assert (table.sort_index()["corrected_label"] == data.truth).mean() > 0.95


def test_a_host_program_keeps_its_settings_and_its_allocator(folder, backbone):
    program = """
import ctypes, glob, logging, sys, warnings, numpy, torch
from PIL import Image
def settings():
    cudnn = torch.backends.cudnn
    return (Image.MAX_IMAGE_PIXELS, torch.get_num_threads(), torch.get_rng_state().tolist(), cudnn.benchmark,
            cudnn.allow_tf32, numpy.random.get_state()[1].tolist(), logging.root.level, torch.is_grad_enabled())
before, asked = settings(), []
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and asked.append(details[1]))
from protosemi_cli import api
api.run("run", data="photos", backbone=sys.argv[1], architecture=sys.argv[2], image_size=32,
        recipe="finetune", epochs=2)
assert settings() == before and "mallopt" not in asked
"""
    subprocess.run([sys.executable, "-c", program, backbone[1], backbone[3]], check=True)
