"""Writes a run's results for use elsewhere: the cleaned data, its embeddings, the model, or tasks for Label Studio."""

import json
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image

from protosemi_cli.artifacts.files import write_text
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.commands import cleaned
from protosemi_cli.commands.cleaned import CleanSplit
from protosemi_cli.commands.outputs import check_destination, inputs_of, new_folder
from protosemi_cli.data import label_studio, pixels
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import note, track
from protosemi_cli.report import account
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.thumbnails import thumbnails
from protosemi_cli.stages import reviewing
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.report import findings_of
from protosemi_cli.stages.request import Request, finished_context
from protosemi_cli.stages.reviewing import Review
from protosemi_cli.training import inference, runtime

CHANGES = "changes.csv"
TASK_PICTURE_SIDE = 384
# What Windows forbids in a name, and a leading dot, which would hide the folder or leave it.
UNSAFE_IN_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^.(?i:(?<=c)on|(?<=p)rn|(?<=a)ux|(?<=n)ul|(?<=c)om\d|(?<=l)pt\d)$'
)


def export(
    request: Request, kind: str, out: Path, drop: Collection[str] = (), link: bool = False, most: int | None = None
) -> dict[str, Any]:
    context, kinds = finished_context(request), cleaned.kinds_to_drop(drop)
    if kinds and kind not in ("manifest", "folders", "embeddings"):
        raise ProtosemiError("--drop goes with manifest, folders and embeddings.")
    check_destination(out, context.run.path, inputs_of(context), is_folder=kind != "manifest", force=request.force)
    reviewing.secure(context.run, context)
    Review.of_run(context).store()
    with runtime.scoped(context.config.precision):
        if kind in ("model", "onnx"):
            return {"out": str(out)} | _model(context, out, onnx=kind == "onnx")
        findings = findings_of(context)
        if kind == "label-studio":
            with new_folder(out) as folder:
                return {"out": str(out), "samples": _tasks(context, findings, folder, most)}
        splits = cleaned.clean_splits(context, findings, kinds)
        changes = cleaned.changes(splits)
        if kind == "manifest":
            files = _manifests(splits, out, context) | {out.with_suffix(f".{CHANGES}"): changes}
            for path in files:
                check_destination(path, context.run.path, inputs_of(context), is_folder=False, force=request.force)
            for path, table in files.items():
                write_table(path, table)
        else:
            with new_folder(out) as folder:
                _folders(splits, folder, link) if kind == "folders" else _embeddings(splits, folder, context)
                write_table(folder / CHANGES, changes)
    counts = changes["change"].value_counts()
    result = {"samples": len(splits["train"].kept), "splits": {name: len(part.kept) for name, part in splits.items()}}
    return {"out": str(out), **result, **{change: int(counts.get(change, 0)) for change in ("relabelled", "dropped")}}


def _model(context: RunContext, out: Path, onnx: bool) -> dict[str, Any]:
    from protosemi_cli.commands.export_model import write_model

    if unlearnt := reviewing.unlearnt(context):
        note(account.retraining_advice(unlearnt, context.run.path))
    with new_folder(out) as folder:
        return write_model(open_stored(context).classifier(), folder, onnx) | {"unlearnt_decisions": unlearnt}


def _manifests(splits: dict[str, CleanSplit], out: Path, context: RunContext) -> dict[Path, pd.DataFrame]:
    """Images share one file. An array has its own, where a dropped row stays unlabelled to keep the order."""
    tables: dict[Path, list[pd.DataFrame]] = {}
    for name, part in splits.items():
        table, path = cleaned.manifest_columns(part), out
        if isinstance(part.data.inputs, list):
            paths = [_relative(file.path, out.resolve().parent) for file in part.data.inputs]
            table = (
                table.assign(id=paths)
                .rename(columns={"id": "file_name"})[table["dropped"] == ""]
                .drop(columns="dropped")
            )
        else:
            table["label"] = table["label"].mask(table["dropped"] != "", "")
            is_own_array = name == "test" and (context.config.test_data or context.config.subset)
            path = out.with_suffix(".test.csv") if is_own_array else out
        tables.setdefault(path, []).append(table.rename(columns={"split": "source_split"}).assign(split=name))
    joined = {
        path: pd.concat(parts)
        if len(parts) > 1
        else parts[0].drop(columns="split").rename(columns={"source_split": "split"})
        for path, parts in tables.items()
    }
    return {
        path: table.sort_values("id", key=pd.to_numeric)
        if "id" in table and table["id"].str.isdecimal().all()
        else table
        for path, table in joined.items()
    }


def _relative(path: str, folder: Path) -> str:
    same_drive = Path(path).drive == folder.drive
    return Path(os.path.relpath(path, folder) if same_drive else path).as_posix()


def _folders(splits: dict[str, CleanSplit], root: Path, link: bool) -> None:
    """Data with several splits gets a folder for each. Unlabelled images lie beside the class folders."""
    if splits["train"].data.is_embedded:
        raise ProtosemiError("This run has embeddings and no images to put in folders. Export a manifest.")
    with track("Exporting", sum(len(part.kept) for part in splits.values()), "images") as advance:
        for name, part in splits.items():
            for row, label in part.kept["label"].items():
                folder = root / (_safe(name) if len(splits) > 1 else "") / _safe(label)
                folder.mkdir(parents=True, exist_ok=True)
                _place(pixels.source_of(part.data, row), row, folder, link)
                advance(1)


def _place(source: str | np.ndarray, row: int, folder: Path, link: bool) -> None:
    target = folder / (Path(source).name if isinstance(source, str) else f"{row}.png")
    while os.path.lexists(target):  # The same name came from another class.
        target = target.with_stem(f"{target.stem}-{row}")
    if not isinstance(source, str):
        Image.fromarray(source).save(target)
    elif link:
        target.symlink_to(_relative(source, folder))
    else:
        shutil.copy2(source, target)


def _safe(name: str) -> str:
    return UNSAFE_IN_NAME.sub(lambda match: f"%{ord(match[0][0]):02X}{quote(match[0][1:])}", name)


def _embeddings(splits: dict[str, CleanSplit], folder: Path, context: RunContext) -> None:
    """A backbone's own where it is frozen, and else the trained network's."""
    stored = open_stored(context)
    maker, network = stored.maker, stored.network("train")
    for name, part in splits.items():
        inputs = maker.inputs(part.data)
        vectors = (
            inputs if network.has_fixed_embedding else inference.embed(network, inputs, maker.runtime, shared=False)
        )
        np.save(folder / f"{_safe(name)}.npy", vectors.cpu().numpy()[part.kept.index])
        table = cleaned.manifest_columns(part).loc[part.kept.index].drop(columns="dropped")
        write_table(folder / f"{_safe(name)}.csv", table)


def _tasks(context: RunContext, findings: Findings, folder: Path, most: int | None) -> int:
    data, table = context.data, findings.table
    suspects = table[table["is_label_issue"] & (table["decision"] == "")].sort_values("label_score", kind="stable")[
        :most
    ]
    rows = suspects.index.tolist()
    pictures = [None] * len(rows) if data.is_embedded else thumbnails(data, rows, TASK_PICTURE_SIDE)
    extras = data.extras.reindex(rows).to_dict("records") or [{}] * len(rows)
    tasks = list(map(label_studio.task, suspects.to_dict("records"), extras, pictures))
    write_text(folder / "tasks.json", json.dumps(tasks))
    write_text(folder / "config.xml", label_studio.labelling_config(context.classes, not data.is_embedded))
    return len(tasks)
