"""Labels new samples with the trained model, and judges the labels that they come with."""

from pathlib import Path
from typing import Any

from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.commands import export_model
from protosemi_cli.commands.outputs import check_destination, inputs_of
from protosemi_cli.data import names, sources
from protosemi_cli.errors import listing
from protosemi_cli.progress import note
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.request import Request, finished_context
from protosemi_cli.training import runtime
from protosemi_cli.workflow.classifier import TrainedClassifier


def open_classifier(request: Request) -> TrainedClassifier:
    """From a run folder, or from an exported model's."""
    if export_model.is_model_folder(request.run):
        return export_model.read_model(request.run, request.device, dict(request.settings))
    return open_stored(finished_context(request)).classifier()


def predict(request: Request, path: Path, labels_file: Path | None, out: Path | None) -> dict[str, Any]:
    is_exported, name = export_model.is_model_folder(request.run), f"{path.resolve().stem}.csv"
    inputs = [path, labels_file, *([] if is_exported else inputs_of(finished_context(request)))]
    # The run's own folder of predictions may be written over. Elsewhere that takes --force.
    force = request.force or not (out or is_exported)
    out = out or (Path(f"predicted-{name}") if is_exported else request.run / "predict" / name)
    check_destination(out, request.run, inputs, is_folder=False, force=force)
    with runtime.scoped("float32"):
        classifier = open_classifier(request)
        data = sources.read_other(path, labels_file, classifier.config)
        if unseen := names.unknown(
            names.respell(data.given(), classifier.classes, classifier.config), classifier.classes
        ):
            note(
                f"The model has not seen the class {listing(unseen)}. Those samples are flagged, and keep their labels."
            )
        table = classifier.prediction_table(data)
    write_table(out, table)
    issues = int(table["is_label_issue"].sum()) if not data.votes.empty else None
    return {
        "samples": len(table),
        "label_issues": issues,
        "off_topic": int(table["is_off_topic"].sum()),
        "unseen_classes": unseen,
        "out": str(out),
    }
