"""The CLI as users call it, and small data sets with known wrong labels."""

import json
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from typer.testing import CliRunner

from protosemi_cli.cli.app import app

ROOT = Path(__file__).parent.parent
PROGRAM = [sys.executable, "-m", "protosemi_cli"]
STAGES = ("warmup", "split", "repartition", "train", "eval", "report")
ARCHITECTURE = "test_vit"
SHORT = ["--epochs", 4, "--set", "min_epoch_steps=8", "--set", "width=32", "--set", "rate=0.02"]
SHORT_SETTINGS = {"epochs": 4, "min_epoch_steps": 8, "width": 32, "rate": 0.02}
TINY_PAPER = ["--warmup-epochs", 2, "--epochs", 4, "--set", "width=8", "--set", "batch_size=16"]
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def cli(*args, code=0):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def result_of(*args):
    return json.loads(cli(*args, "--json").stdout)


def error_of(*args, code=1):
    result = cli(*args, code=code)
    assert result.stdout == ""
    assert f"\n{result.stderr}".count("\nError: ") == 1
    return result.stderr[result.stderr.index("Error: ") :]


def text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def labels_of(run="runs/default"):
    """labels.csv, in row order where the ids are row numbers."""
    table = text_table(Path(run) / "report/labels.csv")
    table = table.assign(
        is_label_issue=table["is_label_issue"] == "True", label_score=table["label_score"].astype(float)
    )
    if table["id"].str.isdecimal().all():
        return table.set_index(table["id"].astype(int).to_numpy()).sort_index()
    return table.set_index("id", drop=False)


def contents(folder, pattern="*"):
    files = (path for path in Path(folder).rglob(pattern) if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_labels(path, names, **more):
    pd.DataFrame({"label": names, **more}).to_csv(path, index=False)


def write_decisions(labels, path="decisions.csv"):
    """`labels` maps an id to its right label, or to "" for a drop."""
    rows = [(name, "relabel" if label else "drop", label) for name, label in labels.items()]
    pd.DataFrame(rows, columns=["id", "decision", "label"]).to_csv(path, index=False)
    return path


@dataclass
class Blobs:
    given: np.ndarray
    truth: np.ndarray
    source: list
    test_set: list

    @property
    def options(self):
        return [*self.source, *self.test_set, *SHORT]


def blobs(folder, sizes=(60, 60, 60), names=None, noise=0.2, spread=0.5, seed=0, dimensions=16):
    """Gaussian classes: train.npy, labels.csv, truth.csv, test.npy and test.csv."""
    random = np.random.default_rng(seed)
    names = np.array(names or ["ant", "bee", "cat", "dog", "elk"][: len(sizes)], dtype=object)
    centres = random.standard_normal((len(sizes), dimensions))
    truth, test = random.permutation(np.repeat(np.arange(len(sizes)), sizes)), np.arange(30 * len(sizes)) % len(sizes)
    wrong = (truth + random.integers(1, len(sizes), len(truth))) % len(sizes)
    given = np.where(random.random(len(truth)) < noise, wrong, truth)
    for name, codes in (("train", truth), ("test", test)):
        scatter = spread * random.standard_normal((len(codes), dimensions))
        np.save(folder / f"{name}.npy", (centres[codes] + scatter).astype("f4"))
    for name, codes in (("labels", given), ("truth", truth), ("test", test)):
        write_labels(folder / f"{name}.csv", names[codes])
    source = ["--data", folder / "train.npy", "--labels", folder / "labels.csv"]
    test_set = ["--test-data", folder / "test.npy", "--test-labels", folder / "test.csv"]
    return Blobs(names[given], names[truth], source, test_set)


def picture(colour, random, size=(24, 24)):
    return Image.fromarray(random.normal(colour, 25, (size[1], size[0], 3)).clip(0, 255).astype(np.uint8))


def scene(colour, random, size=(96, 96)):
    """Unlike `picture`, it has shapes that survive resizing, and that no other scene shares."""
    shapes = Image.fromarray(random.normal(colour, 40, (9, 9, 3)).clip(0, 255).astype(np.uint8))
    pixels = np.asarray(shapes.resize(size, Image.Resampling.BICUBIC)) + random.normal(0, 8, (size[1], size[0], 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def photos(folder, each=20, names=tuple(COLOURS), seed=0, draw=picture):
    """Class folders of one colour each. In every class, 00.png and 01.png have the next class's colour."""
    random, colours = np.random.default_rng(seed), list(COLOURS.values())
    for code, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            draw(colours[(code + (number < 2)) % len(names)], random).save(folder / name / f"{number:02}.png")
    return folder


def cifar(folder, classes=10, count=100):
    """Small files in the official formats. A class has its own colour, and a fifth of the labels are wrong."""
    random = np.random.default_rng(0)
    colours = random.integers(40, 215, (classes, 3))

    def batch(rows):
        labels = np.arange(rows) % classes
        pixels = random.normal(colours[labels][:, :, None], 20, (rows, 3, 1024)).clip(0, 255).astype(np.uint8)
        keys = {"labels": labels} if classes == 10 else {"fine_labels": labels, "coarse_labels": labels % 20}
        return {"data": pixels.reshape(rows, -1), **{key: values.tolist() for key, values in keys.items()}}

    if classes == 10:
        names = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905
        files = {f"data_batch_{number}": batch(count // 5) for number in range(1, 6)}
        files |= {"test_batch": batch(20), "batches.meta": {"label_names": names}}
        images, keys = (
            folder / "cifar-10-batches-py",
            ["aggre_label", "worse_label", *(f"random_label{n}" for n in "123")],
        )
    else:
        files = {"train": batch(count), "test": batch(100), "meta": {"fine_label_names": [f"c{n}" for n in range(100)]}}
        images, keys = folder / "cifar-100-python", ["noisy_label"]
    images.mkdir(parents=True)
    for name, values in files.items():
        (images / name).write_bytes(pickle.dumps(values, protocol=2))
    clean = np.arange(count) % classes
    noisy = {key: np.where(random.random(count) < 0.2, random.integers(classes, size=count), clean) for key in keys}
    torch.save({"clean_label": clean, **noisy}, folder / f"CIFAR-{classes}_human.pt")
    return ["--data-dir", folder]
