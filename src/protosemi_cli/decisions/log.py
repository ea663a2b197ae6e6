"""The log of decisions. Entries are only ever added, and the newest about a sample is the one that holds.

An entry names its sample by content as well as by id, so it follows a renamed image and never lands on another.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from protosemi_cli.artifacts.run import DECISIONS
from protosemi_cli.artifacts.tables import read_table, write_table
from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset

LOCK = ".decisions.lock"
VERBS = ("accept", "keep", "relabel", "drop", "undo")
FLAGS = ("duplicate", "leak", "off-topic", "low-quality")
COLUMNS = [
    "id", "decision", "label",  # `label` is the final label, and blank for a drop.
    "split", "content",
    "issue",  # `label`, or the one flag that the entry overrules. Where blank, a `keep` overrules every flag too.
    "given_label", "advised_label",  # As they were at the time.
    "time", "source",
    "bulk",  # "yes" where the decision was one of many made at once.
    "has_copy",  # "yes" where another sample had the same content.
]  # fmt: skip


def entries(table: pd.DataFrame | Sequence[dict] = ()) -> pd.DataFrame:
    """With every column, as text. Format 1 has only the first three."""
    table = pd.DataFrame(table, dtype=object).reindex(columns=COLUMNS).astype(object).fillna("")
    return table.assign(split=table["split"].replace("", "train")).reset_index(drop=True)


def timestamp(seconds: float | None = None) -> str:
    moment = pd.Timestamp.now("UTC") if seconds is None else pd.Timestamp(seconds, unit="s", tz="UTC")
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"


def identities(data: Dataset, classes: Sequence[str], config: Config) -> pd.DataFrame:
    """What names each sample. The content starts with a letter, so that no spreadsheet takes it for a number."""
    given, contents = names.respell(data.given(), classes, config), [f"c{digest[:15]}" for digest in data.contents]
    return pd.DataFrame({"id": data.ids, "given_label": given, "content": contents}, dtype=object)


@dataclass(frozen=True)
class Log:
    run: Path

    @property
    def path(self) -> Path:
        return self.run / DECISIONS

    def read(self) -> pd.DataFrame:
        return entries(read_table(self.path) if self.path.is_file() else ())

    def add(self, new: pd.DataFrame) -> None:
        """When this returns, the entries are on disk."""
        if len(new):
            with self.editing() as stored:
                write_table(self.path, pd.concat([stored, new]).drop_duplicates())

    @contextmanager
    def editing(self) -> Iterator[pd.DataFrame]:
        """The log has a lock of its own, so a review goes on while the run is retrained."""
        with FileLock(self.run / LOCK):
            yield self.read()


@dataclass(frozen=True)
class Samples:
    """What decisions can be about."""

    table: pd.DataFrame  # split, id, content and given_label. The training samples come first.
    classes: Sequence[str]
    config: Config

    @staticmethod
    def of(training: pd.DataFrame, test: pd.DataFrame | None, classes: Sequence[str], config: Config) -> "Samples":
        parts = {"train": training, "test": test}
        columns = ["id", "content", "given_label"]
        tables = [part[columns].assign(split=split) for split, part in parts.items() if part is not None]
        return Samples(pd.concat(tables, ignore_index=True).astype(object), classes, config)

    @cached_property
    def has_copy(self) -> np.ndarray:
        return (self.table.duplicated(["split", "content"], keep=False) & (self.table["content"] != "")).to_numpy()

    def about(self, places: np.ndarray) -> pd.DataFrame:
        """The columns by which an entry names the samples at these places."""
        return (
            self.table.iloc[places].assign(has_copy=np.where(self.has_copy[places], "yes", "")).reset_index(drop=True)
        )

    def places(self, log: pd.DataFrame) -> np.ndarray:
        """Each entry's sample, or -1 where it is gone."""
        table = self.table.assign(place=np.arange(len(self.table)))
        table = table[table["id"].isin(log["id"]) | table["content"].isin(log["content"])]

        def look_up(*keys: str) -> pd.DataFrame:
            return log[list(keys)].merge(table.drop_duplicates(list(keys)), how="left", on=list(keys))

        by_id, by_content = look_up("split", "id"), look_up("split", "content")["place"]
        is_same = (
            (by_id["content"] == log["content"].to_numpy())
            | (by_id["content"] == "")
            | (log["content"] == "").to_numpy()
        )
        # To drop one of two copies says nothing against the other.
        may_follow = (log["content"] != "") & ((log["has_copy"] == "") | (log["label"] != ""))
        places = by_id["place"].where(is_same).fillna(by_content.where(may_follow.to_numpy()))
        return places.fillna(-1).to_numpy(dtype=np.int64)


@dataclass(frozen=True, kw_only=True)
class Standing:
    """The decisions that hold for a set of samples."""

    labels: pd.DataFrame  # By place, oldest first: the entry that holds for each decided sample.
    overruled: dict[str, np.ndarray]  # For each flag, the places at which it no longer counts.
    conflicts: pd.DataFrame  # Entries that a later one from another source contradicts, with `final_label`.
    lapsed: list[str]  # The ids of decisions whose sample is gone, was replaced, or was relabelled in the data.

    @staticmethod
    def of(log: pd.DataFrame, samples: Samples) -> "Standing":
        log = log.sort_values("time", kind="stable").reset_index(drop=True)
        for column in ("label", "given_label"):
            log[column] = names.respell(log[column], samples.classes, samples.config)
        log["place"] = samples.places(log)
        # Where the data's own label has changed since, that is the newer word.
        now_given = samples.table["given_label"].to_numpy()[log["place"]]
        is_outdated = (
            (log["label"] != "")
            & (log["content"] != "")
            & (log["given_label"] != now_given)
            & (log["label"] != now_given)
        )
        holds = (log["place"] >= 0) & ~is_outdated & log["label"].isin(["", *samples.classes])
        # Before `eval`, nothing is known of the test set.
        is_known = log["split"].isin(set(samples.table["split"].iloc[[0, -1]]))
        last_words = log[is_known].drop_duplicates(["split", "id", "content", "issue"], keep="last")
        lapsed = last_words[~holds[last_words.index] & (last_words["decision"] != "undo")]
        log = log[holds]

        on_labels = log[log["issue"].isin(["", "label"])]
        final = on_labels.drop_duplicates("place", keep="last").set_index("place")
        final = final[final["decision"] != "undo"]
        by_source = on_labels.drop_duplicates(["place", "source"], keep="last")
        by_source = by_source.assign(final_label=by_source["place"].map(final["label"]))
        is_conflict = (
            by_source["final_label"].notna()
            & (by_source["label"] != by_source["final_label"])
            & (by_source["decision"] != "undo")
        )

        overruled = {}
        for flag in FLAGS:
            # To give a sample a label is to say that it is on topic, and can be made out.
            by_label = (
                final["label"] != ""
                if flag in ("off-topic", "low-quality")
                else (final["issue"] == "") & (final["decision"] == "keep")
            )
            own = log[log["issue"] == flag].drop_duplicates("place", keep="last")
            overruled[flag] = np.union1d(final.index[by_label], own["place"][own["decision"] != "undo"]).astype(
                np.int64
            )
        return Standing(
            labels=final, overruled=overruled, conflicts=by_source[is_conflict], lapsed=lapsed["id"].unique().tolist()
        )

    def column(self, name: str, start: int, count: int) -> np.ndarray:
        """[count] values of the entries that hold, for the samples from place `start` on. Blank where undecided."""
        return self.labels[name].reindex(range(start, start + count), fill_value="").to_numpy(dtype=object)

    def is_overruled(self, flag: str, start: int, count: int) -> np.ndarray:
        return np.isin(np.arange(start, start + count), self.overruled[flag])
