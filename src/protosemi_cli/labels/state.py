"""A fitted label model and its graph as named tensors, so that they can be stored."""

from dataclasses import asdict, fields
from typing import Any

from torch import Tensor

from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.labels.projection import Projection
from protosemi_cli.tensors.labels import Decisions, Labels, Votes

Tensors = dict[str, Tensor]


def tensors_of(value: Any, prefix: str = "") -> Tensors:
    """The fields of a dataclass that are tensors."""
    values = {field.name: getattr(value, field.name) for field in fields(value)}
    return {prefix + name: tensor for name, tensor in values.items() if isinstance(tensor, Tensor)}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def graph_state(graph: NeighbourGraph) -> Tensors:
    return tensors_of(graph, "graph.") | tensors_of(graph.projection, "projection.")


def graph_from(tensors: Tensors) -> NeighbourGraph:
    return NeighbourGraph(projection=Projection(**under("projection.", tensors)), **under("graph.", tensors))


def model_state(model: LabelModel) -> tuple[Tensors, dict[str, Any]]:
    """Of a model before any decision, and without its graph."""
    tensors = tensors_of(model.labels, "labels.") | tensors_of(model.labels.votes, "votes.")
    tensors |= {
        "candidates": model.candidates.int(),
        "judged": model.judged,
        "cautious": model.cautious,
        "likely": model.likely,
    }
    values = {name: getattr(model, name) for name in ("evidence", "slips", "is_predictive")}
    values["class_count"] = model.labels.class_count
    return {name: tensor.clone() for name, tensor in tensors.items()}, values | {"constants": asdict(model.constants)}


def model_from(tensors: Tensors, values: dict[str, Any], graph: NeighbourGraph | None) -> LabelModel:
    labels = Labels(
        votes=Votes(**under("votes.", tensors)), class_count=values["class_count"], **under("labels.", tensors)
    )
    return LabelModel(
        labels=labels,
        graph=graph,
        constants=Constants(**values["constants"]),
        candidates=tensors["candidates"].long(),
        judged=tensors["judged"],
        cautious=tensors["cautious"],
        likely=tensors["likely"],
        evidence=values["evidence"],
        slips=values["slips"],
        is_predictive=values["is_predictive"],
        decisions=Decisions.none(len(labels)),
        unseen=tensors["likely"],
    )
