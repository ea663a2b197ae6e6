"""From settings to a run's data sets. A new kind of source is added here."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from protosemi_cli.config import Config
from protosemi_cli.data import names, noise, probabilities
from protosemi_cli.data.cifar import Cifar
from protosemi_cli.data.dataset import MAX_CLASSES, Dataset, concatenate
from protosemi_cli.data.digits import Digits
from protosemi_cli.data.reading import Reader, Splits
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note

FEWEST_TO_REPEAT = 4


@dataclass(frozen=True)
class Source:
    """Each part is read when it is first needed, and only once."""

    config: Config

    @cached_property
    def training(self) -> Dataset:
        config, built_in = self.config, self._built_in
        if "train" not in self._splits:
            raise ProtosemiError(f"Every row of {config.labels or config.data} is marked as test or validation data.")
        data = self._splits["train"]()
        require_classes(data, may_be_unique=bool(built_in))
        if absent := [new for new in names.merges(config).values() if new not in data.classes()]:
            raise ProtosemiError(
                f"--merge names classes that the data lacks: neither {listing(absent)} nor what should join it."
            )
        if config.pred_probs:
            data = replace(data, pred_probs=probabilities.read_probabilities(Path(config.pred_probs), data, config))
        if config.noise:
            return noise.inject(data, config.noise, config.noise_seed, built_in.usual_mistakes if built_in else None)
        return data

    @cached_property
    def test(self) -> Dataset | None:
        return self.held_out[self.test_split] if self.test_split else None

    @cached_property
    def test_split(self) -> str | None:
        """The first split that has labels, `test` before `val`."""
        labelled = [split for split, data in self.held_out.items() if not data.votes.empty]
        if self.config.test_data and "test" not in labelled:
            raise ProtosemiError("The test set has no labels.")
        return min(labelled, key=lambda split: (split != "test", split != "val"), default=None)

    @cached_property
    def held_out(self) -> dict[str, Dataset]:
        """Every split but the training set."""
        config = self.config
        is_gone = config.test_data and not Path(config.data or config.pred_probs or "").exists()
        found = {} if is_gone else {split: read() for split, read in self._splits.items() if split != "train"}
        found = {split: self._unless_classless(split, data) for split, data in found.items()}
        if config.test_data:
            found["test"] = read_other(Path(config.test_data), config.test_labels, config, prefers_test=True)
        return found

    def describe_splits(self) -> None:
        for split, data in self.held_out.items():
            if data.votes.empty:
                note(
                    f"The {len(data):,} samples of `{split}` have no classes, "
                    "so they are taken as unlabelled and not scored. `protosemi predict` labels them."
                )
            elif split != self.test_split:
                note(
                    f"The {len(data):,} samples of `{split}` are neither trained nor tested on, "
                    f"since there is a `{self.test_split}` set. `export` includes them."
                )

    @cached_property
    def _built_in(self) -> Cifar | Digits | None:
        if not self.config.subset:
            return None
        return Digits() if self.config.subset == "digits" else Cifar(self.config.subset, self.config.data_dir)

    @cached_property
    def _splits(self) -> Splits:
        config, reader = self.config, Reader(config=self.config, is_training_data=True)
        if source := self._built_in:
            return {
                "train": lambda: _renamed(source.training_set().first(config.limit), config),
                "test": lambda: _renamed(source.test_set(), config),
            }
        labels = Path(config.labels) if config.labels else None
        if config.data:
            return reader.splits(Path(config.data), labels)
        return _of_probabilities(reader, Path(str(config.pred_probs)), labels)

    def _unless_classless(self, split: str, data: Dataset) -> Dataset:
        """`val/images/` looks like one class, but is only a place for files."""
        classes = data.classes()
        if len(classes) == 1 and isinstance(data.inputs, list) and classes[0] not in self.training.classes():
            return replace(data, votes=data.votes.iloc[:0])
        return data


def read_other(path: Path, labels: str | Path | None, config: Config, *, prefers_test: bool = False) -> Dataset:
    """A test set, or new data to predict. All of its splits are read, or with `prefers_test` the one to test on."""
    reader, labels = Reader(config=config, needs_labels=prefers_test), Path(labels) if labels else None
    has_only_probabilities = not (config.data or config.subset)
    splits = _of_probabilities(reader, path, labels) if has_only_probabilities else reader.splits(path, labels)
    if prefers_test and (held_out := [split for split in ("test", "val") if split in splits]):
        return splits[held_out[0]]()
    return concatenate([read() for read in splits.values()])


def require_classes(data: Dataset, may_be_unique: bool = False) -> None:
    classes = data.classes()
    if len(set(data.votes["label"])) < 2:
        found = f"only the class {data.votes['label'].iloc[0]!r}" if len(data.votes) else "no labels"
        raise ProtosemiError(
            f"The training data has {found}, and needs at least two classes. "
            "Put the images in a folder for each class, or give a CSV of labels."
        )
    if len(classes) > MAX_CLASSES:
        raise ProtosemiError(
            f"The labels name {len(classes):,} classes ({listing(classes, 3)}), more than the limit of "
            f"{MAX_CLASSES:,}. If that is the wrong column, give --label-column."
        )
    if len(data.votes) > FEWEST_TO_REPEAT and data.votes["label"].is_unique and not may_be_unique:
        raise ProtosemiError(
            f"No two samples share a label ({listing(classes, 3)}). If that is the wrong column, give --label-column."
        )


def _of_probabilities(reader: Reader, path: Path, labels: Path | None) -> Splits:
    if not path.exists():
        raise ProtosemiError(f"{path} does not exist.")
    values, _, ids = probabilities.read_values(path, reader.config)
    if ids is not None:
        raise ProtosemiError(f"Without --data, the rows of {path} match the labels by position. Leave out its ids.")
    return reader.of_array(probabilities.as_features(values), path, labels)


def _renamed(data: Dataset, config: Config) -> Dataset:
    """Built-in data under --merge and --blank-label."""
    if not (config.merge or config.blank_labels):
        return data

    def rename(old: Any) -> np.ndarray:
        return names.respell(old, data.known_classes, config)

    votes = data.votes.assign(label=rename(data.votes["label"]))
    classes = [name for name in dict.fromkeys(rename(data.known_classes)) if name]
    return replace(data, votes=votes[votes["label"] != ""], truth=rename(data.truth), known_classes=classes)
