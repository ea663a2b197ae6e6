import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import timm
import torch
from helpers import ARCHITECTURE, blobs, cli, photos
from safetensors.torch import save_file

if find_spec("playwright"):  # The CUDA tests must run on a cluster that lacks it.
    from browser import browser, open_page  # noqa: F401  # Fixtures.


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    for name in ("PROTOSEMI_RUN", "PROTOSEMI_DATA_DIR"):
        os.environ.pop(name, None)
    os.environ["PROTOSEMI_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    # Tiny tensors gain nothing from threads, and results are bit for bit only at one thread count.
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    return blobs(Path())


@pytest.fixture
def finished(data):
    cli("run", *data.options)
    return data


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """Options for a tiny timm model from a local file, so that no test needs a network."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model(ARCHITECTURE).state_dict(), path)
    return ["--backbone", path, "--architecture", ARCHITECTURE, "--image-size", 32, "--set", "min_epoch_steps=6"]


@pytest.fixture
def folder():
    return photos(Path("photos"))
