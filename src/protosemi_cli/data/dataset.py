"""The one type that every data source produces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from protosemi_cli.artifacts.files import digest

MAX_ROWS = 16_000_000  # torch.quantile takes at most 2**24 values.
MAX_CLASSES = 20_000
HASHED_ROWS = 4096


@dataclass(frozen=True)
class ImageFile:
    path: str
    digest: str
    short_side: int


@dataclass(frozen=True, kw_only=True)
class Dataset:
    ids: list[str]
    inputs: list[ImageFile] | np.ndarray  # Files, byte images [N, H, W, 3] or embeddings [N, D].
    votes: pd.DataFrame  # One line for each label given, sorted by row: row, label (a name), voter.
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)  # A manifest's other columns.
    truth: np.ndarray | None = None  # Class names, where the source itself knows them.
    known_classes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_embedded(self) -> bool:
        return isinstance(self.inputs, np.ndarray) and self.inputs.ndim == 2

    def classes(self) -> list[str]:
        """In order of first appearance, so that renaming classes changes nothing but their names."""
        return list(self.known_classes or self.votes["label"].unique())

    def given(self) -> np.ndarray:
        """[N] names: the majority vote, the earliest of equals, and "" without any."""
        votes = self.votes
        if not votes["row"].is_unique:
            support = votes.groupby(["row", "label"])["voter"].transform("size").to_numpy()
            votes = votes.iloc[np.argsort(-support, kind="stable")].drop_duplicates("row")
        names = np.full(len(self), "", dtype=object)
        names[votes["row"].to_numpy()] = votes["label"].to_numpy()
        return names

    def first(self, count: int | None) -> "Dataset":
        return replace(
            self,
            ids=self.ids[:count],
            inputs=self.inputs[:count],
            votes=self.votes if count is None else self.votes[self.votes["row"] < count],
            extras=self.extras.iloc[:count],
            truth=None if self.truth is None else self.truth[:count],
        )

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        if isinstance(self.inputs, np.ndarray):
            content = hashlib.sha256(str(self.inputs.shape).encode())
            for start in range(0, len(self), HASHED_ROWS):
                content.update(np.ascontiguousarray(self.inputs[start : start + HASHED_ROWS]).data)
            data = content.hexdigest()[:32]
        else:
            data = digest([file.digest for file in self.inputs])
        return {"data": data, "labels": digest(self.ids, [self.votes[name].tolist() for name in self.votes])}


def votes_of(names: Sequence[str] | np.ndarray) -> pd.DataFrame:
    """One vote for each row whose name is not blank."""
    votes = pd.DataFrame({"row": np.arange(len(names)), "label": pd.Series(names, dtype=object), "voter": 0})
    return votes[votes["label"] != ""]


def row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(count)]
