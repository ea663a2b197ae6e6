"""Writes a run's results for use elsewhere: the cleaned data, the model, or tasks for Label Studio."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from PIL import Image

from protosemi_cli.artifacts.files import PARTIAL, write_text
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.commands.outputs import check_destination
from protosemi_cli.data import label_studio, pixels
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import track
from protosemi_cli.report import labels
from protosemi_cli.report.thumbnails import thumbnails
from protosemi_cli.stages.job import Job
from protosemi_cli.stages.request import Request, trained_job

TASK_PICTURE_SIDE = 384
# What Windows forbids in a name, and a leading dot, which would hide the folder or leave it.
UNSAFE_IN_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^.(?i:(?<=c)on|(?<=p)rn|(?<=a)ux|(?<=n)ul|(?<=c)om\d|(?<=l)pt\d)$'
)


def export(request: Request, kind: str, out: Path, link: bool = False, most: int | None = None) -> dict[str, Any]:
    job = trained_job(request)
    check_destination(job, out, is_folder=kind != "manifest")
    if kind == "manifest":
        return {"out": str(out), "samples": _manifest(job, out)}
    with _new_folder(out) as folder:
        if kind in ("model", "onnx"):
            from protosemi_cli.commands.export_model import write_model

            return {"out": str(out)} | write_model(job, folder, onnx=kind == "onnx")
        return {
            "out": str(out),
            "samples": _folders(job, folder, link) if kind == "folders" else _tasks(job, folder, most),
        }


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """It appears whole or not at all."""
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{os.getpid()}{PARTIAL}")
    partial.mkdir(parents=True)
    try:
        yield partial
        if out.exists():
            out.rmdir()
        partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _manifest(job: Job, out: Path) -> int:
    """For an array, a dropped row stays, with a blank label, so that the lines still match it."""
    data, table = job.data, job.findings().table
    cleaned = pd.DataFrame({"id": table["id"], "label": table["corrected_label"], "given_label": table["given_label"]})
    if isinstance(data.inputs, list):
        paths = [_relative(file.path, out.resolve().parent) for file in data.inputs]
        cleaned = cleaned.assign(id=paths).rename(columns={"id": "file_name"})[table["decision"] != "drop"]
    write_table(out, labels.beside(cleaned, data.extras))
    return len(cleaned)


def _relative(path: str, folder: Path) -> str:
    same_drive = Path(path).drive == folder.drive
    return Path(os.path.relpath(path, folder) if same_drive else path).as_posix()


def _folders(job: Job, folder: Path, link: bool) -> int:
    data, table = job.data, job.findings().table
    if data.is_embedded:
        raise ProtosemiError("This run has embeddings and no images to put in folders. Export a manifest.")
    kept = table["corrected_label"][table["decision"] != "drop"]
    with track("Exporting", len(kept), "images") as advance:
        for row, label in kept.items():
            source = pixels.source_of(data, row)
            name = Path(source).name if isinstance(source, str) else f"{row}.png"
            target = folder / UNSAFE_IN_NAME.sub(lambda match: _escaped(match[0]), label) / name
            target.parent.mkdir(exist_ok=True)
            while target.exists():  # The same name came from another class.
                target = target.with_stem(f"{target.stem}-{row}")
            if not isinstance(source, str):
                Image.fromarray(source).save(target)
            elif link:
                target.symlink_to(source)
            else:
                shutil.copy2(source, target)
            advance(1)
    return len(kept)


def _escaped(text: str) -> str:
    return f"%{ord(text[0]):02X}{quote(text[1:])}"


def _tasks(job: Job, folder: Path, most: int | None) -> int:
    data, table = job.data, job.findings().table
    suspects = table[table["is_label_issue"] & (table["decision"] == "")].sort_values("label_score", kind="stable")[
        :most
    ]
    rows = suspects.index.tolist()
    pictures = [None] * len(rows) if data.is_embedded else thumbnails(data, rows, TASK_PICTURE_SIDE)
    tasks = [
        label_studio.task(row.id, row.given_label, row.suggested_label, float(row.suggested_score), picture)
        for row, picture in zip(suspects.itertuples(), pictures, strict=True)
    ]
    write_text(folder / "tasks.json", json.dumps(tasks))
    write_text(folder / "config.xml", label_studio.labelling_config(job.classes, not data.is_embedded))
    return len(tasks)
