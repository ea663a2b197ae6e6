"""FiftyOne: a run's images with its findings as fields, and tags made there as decisions."""

from pathlib import Path
from typing import Any

import pandas as pd

from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.report.cards import Cards

FIELDS = [
    "is_label_issue", "label_score", "noise_type", "review_rank", "is_off_topic", "off_topic_score", "duplicate_of",
    "leaked_from", "quality_issue", "decision",
]  # fmt: skip
RELABEL = "label:"


def dataset_of(cards: Cards, name: str | None) -> Any:
    try:
        import fiftyone
    except ImportError:
        raise ProtosemiError("This needs the `fiftyone` extra: pip install fiftyone") from None

    def classification(label: str, confidence: float | None = None) -> Any:
        return fiftyone.Classification(label=label, confidence=confidence) if label else None

    samples = []
    for key, row in enumerate(cards.table.astype(object).where(cards.table.notna(), None).to_dict("records")):
        data, place = cards.source_of(key)
        if not (data and isinstance(data.inputs, list)):
            raise ProtosemiError("FiftyOne needs the run's image files, and this run has none at hand.")
        samples.append(
            fiftyone.Sample(
                data.inputs[place].path,
                tags=[row["split"]],
                protosemi_id=row["id"],
                content=row["content"],
                split=row["split"],
                given_label=classification(row["given_label"], row["label_score"]),
                corrected_label=classification(row["corrected_label"], row["confidence"]),
                suggested_label=classification(row["suggested_label"], row["suggested_score"]),
                **{field: row[field] for field in FIELDS},
            )
        )
    dataset = fiftyone.Dataset(name)
    dataset.add_samples(samples, progress=False)
    return dataset


def write_decisions(dataset: Any, path: Path) -> int:
    """The tags `accept`, `keep`, `drop` and `label:CLASS`."""
    fields = ("protosemi_id", "content", "split", "given_label.label", "suggested_label.label", "tags")
    rows = []
    for name, content, split, given, suggested, tags in zip(*dataset.values(list(fields)), strict=True):
        meanings = {"accept": ("accept", suggested), "keep": ("keep", given), "drop": ("drop", "")}
        meanings |= {tag: ("relabel", tag.removeprefix(RELABEL)) for tag in tags if tag.startswith(RELABEL)}
        if len({meanings[tag][1] for tag in tags if tag in meanings}) > 1:
            raise ProtosemiError(f"The sample {name} has tags that contradict each other: {listing(tags)}.")
        rows += [(name, *meanings[tag], split, content, given) for tag in tags if tag in meanings][:1]
    write_table(
        path, pd.DataFrame(rows, columns=["id", "decision", "label", "split", "content", "given_label"]).fillna("")
    )
    return len(rows)
