"""The trained model on its own: written to a folder, and read back without its run."""

import io
import json
import logging
import warnings
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from protosemi_cli.artifacts import files
from protosemi_cli.config import resolve
from protosemi_cli.data import names
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.issues.off_topic import Topics
from protosemi_cli.labels import state
from protosemi_cli.labels.projection import Projection
from protosemi_cli.models import quantised
from protosemi_cli.models.backbone import Backbone, Classifier
from protosemi_cli.models.base import Network
from protosemi_cli.models.spec import ModelSpec, build
from protosemi_cli.training import embedding, inference, runtime
from protosemi_cli.workflow.classifier import Experience, TrainedClassifier
from protosemi_cli.workflow.inputs import InputMaker

if TYPE_CHECKING:
    from onnx import ModelProto

DESCRIPTION, WEIGHTS, EXPERIENCE = "model.json", "model.safetensors", "experience.safetensors"
SETTINGS = ("network", "width", "test_flip", "precision", "merge", "blank_labels", "label_case", "doubtful_labels")
ONNX_TOLERANCE = 1e-3


class Probabilities(nn.Module):
    def __init__(self, model: Network, flip: bool) -> None:
        super().__init__()
        self.model, self.views = model, inference.test_views(flip)

    def forward(self, inputs: Tensor) -> Tensor:
        return inference.mean_softmax(self.model, inputs, self.views)


def write_model(classifier: TrainedClassifier, folder: Path, onnx: bool) -> dict[str, Any]:
    """Its outputs are in sorted order, so that they stay in place when the model is retrained."""
    config, spec, model = classifier.config, classifier.maker.spec, classifier.network
    order = torch.from_numpy(names.encode(sorted(spec.classes), spec.classes))
    last = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1]
    for parameter in last.parameters():
        parameter.data = parameter.data[order]
    if config.network == "head" and spec.encoder:
        model = Classifier(embedding.load_backbone(config.backbone, spec.encoder), model)
    model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    known = classifier.experience
    shape = [spec.framing.size, spec.framing.size, 3] if spec.framing else [spec.size]
    description = asdict(replace(spec, classes=sorted(spec.classes))) | {"input_shape": shape}
    description |= {name: config.as_dict()[name] for name in SETTINGS} | {
        "takes_probabilities": not (config.data or config.subset)
    }
    files.write_tensors(folder / WEIGHTS, model.state_dict(), **description)
    files.write_json(folder / DESCRIPTION, description)
    tensors = {"prototypes": known.prototypes[order]}
    if known.projection and known.topics:
        tensors |= state.tensors_of(known.projection, "projection.") | state.tensors_of(known.topics, "topics.")
    files.write_tensors(
        folder / EXPERIENCE,
        tensors,
        **{name: getattr(known, name) for name in ("alpha", "beta", "noise_rate", "is_predictive")},
    )
    if not onnx:
        return {}
    return {
        "onnx_difference": _write_onnx(
            Probabilities(model, config.test_flip).eval(), spec, shape, folder / "model.onnx"
        )
    }


def is_model_folder(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def read_model(folder: Path, device: str, settings: dict[str, Any]) -> TrainedClassifier:
    """`settings` say how to read new data."""
    if not (is_model_folder(folder) and (folder / EXPERIENCE).is_file()):
        raise ProtosemiError(f"{folder} is not a model that this release's `protosemi export model` wrote.")
    description = files.read_json(folder / DESCRIPTION)
    source = {"pred_probs" if description["takes_probabilities"] else "data": str(folder)}
    config = resolve({}, {name: description[name] for name in SETTINGS} | source | settings)
    spec, chosen = ModelSpec.from_dict(description), runtime.choose(device, config.precision)
    network = build(config, spec)
    backbone = Backbone(spec.encoder, None).eval() if config.network == "head" and spec.encoder else None
    (Classifier(backbone, network) if backbone else network).load_state_dict(files.read_tensors(folder / WEIGHTS))
    chosen.place(network)

    tensors, values = files.read_tensors(folder / EXPERIENCE), files.read_header(folder / EXPERIENCE)
    has_topics = "topics.sums" in tensors
    experience = Experience(
        prototypes=tensors["prototypes"],
        projection=Projection(**state.under("projection.", tensors)) if has_topics else None,
        topics=Topics(**state.under("topics.", tensors)) if has_topics else None,
        **{name: value for name, value in values.items() if name != "format"},
    )
    return TrainedClassifier(
        maker=InputMaker(config=config, spec=spec, runtime=chosen, backbone=backbone),
        network=network.eval(),
        experience=experience,
    )


def _write_onnx(model: Probabilities, spec: ModelSpec, shape: list[int], path: Path) -> float:
    """Returns its largest difference from the run's own model, at another batch size than the traced one."""
    import onnx
    import onnxruntime

    generator = torch.Generator().manual_seed(0)
    probe = (
        torch.randint(256, (5, *shape), generator=generator).float()
        if spec.framing
        else torch.randn(5, *shape, generator=generator)
    )
    with torch.no_grad():
        if spec.encoder and spec.encoder.is_quantised and isinstance(model.model, Classifier):
            exported = quantised.over_batches(
                quantised.quantise(model, shape[0], spec.encoder.precision), shape[0], len(spec.classes)
            )
            run = quantised.runner(
                quantised.quantise(model.model.backbone, shape[0], spec.encoder.precision).SerializeToString()
            )
            expected = model.model.head(torch.from_numpy(np.stack(list(map(run, probe.numpy())))))[0].softmax(1)
        else:
            exported, expected = _traced(model, probe[:2]), model(probe)
    onnx.helper.set_model_props(exported, {"classes": json.dumps(sorted(spec.classes))})
    files.write_bytes(path, exported.SerializeToString())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    difference = float(abs(session.run(None, {"inputs": probe.numpy()})[0] - expected.numpy()).max())
    if not difference <= ONNX_TOLERANCE:
        raise ProtosemiError(f"The ONNX model differs from the run's by {difference:.2g}, so it was not written.")
    return difference


def _traced(model: nn.Module, example: Tensor) -> "ModelProto":
    if not find_spec("onnxscript"):
        raise ProtosemiError("ONNX export needs the `onnx` extra: pip install onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["inputs"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
        )
    assert program
    return program.model_proto
