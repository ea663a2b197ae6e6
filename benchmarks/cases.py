"""Labelled embeddings to compare on, in groups. `docs/benchmarks.md` says what the data folder holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize


@dataclass(frozen=True)
class Case:
    train: np.ndarray
    given: np.ndarray
    truth: np.ndarray
    test: np.ndarray
    test_truth: np.ndarray

    def rows(self, rows: np.ndarray) -> "Case":
        """The test set keeps the classes that are left."""
        tested = np.isin(self.test_truth, self.given[rows]) & np.isin(self.test_truth, self.truth[rows])
        return Case(self.train[rows], self.given[rows], self.truth[rows], self.test[tested], self.test_truth[tested])

    def sample(self, count: int, random: np.random.Generator) -> "Case":
        return self.rows(random.permutation(len(self.given))[:count])

    def among(self, *classes: str) -> "Case":
        return self.rows(np.flatnonzero(np.isin(self.given, classes) & np.isin(self.truth, classes)))

    def thinned(self, shares: dict[str, float], random: np.random.Generator) -> "Case":
        return self.rows(np.flatnonzero(random.random(len(self.truth)) < pd.Series(self.truth).map(shares)))

    def mapped(self, features: Callable[[np.ndarray], np.ndarray]) -> "Case":
        return replace(self, train=features(self.train), test=features(self.test))


def full(folder: Path, labels: str, edition: str = "cifar10") -> Case:
    given, truth, test = (
        pd.read_csv(folder / edition / f"{name}.csv")["label"].to_numpy(object) for name in (labels, "truth", "test")
    )
    return Case(np.load(folder / edition / "train.npy"), given, truth, np.load(folder / edition / "test.npy"), test)


def real(name: str, labels: str, flipped: float, folder: Path, random: np.random.Generator) -> Case:
    """A flip goes to any other class."""
    given, truth, test = (
        pd.read_csv(folder / "real" / name / f"{part}.csv", dtype=str, keep_default_na=False)["label"].to_numpy(object)
        for part in (labels, "truth", "test")
    )
    classes, codes = np.unique(given, return_inverse=True)
    others = classes[(codes + random.integers(1, len(classes), len(codes))) % len(classes)]
    given = np.where(random.random(len(given)) < flipped, others, given)
    train, tested = (np.load(folder / "real" / name / part).astype(np.float32) for part in ("x.npy", "test.npy"))
    return Case(train, given, truth, tested, test)


def gaussian(random: np.random.Generator) -> Case:
    """Features that say nothing."""
    features, labels = random.standard_normal((3000, 64), np.float32), random.choice(list("abcdefghij"), 3000)
    return Case(features[:2000], *[labels[:2000].astype(object)] * 2, features[2000:], labels[2000:])


def wine(random: np.random.Generator) -> Case:
    features, labels = load_wine(return_X_y=True)
    train, test = np.split(random.permutation(len(labels)), [140])
    return Case(
        features[train], *[labels[train].astype(str).astype(object)] * 2, features[test], labels[test].astype(str)
    )


def long_tail(case: Case, random: np.random.Generator, flat_top: int = 0) -> Case:
    classes = random.permutation(np.unique(case.truth))
    shares = [1.0] * flat_top + list(np.geomspace(0.15 if flat_top else 0.5, 0.01, len(classes) - flat_top))
    return case.thinned(dict(zip(classes, shares, strict=True)), random)


def lightened(case: Case, random: np.random.Generator) -> Case:
    return replace(case, given=np.where(random.random(len(case.given)) < 0.12, case.given, case.truth))


def projected(case: Case, random: np.random.Generator, dimensions: int = 24) -> Case:
    projection = random.standard_normal((case.train.shape[1], dimensions), dtype=np.float32)
    return case.mapped(lambda features: features @ projection)


def copied(case: Case, copies: int, random: np.random.Generator) -> Case:
    """As when a set is augmented after it was labelled."""
    case = case.rows(np.repeat(np.arange(len(case.given)), copies))
    jitter = 0.5 * case.train.std(0) * random.standard_normal(case.train.shape, dtype=np.float32)
    return replace(case, train=case.train + jitter)


def model_labelled(case: Case, random: np.random.Generator) -> Case:
    """By a weak classifier, which errs only on hard rows."""
    weak, count = projected(case, random).mapped(normalize), len(case.given) // 10
    model = LogisticRegression(C=10, max_iter=1000).fit(weak.train[-count:], case.truth[-count:])
    return replace(case, given=model.predict(weak.train)).rows(np.arange(4000))


def one_confusion(case: Case, random: np.random.Generator) -> Case:
    is_wrong = (case.truth == "truck") & (random.random(len(case.truth)) < 0.3)
    return replace(case, given=np.where(is_wrong, "automobile", case.truth))


def digits(rate: float, to_next: bool, random: np.random.Generator) -> Case:
    pixels, truth = load_digits(return_X_y=True)
    wrong = (truth + (1 if to_next else random.integers(1, 10, len(truth)))) % 10
    given = np.where(random.random(len(truth)) < rate, wrong, truth).astype(str).astype(object)
    train, test = np.split(random.permutation(len(truth)), [1300])
    truth, pixels = truth.astype(str).astype(object), pixels.astype(np.float32)
    return Case(pixels[train], given[train], truth[train], pixels[test], truth[test])


Maker = Callable[[Path, np.random.Generator], Case]
FULL: dict[str, Maker] = {
    "aggre": lambda folder, _: full(folder, "aggre"),
    "rand1": lambda folder, _: full(folder, "rand1"),
    "worst": lambda folder, _: full(folder, "worst"),
    "cifar100": lambda folder, _: full(folder, "shuffled", "cifar100"),
    "clean": lambda folder, _: full(folder, "truth"),
}
CUT: dict[str, Maker] = {
    "1,000 rows, worst": lambda folder, random: full(folder, "worst").sample(1000, random),
    "1,000 rows, rand1": lambda folder, random: full(folder, "rand1").sample(1000, random),
    "100 classes, 10,000 rows": lambda folder, random: full(folder, "shuffled", "cifar100").sample(10_000, random),
    "4:1, rand1": lambda folder, random: (
        full(folder, "rand1").among("cat", "dog").thinned({"cat": 0.6, "dog": 0.15}, random)
    ),
    "300 rows, worst": lambda folder, random: full(folder, "worst").sample(300, random),
    "300 rows, aggre": lambda folder, random: full(folder, "aggre").sample(300, random),
    "3,000 rows, rand2": lambda folder, random: full(folder, "rand2").sample(3000, random),
    "cat or dog, worst": lambda folder, random: full(folder, "worst").among("cat", "dog").sample(2000, random),
    "car or truck, rand1": lambda folder, random: (
        full(folder, "rand1").among("automobile", "truck").sample(2000, random)
    ),
    "95:5, rand1": lambda folder, random: (
        full(folder, "rand1").among("cat", "dog").thinned({"cat": 0.6, "dog": 0.03}, random)
    ),
    "long tail, rand1": lambda folder, random: long_tail(full(folder, "rand1"), random),
    "long tail, 32,000 rows": lambda folder, random: long_tail(full(folder, "rand1"), random, flat_top=6),
    "24 dimensions, 32,000 rows": lambda folder, random: projected(
        full(folder, "rand1").sample(32_000, random), random
    ),
    "light noise": lambda folder, random: lightened(full(folder, "rand1").sample(5000, random), random),
    "100 classes, 3,000 rows": lambda folder, random: full(folder, "shuffled", "cifar100").sample(3000, random),
    "30% of trucks as cars": lambda folder, random: one_confusion(full(folder, "truth").sample(5000, random), random),
    "model-labelled": lambda folder, random: model_labelled(full(folder, "truth"), random),
    "24 dimensions, worst": lambda folder, random: projected(full(folder, "worst").sample(3000, random), random),
    "ten near-copies of 1,000 rows": lambda folder, random: copied(
        full(folder, "rand1").sample(1000, random), 10, random
    ),
    "digit pixels, 30% symmetric": lambda _, random: digits(0.3, False, random),
    "digit pixels, 30% to the next": lambda _, random: digits(0.3, True, random),
}
CLEAN_CUT: dict[str, Maker] = {
    "300 rows of CIFAR-10": lambda folder, random: full(folder, "truth").sample(300, random),
    "1,000 rows of CIFAR-100": lambda folder, random: full(folder, "truth", "cifar100").sample(1000, random),
    "CIFAR-10 in 12 dimensions": lambda folder, random: projected(
        full(folder, "truth").sample(5000, random), random, 12
    ),
    "500 rows of agnews": lambda folder, random: real("agnews", "truth", 0, folder, random).sample(500, random),
    "150 rows of agnews": lambda folder, random: real("agnews", "truth", 0, folder, random).sample(150, random),
    "150 rows of yoruba": lambda folder, random: real("yoruba", "truth", 0, folder, random).sample(150, random),
    "Gaussian features": lambda _, random: gaussian(random),
    "wine": lambda _, random: wine(random),
}
REAL = ("agnews", "conll", "fashion", "music", "semeval", "trec", "yoruba")
OTHER_LABELLINGS = {
    "conll": ("crowdbest", "distant", "expert", "llm", "weak"),
    "fashion": ("majority3", "majority-all"),
    "music": ("one",),
}
GROUPS: dict[str, dict[str, Maker]] = {
    "real": {name: partial(real, name, "labels", 0) for name in REAL},
    "clean": {name: partial(real, name, "truth", 0) for name in REAL},
    "flipped-3": {name: partial(real, name, "truth", 0.03) for name in REAL},
    "flipped-10": {name: partial(real, name, "truth", 0.1) for name in REAL},
    "other-labellings": {
        f"{name}, {labels}": partial(real, name, f"labels-{labels}", 0)
        for name, labellings in OTHER_LABELLINGS.items()
        for labels in labellings
    },
    "cifar": FULL,
    "cut": CUT,
    "clean-cut": CLEAN_CUT,
}
