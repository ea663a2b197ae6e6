"""Results for people, on stdout."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from protosemi_cli.progress import plain_console, printable

PIPED_WIDTH = 240


def show(command: str, result: Mapping[str, Any]) -> None:
    console = plain_console(stderr=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    result = result["report"] if command in ("run", "demo") else result
    for table in result.get("tables", ()):
        console.print(printable(table["title"]), style="bold", soft_wrap=True)
        console.print(_grid(table["columns"], table["rows"]))
    if "tables" not in result:
        console.print(printable(SENTENCES[command](result)), soft_wrap=True)


def _grid(columns: list[str], rows: list[list[str]]) -> Table:
    grid = Table(box=box.SIMPLE)
    for position, name in enumerate(columns):
        grid.add_column(printable(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    return grid


def _trained(result: Mapping[str, Any]) -> str:
    accuracy = "" if result["test_accuracy"] is None else f" Test accuracy {result['test_accuracy']:.2%}."
    return f"Trained to epoch {result['epochs']}.{accuracy}"


def _evaluated(result: Mapping[str, Any]) -> str:
    lines = {
        "accuracy": "Test accuracy, last epoch: {:.2%}",
        "balanced_accuracy": "Balanced by class: {:.2%}",
        "best_accuracy": "Best test epoch, for comparison with papers: {:.2%}",
        "val_accuracy": "On the noisy hold-out: {:.2%}",
        "label_agreement": "There is no test set. Predictions agree with {:.1%} of the given labels.",
        "estimated_accuracy": "Allowing for wrong labels, an optimistic estimate of the accuracy is {:.1%}.",
    }
    return "\n".join(line.format(result[key]) for key, line in lines.items() if result.get(key) is not None)


def _status(result: Mapping[str, Any]) -> str:
    lines = [
        f"{stage:<12} {state:<10} {result['reasons'].get(stage, '')}".rstrip()
        for stage, state in result["stages"].items()
    ]
    return "\n".join([*lines, f"Next: {result['next']}" if result["next"] else "Everything is up to date."])


def _predicted(result: Mapping[str, Any]) -> str:
    issues = "" if result["label_issues"] is None else f", of which {result['label_issues']:,} look wrongly labelled"
    return f"Wrote {result['out']}: {result['samples']:,} samples{issues}."


SENTENCES: dict[str, Any] = {
    "warmup": _trained,
    "split": "{confident:,} samples are confident, and {unconfident:,} are not.".format_map,
    "repartition": (
        "α = {alpha:.3f}, β = {beta:.3f}. Of {unconfident:,} unconfident samples, {small_circle:,} lie in the small "
        "circle and {ring:,} in the ring. {corrections:,} labels were corrected."
    ).format_map,
    "train": _trained,
    "eval": _evaluated,
    "status": _status,
    "predict": _predicted,
    "export": "Wrote {out}".format_map,
    "download": lambda result: "\n".join(f"Ready: {place}" for place in result.values()),
}
