"""Stage 6: the labels table, the correction tables and the page."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import digest, read_header, write_text
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.errors import listing
from protosemi_cli.progress import note
from protosemi_cli.report import labels, measures, paper, tables
from protosemi_cli.report.page import render_page
from protosemi_cli.stages.job import Job, Outcome

LABELS, CLASSES, PAGE = "labels.csv", "classes.csv", "index.html"


def perform(job: Job, key: str) -> Outcome:
    run, config, folder = job.run, job.config, job.run.path / "report"
    data = job.data_if_unchanged("This report describes the data as it was, without pictures or extra columns.")
    findings, states = job.findings(), run.states(config)
    if states["train"] == "stale":
        note("The finished train is stale, so this report rests on the partition alone.")
    if findings.protected:
        note(f"Every sample of class {listing(findings.protected)} looks wrong. Such a class keeps its given labels.")
    result: dict[str, Any] = measures.overview(findings) | {
        "is_trained": findings.is_trained,
        "corrections": measures.corrections(findings),
        "other_circles": measures.other_circles(findings),
        "detection": measures.detection(findings.table, findings.truth),
        "audit": measures.audit(findings),
        "evaluation": run.finished("eval").result if states["eval"] == "done" else None,
    }
    columns = {"This run": result["corrections"]}
    if paper.covers(config):
        columns["In the paper"] = paper.corrections(str(config.subset))
    shown = [
        tables.summary_table(result),
        tables.circles_table(result["other_circles"]),
        tables.correction_table(columns),
    ]

    write_table(folder / LABELS, labels.for_users(findings.table, data.extras if data else pd.DataFrame()))
    write_table(folder / CLASSES, measures.class_changes(findings))
    written = [name for table in shown for name in table.write(folder)]
    history = read_header(run.file("train" if findings.is_trained else "warmup", layout.CHECKPOINT))["history"]
    trained_on = run.finished("warmup").inputs
    storage_key = f"protosemi {digest(trained_on['data'], trained_on['labels'])}"
    page = render_page(
        findings, result, shown, pd.DataFrame(history), data, run=run.path.resolve().name, storage_key=storage_key
    )
    write_text(folder / PAGE, page)
    note(f"Wrote {folder / LABELS} and {folder / PAGE}")
    return Outcome([LABELS, CLASSES, PAGE, *written], result | {"tables": [asdict(table) for table in shown]})
