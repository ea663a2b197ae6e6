"""CIFAR-10 and CIFAR-100 with the human labels of CIFAR-N (Wei et al., 2022)."""

import codecs
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from protosemi_cli.data.cache import cache_folder
from protosemi_cli.data.dataset import Dataset, row_numbers, votes_of
from protosemi_cli.data.download import IMAGE_SITES, LABEL_SITES, Remote, ensure
from protosemi_cli.errors import ProtosemiError

RECONSTRUCT = np.empty(0).__reduce__()[0]
ARRAY_GLOBALS: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": RECONSTRUCT,
    "numpy._core.multiarray._reconstruct": RECONSTRUCT,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
}
CIFAR10_MISTAKES = {"truck": "automobile", "bird": "airplane", "cat": "dog", "dog": "cat", "deer": "horse"}


@dataclass(frozen=True, kw_only=True)
class Edition:
    images: Remote
    human_labels: Remote
    train_files: tuple[str, ...]
    test_file: str
    meta_file: str
    prefix: str  # Of the keys that hold labels and their names.


CIFAR10 = Edition(
    images=Remote(
        "cifar-10-python.tar.gz",
        "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
        IMAGE_SITES,
        "cifar-10-batches-py",
    ),
    human_labels=Remote(
        "CIFAR-10_human.pt", "873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310", LABEL_SITES
    ),
    train_files=tuple(f"data_batch_{number}" for number in range(1, 6)),
    test_file="test_batch",
    meta_file="batches.meta",
    prefix="",
)
CIFAR100 = Edition(
    images=Remote(
        "cifar-100-python.tar.gz",
        "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
        IMAGE_SITES,
        "cifar-100-python",
    ),
    human_labels=Remote(
        "CIFAR-100_human.pt", "bd2d80409754d420292d622e15e25248ba21e37d27429efac49c8da723f44394", LABEL_SITES
    ),
    train_files=("train",),
    test_file="test",
    meta_file="meta",
    prefix="fine_",
)
SUBSETS = {
    "aggre": (CIFAR10, "aggre_label"),
    "rand1": (CIFAR10, "random_label1"),
    "rand2": (CIFAR10, "random_label2"),
    "rand3": (CIFAR10, "random_label3"),
    "worst": (CIFAR10, "worse_label"),
    "clean": (CIFAR10, "clean_label"),
    "noisy100": (CIFAR100, "noisy_label"),
    "clean100": (CIFAR100, "clean_label"),
}


class Cifar:
    def __init__(self, subset: str, data_dir: str | Path | None) -> None:
        self.edition, self.label_key = SUBSETS[subset]
        self.folder = Path(data_dir) if data_dir else cache_folder() / "data"
        ensure([self.edition.images, self.edition.human_labels], self.folder)
        meta = self._read(self.edition.meta_file)
        self.classes = np.array(meta[f"{self.edition.prefix}label_names"], dtype=object)

    def training_set(self) -> Dataset:
        images, true = self._images(self.edition.train_files)
        path = self.edition.human_labels.target(self.folder)
        human = _read_human_labels(path)
        if self.label_key not in human or not np.array_equal(human.get("clean_label", ()), true):
            raise ProtosemiError(
                f"The images in {self.edition.images.target(self.folder)} are not in the row order of {path.name}. "
                "Use the official files, which `protosemi download` fetches into an empty --data-dir."
            )
        return self._dataset(images, human[self.label_key], true)

    def test_set(self) -> Dataset:
        images, true = self._images((self.edition.test_file,))
        return self._dataset(images, true, true)

    def usual_mistakes(self) -> dict[str, str]:
        """Asymmetric noise as Patrini et al. (2017) define it: look-alikes, or the next in the superclass."""
        if self.edition is CIFAR10:
            return CIFAR10_MISTAKES
        batch = self._read("train")
        superclass = dict(sorted(zip(batch["fine_labels"], batch["coarse_labels"], strict=True)))
        mistakes = {}
        for fine, coarse in superclass.items():
            family = [member for member, other in superclass.items() if other == coarse]
            mistakes[self.classes[fine]] = self.classes[family[(family.index(fine) + 1) % len(family)]]
        return mistakes

    def _dataset(self, images: np.ndarray, given: np.ndarray, true: np.ndarray) -> Dataset:
        return Dataset(
            ids=row_numbers(len(images)),
            inputs=images,
            votes=votes_of(self.classes[given]),
            truth=self.classes[true],
            known_classes=list(self.classes),
        )

    def _images(self, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        batches = [self._read(name) for name in names]
        planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        labels = np.concatenate([batch[f"{self.edition.prefix}labels"] for batch in batches])
        return np.stack([planes[:, channel] for channel in range(3)], axis=-1), labels

    def _read(self, name: str) -> dict[str, Any]:
        path = self.edition.images.target(self.folder) / name
        try:
            with path.open("rb") as file:
                return _ArrayUnpickler(file, encoding="latin1").load()
        except (pickle.UnpicklingError, EOFError, ValueError) as error:
            raise ProtosemiError(f"{path} is not a whole CIFAR file ({error}).") from None


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR ships as pickles. This builds arrays and plain values, and so runs none of a file's code."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ARRAY_GLOBALS:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return ARRAY_GLOBALS[f"{module}.{name}"]


def _read_human_labels(path: Path) -> dict[str, np.ndarray]:
    import torch

    allowed: list[Any] = [(value, name) for name, value in ARRAY_GLOBALS.items()]
    try:
        with torch.serialization.safe_globals([*allowed, np.dtypes.Int64DType, np.dtypes.Int32DType]):
            return torch.load(path, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise ProtosemiError(f"{path} is damaged, or holds more than arrays of labels.") from None
