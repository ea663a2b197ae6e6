"""`report` over several runs. It reads them and changes none."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from protosemi_cli.artifacts.files import digest, write_bytes
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.commands.status import next_command
from protosemi_cli.errors import ProtosemiError, StateError, listing
from protosemi_cli.progress import note
from protosemi_cli.report import figures
from protosemi_cli.report.comparison import Comparison, Entry
from protosemi_cli.report.tables import Table
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.report import findings_of

MARKER = ".protosemi-comparison.json"


def compare(paths: Sequence[Path], out: Path) -> dict[str, Any]:
    if not (out / MARKER).is_file() and any(out.glob("*")):
        raise ProtosemiError(f"{out} holds other files. Choose another --out.")
    entries, unfinished = [], {}
    for path in {path.resolve(): path for path in paths if path.resolve() != out.resolve()}.values():
        try:
            entries.append(_entry(RunFolder(path)))
        except ProtosemiError as error:
            unfinished[str(path)] = str(error)
    if not entries:
        raise StateError(
            f"None of these runs is finished: {listing(f'{run}: {why}' for run, why in unfinished.items())}."
        )

    comparison = Comparison(entries)
    tables = comparison.tables()
    if unfinished:
        tables.append(
            Table(
                "unfinished", "Unfinished runs, left out", ["Run", "Why"], [list(item) for item in unfinished.items()]
            )
        )
    pictures = {
        f"{name}.{kind}": figures.render(plot, kind)
        for name, plot in comparison.plots().items()
        for kind in ("pdf", "png")
    }

    # A table of an earlier comparison must not pass for one of this.
    for name in json.loads((out / MARKER).read_bytes()) if (out / MARKER).is_file() else []:
        (out / Path(name).name).unlink(missing_ok=True)
    ours = [f"{table.name}.{suffix}" for table in tables for suffix in ("csv", "md", "tex")]
    write_bytes(out / MARKER, json.dumps([*ours, *pictures]).encode())
    runs = comparison.runs.drop(columns=["base", "name", "paper_subset"])
    write_table(out / "runs.csv", runs)
    for table in tables:
        table.write(out)
    for name, content in pictures.items():
        write_bytes(out / name, content)
    note(f"Wrote the tables and figures to {out}")
    return {
        "runs": json.loads(runs.to_json(orient="records")),
        "unfinished": unfinished,
        "tables": [asdict(table) for table in tables],
    }


def _entry(run: RunFolder) -> Entry:
    config = run.config()
    if (states := run.states(config))["eval"] != "done":
        raise StateError(f"Next: {next_command(run, states)}")
    trained_on, evaluated = run.finished("warmup").inputs, run.finished("eval")
    labels = None if config.noise else trained_on["labels"]  # `noise_seed` shows in the setting's name.
    fingerprint = digest(trained_on["data"], labels, trained_on["decisions"], evaluated.inputs["test set"])
    context = RunContext(run=run, config=config)
    repartition = open_stored(context).first_repartition(context.truth(context.samples, context.classes))
    return Entry(run.path, findings_of(context), repartition, evaluated.result, fingerprint)
