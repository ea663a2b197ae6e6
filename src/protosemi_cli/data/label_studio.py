"""Label Studio's formats: tasks with predictions on the way out, its JSON export on the way back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from protosemi_cli.data.sheet import Sheet
from protosemi_cli.errors import ProtosemiError

CONTROL, SUBJECT = "label", "sample"
DROP = "(drop this sample)"


def labelling_config(classes: Sequence[str], has_images: bool) -> str:
    view = Element("View")
    SubElement(view, "Header", value="$summary")
    SubElement(view, "Image" if has_images else "Text", name=SUBJECT, value="$image" if has_images else "$sample_id")
    choices = SubElement(view, "Choices", name=CONTROL, toName=SUBJECT, choice="single", required="true")
    for name in (*sorted(classes), DROP):
        SubElement(choices, "Choice", value=name)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def task(sample_id: str, given: str, suggested: str, confidence: float, image: str | None) -> dict[str, Any]:
    choice = {"from_name": CONTROL, "to_name": SUBJECT, "type": "choices", "value": {"choices": [suggested]}}
    summary = f"{sample_id}: given {given or 'no label'}, suggested {suggested}"
    data = {"sample_id": sample_id, "given_label": given, "suggested_label": suggested, "summary": summary}
    return {
        "data": data | ({"image": image} if image else {}),
        "predictions": [{"model_version": "protosemi", "score": confidence, "result": [choice]}],
    }


def read_export(path: Path) -> Sheet:
    """Each task's latest annotation, as a sheet of decisions. Skipped tasks and predictions do not count."""
    try:
        rows = [row for exported in json.loads(path.read_bytes()) if (row := _decision(exported))]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        raise ProtosemiError(
            f"{path} is not a Label Studio export of protosemi's tasks. Export the project as JSON, not JSON-MIN."
        ) from None
    return Sheet(path, pd.DataFrame(rows, columns=["id", "decision", "label"], dtype=object))


def _decision(exported: dict[str, Any]) -> tuple[str, str, str] | None:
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
    label = str(max(answers)[2])
    verbs = {data.get("suggested_label"): "accept", data.get("given_label"): "keep", DROP: "drop"}
    return str(data["sample_id"]), verbs.get(label, "relabel"), label
