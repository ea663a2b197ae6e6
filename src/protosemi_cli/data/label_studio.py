"""Label Studio's formats: tasks with predictions on the way out, its JSON export on the way back."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from protosemi_cli.data.sheets import Sheet
from protosemi_cli.errors import ProtosemiError

CONTROL, SUBJECT = "label", "sample"
DROP = "(drop this sample)"


def labelling_config(classes: Sequence[str], has_images: bool) -> str:
    view = Element("View")
    SubElement(view, "Header", value="$summary")
    SubElement(view, "Image" if has_images else "Text", name=SUBJECT, value="$image" if has_images else "$sample_id")
    SubElement(view, "Text", name="details", value="$details")
    choices = SubElement(view, "Choices", name=CONTROL, toName=SUBJECT, choice="single", required="true")
    for name in (*sorted(classes), DROP):
        SubElement(choices, "Choice", value=name)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def task(sample: Mapping[str, Any], extras: Mapping[str, str], image: str | None) -> dict[str, Any]:
    """`sample` is a row of the labels table, and `extras` are the user's other columns."""
    given, suggested = sample["given_label"], sample["suggested_label"]
    choice = {"from_name": CONTROL, "to_name": SUBJECT, "type": "choices", "value": {"choices": [suggested]}}
    data = {
        "sample_id": sample["id"],
        "content": sample["content"],
        "given_label": given,
        "suggested_label": suggested,
        "summary": f"{sample['id']}: given {given or 'no label'}, suggested {suggested}",
        "details": "\n".join(f"{name}: {value}" for name, value in extras.items() if value),
    }
    return {
        "data": data | ({"image": image} if image else {}),
        "predictions": [{"model_version": "protosemi", "score": float(sample["suggested_score"]), "result": [choice]}],
    }


def read_export(path: Path) -> Sheet:
    """Each task's latest annotation, as a sheet of decisions. Skipped tasks and predictions do not count."""
    try:
        rows = [row for exported in json.loads(path.read_bytes()) if (row := _decision(exported))]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        raise ProtosemiError(
            f"{path} is not a Label Studio export of protosemi's tasks. Export the project as JSON, not JSON-MIN."
        ) from None
    return Sheet(
        path, pd.DataFrame(rows, columns=["id", "decision", "label", "content", "given_label", "time"], dtype=object)
    )


def _decision(exported: dict[str, Any]) -> tuple[str, ...] | None:
    data = exported["data"]
    answers = [
        (annotation.get("updated_at") or "", position, result["value"]["choices"][0])
        for position, annotation in enumerate(exported.get("annotations", []))
        if not annotation.get("was_cancelled")
        for result in annotation["result"]
        if result.get("from_name") == CONTROL and result["value"]["choices"]
    ]
    if not answers:
        return None
    time, _, label = map(str, max(answers))
    verbs = {data.get("suggested_label"): "accept", data.get("given_label"): "keep", DROP: "drop"}
    return (
        str(data["sample_id"]),
        verbs.get(label, "relabel"),
        label,
        data.get("content", ""),
        data.get("given_label", ""),
        time,
    )
