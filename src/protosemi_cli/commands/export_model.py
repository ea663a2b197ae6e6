"""The trained model on its own, from the input that users have to class probabilities."""

import io
import logging
import warnings
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from protosemi_cli.artifacts.files import write_json, write_tensors
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.models.backbone import Classifier
from protosemi_cli.models.base import Network
from protosemi_cli.stages.job import Job
from protosemi_cli.training import encoding, inference

ONNX_TOLERANCE = 1e-3


class Probabilities(nn.Module):
    def __init__(self, model: Network, flip: bool) -> None:
        super().__init__()
        self.model, self.views = model, inference.test_views(flip)

    def forward(self, inputs: Tensor) -> Tensor:
        return inference.mean_softmax(self.model, inputs, self.views)


def write_model(job: Job, folder: Path, onnx: bool) -> dict[str, Any]:
    if onnx and not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise ProtosemiError("ONNX export needs more packages: pip install onnx onnxscript onnxruntime")
    config, blueprint = job.config, job.bench.blueprint
    model = job.bench.trained_network("train")
    if config.network == "head" and blueprint.encoder:
        model = Classifier(encoding.load_backbone(config, blueprint.encoder), model)
    model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    takes_images = config.network != "head" or bool(blueprint.encoder)
    framing = encoding.framing(config, blueprint.encoder)
    shape = [framing.size, framing.size, 3] if takes_images else [blueprint.size]
    description = {
        "classes": blueprint.classes,
        "input_shape": shape,
        "framing": asdict(framing) if takes_images else None,
        "network": config.network,
        "width": config.width,
        "test_flip": config.test_flip,
        "encoder": blueprint.encoder and asdict(blueprint.encoder),
    }
    write_tensors(folder / "model.safetensors", model.state_dict(), **description)
    write_json(folder / "model.json", description)
    if not onnx:
        return {}
    generator = torch.Generator().manual_seed(0)
    probe = (
        255 * torch.rand(5, *shape, generator=generator)
        if takes_images
        else torch.randn(5, *shape, generator=generator)
    )
    return {"onnx_difference": _write_onnx(Probabilities(model, config.test_flip).eval(), probe, folder / "model.onnx")}


def _write_onnx(model: nn.Module, probe: Tensor, path: Path) -> float:
    """Returns the largest difference from PyTorch, at another batch size than the traced one."""
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), torch.no_grad():
        torch.onnx.export(
            model, (probe[:2],), path, input_names=["inputs"], output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},), external_data=False, dynamo=True,
        )  # fmt: skip
        expected = model(probe).numpy()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    difference = float(abs(session.run(None, {"inputs": probe.numpy()})[0] - expected).max())
    if not difference <= ONNX_TOLERANCE:
        raise ProtosemiError(f"The ONNX model differs from PyTorch's by {difference:.2g}, so it was not written.")
    return difference
