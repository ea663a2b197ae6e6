"""Stage 6: the labels table, the tables of results and the page."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_header, write_text
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import note
from protosemi_cli.report import account, labels, measures, paper, tables
from protosemi_cli.report.cards import Cards
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.page import Page
from protosemi_cli.stages import reviewing
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.reviewing import Review

PAGE = "index.html"
CONFLICT_COLUMNS = ["id", "split", "source", "time", "decision", "label", "final_label"]


def perform(context: RunContext, key: str) -> Outcome:
    folder, version = context.run.path / "report", reviewing.log_version(context.run)
    data = context.data_if_unchanged("This report describes the data as it was, without pictures or extra columns.")
    if context.run.states(context.config)["train"] == "stale":
        note("The finished train is stale, so this report rests on the label model of `split`.")
    findings = findings_of(context)
    page = page_of(context, findings, data)
    test = page.cards.test

    sheets = {
        "labels.csv": labels.for_users(
            findings.table, data.extras if data else pd.DataFrame(), labels.COLUMNS, with_checks=True
        ),
        "test.csv": None
        if findings.test_table is None
        else labels.for_users(
            findings.test_table, test.extras if test else pd.DataFrame(), labels.TEST_COLUMNS, with_checks=True
        ),
        "classes.csv": measures.class_changes(findings),
        "annotators.csv": findings.annotators,
        "conflicts.csv": findings.standing.conflicts[CONFLICT_COLUMNS] if len(findings.standing.conflicts) else None,
    }
    written = [name for table in page.tables for name in table.write(folder)]
    write_text(folder / PAGE, page.as_file())
    for name, table in sheets.items():
        if table is not None:
            write_table(folder / name, table)
            written.append(name)
        elif (earlier := context.run.record("report")) and name in earlier.outputs:
            (folder / name).unlink(missing_ok=True)
    note(f"Wrote {folder / 'labels.csv'} and {folder / PAGE}")
    shown = {
        "tables": [asdict(table) for table in page.tables],
        "account": account.lines(page.result, context.run.path),
    }
    return Outcome([PAGE, *written], {**page.result, **shown}, {"decisions": version})


def findings_of(context: RunContext) -> Findings:
    analysis = open_stored(context).analysis()
    return analysis.findings(Review(context, analysis.known).standing(with_incoming=False))


def page_of(context: RunContext, findings: Findings, data: Dataset | None) -> Page:
    run, config, states = context.run, context.config, context.run.states(context.config)
    truth, is_trained = context.truth(context.samples, context.classes), states["train"] == "done"
    repartition = open_stored(context).first_repartition(truth)
    result: dict[str, Any] = measures.overview(findings) | {
        "is_trained": is_trained,
        "is_benchmark": bool(config.subset),
        "policy": config.corrections,
        "unlearnt_decisions": reviewing.unlearnt(context),
        "corrections": repartition.corrections(),
        "other_circles": repartition.other_circles(),
        "detection": measures.detection(findings.table, truth),
        "evaluation": run.finished("eval").result if states["eval"] == "done" else None,
        "test_set": measures.test_set(findings),
    }
    columns = {"This run": result["corrections"]}
    if paper.covers(config):
        columns["In the paper"] = paper.corrections(str(config.subset))
    shown = [
        account.summary_table(result),
        tables.circles_table(result["other_circles"]),
        tables.correction_table(columns),
    ]
    history = read_header(run.file("train" if is_trained else "warmup", layout.CHECKPOINT))["history"]
    return Page(
        run=run.path.resolve(),
        cards=Cards(findings, data, tested_data(context)),
        result=result,
        tables=shown,
        history=pd.DataFrame(history),
    )


def tested_data(context: RunContext) -> Dataset | None:
    """The test set, if it is still what `eval` saw."""
    try:
        record = context.run.record("eval")
        return context.source.test if record and record.inputs["test set"] == context.test_fingerprint else None
    except (ProtosemiError, OSError):
        return None
