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
    # The paper's tables are for `report` and the CIFAR recipes. An engineer's run ends with the account.
    has_tables = command == "report" or (result.get("is_benchmark") and command != "review")
    if "account" in result and not (has_tables and result["is_benchmark"] and result["features_predict_labels"]):
        console.print(printable("\n".join(result["account"])), soft_wrap=True)
    for table in result["tables"] if has_tables else ():
        console.print("\n" + printable(table["title"]), style="bold", soft_wrap=True)
        console.print(_grid(table["columns"], table["rows"]))
    if command in SENTENCES:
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
    from protosemi_cli.report.account import accuracy_sentences

    lines = {
        "balanced_accuracy": "Balanced by class: {:.2%}",
        "best_accuracy": "Best test epoch, for comparison with papers: {:.2%}",
        "val_accuracy": "On the noisy hold-out: {:.2%}",
        "label_agreement": "It gives the given label in {:.1%}.",
    }
    first = accuracy_sentences({"evaluation": result, "test_set": None})
    others = [line.format(result[key]) for key, line in lines.items() if result.get(key) is not None]
    return "\n".join(
        (first or ["There is no test set, and no estimate: that takes enough samples that the model did not train on."])
        + others
    )


def _status(result: Mapping[str, Any]) -> str:
    lines = [
        f"{stage:<12} {state:<10} {result['reasons'].get(stage, '')}".rstrip()
        for stage, state in result["stages"].items()
    ]
    return "\n".join([*lines, f"Next: {result['next']}" if result["next"] else "Everything is up to date."])


def _predicted(result: Mapping[str, Any]) -> str:
    issues = "" if result["label_issues"] is None else f", of which {result['label_issues']:,} look wrongly labelled"
    off_topic = f" {result['off_topic']:,} seem to belong to no class." if result["off_topic"] else ""
    return f"Wrote {result['out']}: {result['samples']:,} samples{issues}.{off_topic}"


def _exported(result: Mapping[str, Any]) -> str:
    if "splits" not in result:
        return f"Wrote {result['out']}"
    sizes = ", ".join(f"{count:,} {split}" for split, count in result["splits"].items())
    return (
        f"Wrote {result['out']}: {sizes}. {result['relabelled']:,} samples were relabelled and {result['dropped']:,} "
        "dropped, and changes.csv says why."
    )


def _cached(result: Mapping[str, Any]) -> str:
    lines = [f"{size / 1e6:>10,.1f} MB  {kind}" for kind, size in result["bytes"].items()]
    total = f"{sum(result['bytes'].values()) / 1e6:,.1f} MB"
    return "\n".join(
        [*lines, f"Cleared {total} from {result['folder']}" if result["cleared"] else f"{total} in {result['folder']}"]
    )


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
    "export": _exported,
    "cache": _cached,
    "download": lambda result: "\n".join(f"Ready: {place}" for place in result.values()),
}
