"""The one type that every data source produces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from protosemi_cli.artifacts.files import digest
from protosemi_cli.data.images import Levels, shared_levels

MAX_ROWS = 16_000_000  # torch.quantile takes at most 2**24 values.
MAX_CLASSES = 20_000
HASHED_ROWS = 4096


@dataclass(frozen=True)
class ImageFile:
    path: str
    digest: str
    short_side: int
    levels: Levels | None = None


@dataclass(frozen=True, kw_only=True)
class Dataset:
    ids: list[str]
    inputs: list[ImageFile] | np.ndarray  # Files, byte images [N, H, W, 3] or embeddings [N, D].
    votes: pd.DataFrame  # One line for each label given, sorted by row: row, label (a name), voter.
    voters: Sequence[str] = ()  # Their names, where there are several.
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)  # A manifest's other columns.
    truth: np.ndarray | None = None  # Class names, where the source itself knows them.
    known_classes: Sequence[str] = ()
    pred_probs: pd.DataFrame | None = None  # The user's own probabilities, with a column for each class.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_embedded(self) -> bool:
        return isinstance(self.inputs, np.ndarray) and self.inputs.ndim == 2

    @cached_property
    def levels(self) -> Levels | None:
        files = self.inputs if isinstance(self.inputs, list) else []
        return shared_levels([file.levels for file in files if file.levels])

    @cached_property
    def contents(self) -> list[str]:
        """A digest of each sample, which stays with it under any name or row number."""
        if isinstance(self.inputs, list):
            return [file.digest for file in self.inputs]
        shape = str(self.inputs.shape[1:]).encode()
        return [hashlib.sha256(shape + row.tobytes()).hexdigest()[:32] for row in np.asarray(self.inputs)]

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

    def take(self, rows: np.ndarray) -> "Dataset":
        """`rows` are in ascending order."""
        if len(rows) == len(self):
            return self
        votes = self.votes[self.votes["row"].isin(rows)]
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            inputs=[self.inputs[row] for row in rows] if isinstance(self.inputs, list) else self.inputs[rows],
            votes=votes.assign(row=np.searchsorted(rows, votes["row"])),
            extras=self.extras.reindex(rows).reset_index(drop=True),
            truth=None if self.truth is None else self.truth[rows],
            pred_probs=None if self.pred_probs is None else self.pred_probs.iloc[rows].reset_index(drop=True),
        )

    def first(self, count: int | None) -> "Dataset":
        return self.take(np.arange(len(self))[:count])

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        if isinstance(self.inputs, np.ndarray):
            content = hashlib.sha256(str(self.inputs.shape).encode())
            for start in range(0, len(self), HASHED_ROWS):
                content.update(np.ascontiguousarray(self.inputs[start : start + HASHED_ROWS]).data)
            data = content.hexdigest()[:32]
        else:
            data = digest([file.digest for file in self.inputs])
        labels = digest(self.ids, [self.votes[name].tolist() for name in self.votes])
        if self.pred_probs is not None:
            labels = digest(labels, hashlib.sha256(np.ascontiguousarray(self.pred_probs).data).hexdigest())
        return {"data": data, "labels": labels}


def votes_of(names: Sequence[str] | np.ndarray) -> pd.DataFrame:
    """One vote for each row whose name is not blank."""
    votes = pd.DataFrame({"row": np.arange(len(names)), "label": pd.Series(names, dtype=object), "voter": 0})
    return votes[votes["label"] != ""]


def row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def concatenate(parts: list[Dataset]) -> Dataset:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])
    files = [file for part in parts if isinstance(part.inputs, list) for file in part.inputs]
    return replace(
        parts[0],
        ids=[name for part in parts for name in part.ids],
        inputs=files or np.concatenate([np.asarray(part.inputs) for part in parts]),
        votes=pd.concat(
            part.votes.assign(row=part.votes["row"] + start) for part, start in zip(parts, starts, strict=False)
        ),
        extras=pd.concat([part.extras.reindex(range(len(part))) for part in parts], ignore_index=True).fillna(""),
    )
