"""What the review page is given: lists of samples, and a card for each. A sample's key is its place among all.

Classes are numbers in sorted order, with -1 for none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.report import account, measures
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.labels import FLAG_COLUMNS

NEIGHBOURS, LIKELIEST, GROUP_MEMBERS = 5, 5, 8
MOST_CHARACTERS, MOST_COLUMNS, EXCERPT = 2000, 12, 90


@dataclass(frozen=True)
class Cards:
    findings: Findings
    data: Dataset | None  # None where the data is gone or has changed.
    test: Dataset | None

    @cached_property
    def table(self) -> pd.DataFrame:
        parts = [self.findings.table.assign(split="train", leaked_from="")]
        if self.findings.test_table is not None:
            parts.append(self.findings.test_table.assign(split="test", duplicate_of=""))
        return pd.concat(parts, ignore_index=True)

    @property
    def has_pictures(self) -> bool:
        return bool(self.data and not self.data.is_embedded)

    def source_of(self, key: int) -> tuple[Dataset | None, int]:
        count = len(self.findings.table)
        return (self.data, key) if key < count else (self.test, key - count)

    def lists(self, most: int) -> dict[str, list[int]]:
        table = self.table[
            [
                "split",
                "decision",
                "is_label_issue",
                "label_score",
                "review_rank",
                "off_topic_score",
                "given_label",
                *FLAG_COLUMNS.values(),
            ]
        ]
        is_training, is_open = table["split"] == "train", table["decision"] == ""

        def keys(rows: pd.Series, by: str | None = None) -> list[int]:
            return (table[by][rows].sort_values(kind="stable").index if by else table.index[rows])[:most].tolist()

        return {
            "next": keys(is_training & is_open, "review_rank"),
            "suspects": keys(is_training & is_open & table["is_label_issue"], "label_score"),
            "unlabelled": keys(is_training & is_open & (table["given_label"] == ""), "label_score"),
            "duplicate": keys(is_open & (table["duplicate_of"] != ""), "duplicate_of"),
            "off-topic": keys(is_open & table["is_off_topic"], "off_topic_score"),
            "low-quality": keys(is_open & (table["quality_issue"] != ""), "quality_issue"),
            "leak": keys(is_open & (table["leaked_from"] != "")),
            "test": keys(~is_training & is_open & table["is_label_issue"], "label_score"),
            "decided": self._decided[::-1][:most],
        }

    def overview(self, lists: dict[str, list[int]]) -> dict[str, Any]:
        """The page counts confusions itself, from the same list that a click on one opens."""
        suspects, result = self.table.iloc[lists["suspects"]], measures.overview(self.findings)
        return {
            "classes": sorted(self.findings.classes),
            "hasPictures": self.has_pictures,
            "lists": lists,
            "suspects": {
                "given": self._codes(suspects["given_label"]),
                "suggested": self._codes(suspects["suggested_label"]),
                "type": suspects["noise_type"].tolist(),
            },
            "progress": {
                key: result[key]
                for key in (
                    "reviewed",
                    "to_review",
                    "corrected",
                    "only_suggested",
                    "corrected_by_learning",
                    "recent_decisions",
                )
            },
            "wrongLeft": account.wrong_left_sentence(result),
        }

    def of(self, keys: Sequence[int]) -> list[dict[str, Any]]:
        table, decided = self.table.iloc[list(keys)], self.findings.standing.labels
        cards = pd.DataFrame({
            "key": table.index,
            **{name: table[name] for name in ("id", "split", "content")},
            "given": self._codes(table["given_label"]),
            "advised": self._codes(table["corrected_label"]),
            "suggested": self._codes(table["suggested_label"]),
            "type": table["noise_type"],
            "score": table["label_score"].astype(float).round(3),
            "confidence": table["confidence"].astype(float).round(3).fillna(0),
        }).to_dict("records")  # fmt: skip
        flags = table[list(FLAG_COLUMNS.values())].set_axis(list(FLAG_COLUMNS), axis=1).to_dict("records")
        entries = decided[decided.index.isin(table.index)][["decision", "label", "time", "bulk"]].to_dict("index")
        parts = zip(cards, flags, self._likeliest(table), self._neighbours(table.index), strict=True)
        for card, raised, likeliest, neighbours in parts:
            key = card["key"]
            card |= {
                "flags": {flag: detail for flag, detail in raised.items() if detail},
                "overruled": [flag for flag, keys in self._overruled.items() if key in keys],
                "decided": entries.get(key),
                "likeliest": likeliest,
                "extras": self._extras(key),
                "neighbours": [self._brief(other) for other in neighbours],
                "group": [self._brief(other) for other in self._group(key, raised["duplicate"] or raised["leak"])],
            }
        return cards

    @cached_property
    def _overruled(self) -> dict[str, set[int]]:
        """Flags that were overruled as such, and not by the way through a decision on the label."""
        standing = self.findings.standing
        return {
            flag: set(np.setdiff1d(keys, standing.labels.index).tolist()) for flag, keys in standing.overruled.items()
        }

    @cached_property
    def _decided(self) -> list[int]:
        return [*sorted(set().union(*self._overruled.values())), *self.findings.standing.labels.index.tolist()]

    @cached_property
    def _sorted_code(self) -> np.ndarray:
        return names.encode(self.findings.classes, sorted(self.findings.classes))

    @cached_property
    def _briefs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.table["id"].to_numpy(), names.encode(self.table["given_label"], sorted(self.findings.classes))

    @cached_property
    def _groups(self) -> dict[str, list[int]]:
        """By the id of a training sample: its key, and then those of its duplicates."""
        training = self.findings.table
        cited = training.index[
            training["id"].isin(self.table["duplicate_of"]) | training["id"].isin(self.table["leaked_from"])
        ]
        groups = {training["id"][key]: [key] for key in cited.tolist()}
        for key, kept in training["duplicate_of"][training["duplicate_of"] != ""].items():
            groups[kept].append(key)
        return groups

    @cached_property
    def _columns(self) -> dict[int, tuple[list[str], np.ndarray]]:
        """The user's other columns, the wordiest first, for each data set."""
        found = {}
        for data in filter(None, (self.data, self.test)):
            extras = data.extras.astype(object)
            order = sorted(extras, key=lambda name: -extras[name].head(200).str.len().mean())[:MOST_COLUMNS]
            found[id(data)] = order, extras[order].to_numpy()
        return found

    def _codes(self, labels: pd.Series) -> list[int]:
        return names.encode(labels, sorted(self.findings.classes)).tolist()

    def _extras(self, key: int) -> list[tuple[str, str]]:
        data, row = self.source_of(key)
        columns, values = self._columns.get(id(data), ([], np.empty(0)))
        return [
            (name, text[:MOST_CHARACTERS])
            for name, text in zip(columns, values[row] if columns else [], strict=True)
            if text
        ]

    def _brief(self, key: int) -> list[Any]:
        """[key, id, given label, the start of its text]."""
        extras = [] if self.has_pictures else self._extras(key)
        return [key, self._briefs[0][key], int(self._briefs[1][key]), extras[0][1][:EXCERPT] if extras else ""]

    def _group(self, key: int, kept: str) -> list[int]:
        members = self._groups.get(kept, [])[:GROUP_MEMBERS]
        return [*members, key] if members and key not in members else members

    def _likeliest(self, table: pd.DataFrame) -> list[list[tuple[int, float]]]:
        """For a test sample, only the two classes that its table has."""
        model, count = self.findings.model, len(self.findings.table)
        rows = torch.tensor(table.index.to_numpy().clip(max=count - 1), dtype=torch.long)
        probs = model.stated_probs(with_decisions=False)[rows]
        places = (probs.probs + 1e-9 * model.judged[rows]).topk(min(LIKELIEST, probs.probs.shape[1])).indices
        codes, values = (
            self._sorted_code[probs.classes.gather(1, places).numpy()],
            probs.probs.gather(1, places).double().round(decimals=3),
        )
        found = [
            list(zip(row, shares, strict=True)) for row, shares in zip(codes.tolist(), values.tolist(), strict=True)
        ]
        for place in np.flatnonzero(table.index >= count):
            row = table.iloc[place]
            pairs = zip(
                self._codes(row[["given_label", "suggested_label"]]),
                row[["label_score", "suggested_score"]],
                strict=True,
            )
            found[place] = sorted(
                ((code, round(float(share), 3)) for code, share in pairs if code >= 0), key=lambda pair: -pair[1]
            )
        return found

    def _neighbours(self, keys: pd.Index) -> list[list[int]]:
        graph, count = self.findings.model.graph, len(self.findings.table)
        if not graph:
            return [[] for _ in keys]
        rows = torch.tensor(keys.to_numpy().clip(max=count - 1), dtype=torch.long)
        index = graph.index[rows, :NEIGHBOURS].masked_fill(graph.similarity[rows, :NEIGHBOURS].isinf(), -1)
        return [
            [other for other in others if other >= 0 and key < count]
            for key, others in zip(keys, index.tolist(), strict=True)
        ]
