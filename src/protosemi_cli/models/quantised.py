"""A network with 8-bit matrix products, for ONNX Runtime. On a CPU it is several times as fast as float32.

Activations are scaled anew for each call, so it takes one image at a time: an embedding must not depend on which
images were beside it.
"""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, ValueInfoProto

OPSET = 20
# Without VNNI, x86 adds pairs of products in 16 bits, which weights of 8 bits can overflow.
LARGEST_WEIGHTS = {"int8": 127, "int7": 63}


def is_mostly_linear(model: nn.Module) -> bool:
    """Transformers and ConvNeXts are. Convolutions stay in float32, so other models would gain nothing."""
    linear = sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, nn.Linear))
    return linear > sum(weight.numel() for weight in model.parameters()) / 2


def quantise(model: nn.Module, size: int, precision: str) -> "ModelProto":
    """`model` takes [1, size, size, 3]. Only products over tokens are quantised, which leaves a head as it is."""
    import onnx
    from onnx import helper, numpy_helper

    traced = io.BytesIO()
    # Tracing takes half a second, where the newer exporter takes ten.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        example = (torch.zeros(1, size, size, 3),)
        torch.onnx.export(model, example, traced, dynamo=False, opset_version=OPSET, input_names=["image"])  # type: ignore[arg-type]
    result = onnx.load_from_string(traced.getvalue())
    graph, nodes = result.graph, []
    constants = {constant.name: constant for constant in graph.initializer}
    added = {"last axis": np.array([-1]), "tiny": np.array(1e-12, np.float32)}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in constants and len(constants[node.input[1]].dims) == 2:
            name, weight = node.output[0], numpy_helper.to_array(constants[node.input[1]])
            scales = np.maximum(np.abs(weight).max(0), 1e-12) / LARGEST_WEIGHTS[precision]
            added |= {f"{name}.weight": np.round(weight / scales).astype(np.int8), f"{name}.scales": scales}
            nodes += _integer_product(node.input[0], name)
        else:
            nodes.append(node)
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in added.items())
    used = {name for node in nodes for name in node.input}
    kept = [constant for constant in graph.initializer if constant.name in used]
    return helper.make_model(
        helper.make_graph(nodes, "quantised", graph.input, graph.output, kept),
        opset_imports=result.opset_import,
        ir_version=result.ir_version,
    )


def _integer_product(tokens: str, name: str) -> list["NodeProto"]:
    """Each token has a scale of its own, because a few tokens of a large transformer hold huge values."""
    from onnx import TensorProto
    from onnx.helper import make_node

    sizes, peak, safe_peak, evened, codes, step, zero, sums, floats, factors, product = (
        f"{name}.{n}" for n in range(11)
    )
    return [
        make_node("Abs", [tokens], [sizes]),
        make_node("ReduceMax", [sizes, "last axis"], [peak]),
        make_node("Max", [peak, "tiny"], [safe_peak]),
        make_node("Div", [tokens, safe_peak], [evened]),
        make_node("DynamicQuantizeLinear", [evened], [codes, step, zero]),
        make_node("MatMulInteger", [codes, f"{name}.weight", zero], [sums]),
        make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        make_node("Mul", [step, f"{name}.scales"], [factors]),
        make_node("Mul", [floats, factors], [product]),
        make_node("Mul", [product, safe_peak], [name]),
    ]


def over_batches(model: "ModelProto", size: int, width: int) -> "ModelProto":
    """The same model for [batch, size, size, 3], which it still takes one image at a time."""
    from onnx import TensorProto, helper, numpy_helper

    def value(name: str, *shape: int | str) -> "ValueInfoProto":
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node("Unsqueeze", ["one image", "first axis"], ["image"]),
        *model.graph.node,
        helper.make_node("Squeeze", [model.graph.output[0].name, "first axis"], ["one result"]),
    ]
    constants = [*model.graph.initializer, numpy_helper.from_array(np.array([0]), "first axis")]
    body = helper.make_graph(nodes, "one", [value("one image", size, size, 3)], [value("one result", width)], constants)
    scan = helper.make_node("Scan", ["inputs"], ["probabilities"], body=body, num_scan_inputs=1)
    graph = helper.make_graph(
        [scan], "all", [value("inputs", "batch", size, size, 3)], [value("probabilities", "batch", width)]
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def runner(model: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """[size, size, 3] bytes -> the model's result. It uses one core, and may be called from a thread on each."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda image: session.run(None, {"image": image[None].astype(np.float32)})[0][0]
