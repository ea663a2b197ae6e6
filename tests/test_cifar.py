"""The built-in data: subsets, downloads and injected noise."""

import hashlib
import os
import pickle
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_PAPER, blobs, cifar, cli, contents, error_of, result_of, text_table

from protosemi_cli.data import cifar as source

BRIEF = [*TINY_PAPER, "--warmup-epochs", 1, "--set", "batch_size=100"]
KEYS = {"aggre": "aggre_label", "rand1": "random_label1", "rand2": "random_label2", "rand3": "random_label3"}
KEYS |= {"worst": "worse_label", "clean": "clean_label", "noisy": "noisy_label", "clean100": "clean_label"}


def samples():
    return text_table("runs/default/warmup/samples.csv")


@pytest.mark.parametrize("subset", KEYS)
def test_each_subset_trains_on_its_own_labels(subset):
    count = 100 if subset in ("noisy", "clean100") else 10
    result = result_of("warmup", "--subset", subset, *cifar(Path("cifar"), count), *BRIEF)
    human = torch.load(f"cifar/CIFAR-{count}_human.pt", weights_only=False)
    assert [result["classes"].index(name) for name in samples()["given_label"]] == human[KEYS[subset]].tolist()


def test_noisy100_runs_to_a_report_beside_the_papers_table():
    assert "25096" in cli("run", "--subset", "noisy100", *cifar(Path("cifar"), 100, 200), *BRIEF).stdout


def test_images_in_another_row_order_are_refused():
    options = cifar(Path("cifar"))
    path = Path("cifar/cifar-10-batches-py/data_batch_2")
    batch = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps({key: values[::-1] for key, values in batch.items()}, protocol=2))
    assert "row order" in error_of("warmup", "--subset", "worst", *options)


@pytest.fixture
def site(monkeypatch):
    """The small CIFAR-10 on a loopback server, under `first/` and `mirror/`."""
    cifar(Path("original"))
    shutil.make_archive("site/mirror/cifar-10-python", "gztar", "original", "cifar-10-batches-py")
    shutil.copy("original/CIFAR-10_human.pt", "site/mirror")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path("site").resolve()))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sites = tuple(f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("first", "mirror"))
    remotes = {
        field: replace(
            remote, sites=sites, sha256=hashlib.sha256(Path("site/mirror", remote.name).read_bytes()).hexdigest()
        )
        for field, remote in (("images", source.CIFAR10.images), ("human_labels", source.CIFAR10.human_labels))
    }
    monkeypatch.setitem(source.SUBSETS, "worst", (replace(source.CIFAR10, **remotes), "worse_label"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield Path("site")
    server.shutdown()
    server.server_close()


def test_the_mirror_stands_in_for_a_missing_or_wrong_file(site):
    (site / "first").mkdir()
    (site / "first/cifar-10-python.tar.gz").write_text("not it")
    cli("download", "--subset", "worst", "--data-dir", "got")
    assert contents("original").items() <= contents("got").items()
    assert "Downloading" not in cli("download", "--subset", "worst", "--data-dir", "got").stderr


def test_first_use_downloads_and_a_failure_says_what_to_put_where(site):
    shutil.move(site / "mirror", "by-hand")
    message = error_of("warmup", "--subset", "worst", "--data-dir", "got")
    assert all(part in message for part in ("cifar-10-python.tar.gz", "CIFAR-10_human.pt", str(Path("got").resolve())))
    assert not contents("got")
    shutil.copytree("by-hand", "got", dirs_exist_ok=True)
    assert result_of("warmup", "--subset", "worst", "--data-dir", "got", *BRIEF)["samples"] == 100


@pytest.mark.parametrize(("kind", "rate"), [("symmetric", 0.3), ("asymmetric", 0.4), ("instance", 0.4)])
def test_injected_noise_has_its_conventional_rate(kind, rate):
    data = blobs(Path(), (1000,) * 4, noise=0)
    result = cli("warmup", *data.options, "--noise", f"{kind}:0.4")
    wrong = (samples()["given_label"] != data.truth).mean()
    assert wrong == pytest.approx(rate, abs=0.025)
    assert f"{wrong:.2%} of the labels are now wrong" in result.stderr
    assert samples()["true_label"].tolist() == data.truth.tolist()
    given = samples()["given_label"]
    cli("warmup", "--force", "--seed", 1)
    assert samples()["given_label"].equals(given)
    cli("warmup", "--force", "--noise-seed", 1)
    assert not samples()["given_label"].equals(given)


def test_asymmetric_noise_on_cifar_follows_the_look_alikes():
    def mistakes(subset, count):
        cli("warmup", "--subset", subset, *cifar(Path(subset), count), *BRIEF, "--noise", "asymmetric:1", "--force")
        return {true: given for true, given in samples()[["true_label", "given_label"]].to_numpy() if true != given}

    assert mistakes("clean", 10) == {
        "truck": "automobile",
        "bird": "airplane",
        "cat": "dog",
        "dog": "cat",
        "deer": "horse",
    }
    assert mistakes("clean100", 100) == {f"c{n}": f"c{(n + 20) % 100}" for n in range(100)}


@pytest.mark.skipif(
    "PROTOSEMI_TEST_CIFAR" not in os.environ, reason="set PROTOSEMI_TEST_CIFAR to a folder with CIFAR-10N"
)
def test_the_real_files_have_the_published_noise():
    data = source.Cifar("worst", os.environ["PROTOSEMI_TEST_CIFAR"]).training_set()
    assert data.inputs.shape == (50_000, 32, 32, 3)
    assert np.mean(data.given() != data.truth) == pytest.approx(0.4021, abs=1e-4)
