"""The commands. Each imports its work when it runs, so that `--help` needs no torch."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from protosemi_cli import process
from protosemi_cli.cli import options as o
from protosemi_cli.cli.command import Result, command, request_from
from protosemi_cli.errors import ProtosemiError

app = typer.Typer(
    help="Train an accurate image classifier from wrong labels, and learn which labels are wrong.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Options = dict[str, Any]
DEMO_SETTINGS = {"subset": "digits", "recipe": "demo", "noise": "symmetric:0.4"}


class Export(StrEnum):
    MANIFEST = "manifest"
    FOLDERS = "folders"
    MODEL = "model"
    EMBEDDINGS = "embeddings"
    ONNX = "onnx"
    LABEL_STUDIO = "label-studio"


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"protosemi {version('protosemi')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _stage(name: str, options: Options) -> Result:
    from protosemi_cli.stages.pipeline import execute

    return execute(request_from(options), [name])[name]


@command(app, o.START | o.CORRECTIONS | o.CIRCLES | o.STAGE)
def run(options: Options) -> Result:
    """Run all six stages, skipping what is up to date."""
    from protosemi_cli.stages.pipeline import STAGES, execute

    return execute(request_from(options), STAGES)


@command(app, o.SEED | o.DEVICE | o.FORCE | o.RUN)
def demo(options: Options) -> Result:
    """Run all six stages on scikit-learn's digits, with injected label noise.

    It downloads nothing. Its run folder is runs/demo by default.
    """
    from protosemi_cli.stages.pipeline import STAGES, execute

    return execute(request_from(DEMO_SETTINGS | options, "runs/demo"), STAGES)


@command(app, o.START | o.CONFIG | o.DEVICE | o.FORCE | o.RUN)
def warmup(options: Options) -> Result:
    """Stage 1: train on the labels as given."""
    return _stage("warmup", options)


@command(app, o.LOCATION | o.STAGE)
def split(options: Options) -> Result:
    """Stage 2: find the confident samples, and build prototypes."""
    return _stage("split", options)


@command(app, o.CIRCLES | o.ABLATION | o.STAGE)
def repartition(options: Options) -> Result:
    """Stage 3: correct the labels that lie near a prototype."""
    return _stage("repartition", options)


@command(app, o.EPOCHS | o.CIRCLES | o.ABLATION | o.LOCATION | o.TEST | o.STAGE)
def train(options: Options) -> Result:
    """Stage 4: train semi-supervised, splitting anew as it goes."""
    return _stage("train", options)


@command(app, o.TEST | o.LOCATION | o.STAGE, name="eval")
def evaluate(options: Options) -> Result:
    """Stage 5: measure accuracy on the test set."""
    return _stage("eval", options)


@command(app, o.TRUTH | o.DECISIONS | o.CORRECTIONS | o.LOCATION | o.STAGE)
def report(
    options: Options,
    runs: Annotated[list[Path] | None, typer.Argument(help="Runs to compare.", show_default=False)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where a comparison goes.")] = Path("comparison"),
) -> Result:
    """Stage 6: write labels.csv, the tables and index.html.

    Given run folders, it compares them instead, in the paper's tables and figures.
    """
    if not runs:
        return _stage("report", options)
    if options["truth"] or options["decisions"] or options["corrections"]:
        raise ProtosemiError(
            "--truth, --decisions and --corrections belong to one run: give them to `report --run DIR` first."
        )
    from protosemi_cli.commands.compare import compare

    return compare(runs, out)


@command(app, o.CORRECTIONS | o.LOCATION | o.RUN)
def review(
    options: Options,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default 8731, or a free one.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> Result:
    """Review on a local page that saves each decision and learns from it."""
    from protosemi_cli.review.server import review

    return review(request_from(options), port, not no_browser)


@command(app, o.READING | o.CORRECTIONS | o.DEVICE | o.FORCE | o.RUN)
def predict(
    options: Options,
    data: Annotated[Path, typer.Argument(help="An image, a folder, a CSV manifest or .npy embeddings.")],
    labels: Annotated[Path | None, typer.Option(metavar="CSV", help="Labels for the new data.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="Default predict/NAME.csv in the run.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="An exported model, in place of a run.")] = None,
) -> Result:
    """Label new samples, and judge any labels that they have."""
    from protosemi_cli.commands.predict import predict

    if model and not (model / "model.json").is_file():
        raise ProtosemiError(f"{model} is not a folder that `protosemi export model` wrote.")
    return predict(request_from(options | ({"run": model} if model else {})), data, labels, out)


@command(app, o.DECISIONS | o.CORRECTIONS | o.LOCATION | o.FORCE | o.RUN)
def export(
    options: Options,
    kind: Annotated[Export, typer.Argument(help="What to write.")],
    out: Annotated[Path, typer.Argument(help="A new CSV file for a manifest, and else a new folder.")],
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="KINDS", help="Leave out any of duplicates, leaks, off-topic, low-quality, suspects."),
    ] = None,
    link: Annotated[bool, typer.Option("--link", help="For folders: symbolic links instead of copies.")] = False,
    most: Annotated[int, typer.Option(metavar="N", min=1, help="For label-studio: the N most suspect.")] = 2000,
) -> Result:
    """Write the cleaned data, its embeddings, the model, or Label Studio tasks."""
    from protosemi_cli.commands.export import export

    return export(replace(request_from(options), device="cpu"), kind.value, out, drop or (), link, most)


@command(app, o.LOCATION | o.CONFIG | o.RUN)
def status(options: Options) -> Result:
    """Show what is done, what is stale, and the next command."""
    from protosemi_cli.commands.status import status

    return status(request_from(options))


@command(app, o.DATA_DIR | o.RUN)
def download(
    options: Options,
    subset: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this subset's files.")] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="A timm model's weights instead.")] = None,
) -> Result:
    """Fetch CIFAR-N or a backbone ahead of offline work."""
    from protosemi_cli.commands.download import download

    return download(subset or [], options["data_dir"], backbone)


@command(app, o.JSON)
def cache(
    options: Options, clear: Annotated[bool, typer.Option("--clear", help="Delete it. Downloaded data stays.")] = False
) -> Result:
    """Show the size of the cache, or clear it."""
    from protosemi_cli.commands.cache import cache

    return cache(clear)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # For pipes that are not UTF-8.
    process.claim()
    app(prog_name="protosemi")
