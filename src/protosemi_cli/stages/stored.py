"""What earlier stages have stored, as the objects that later ones work with."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.artifacts import files, upgrade
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.tables import read_table, write_table
from protosemi_cli.data.measures import MEASURES
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.issues.base import Images
from protosemi_cli.labels import state
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.models.base import Network
from protosemi_cli.models.spec import ModelSpec, build
from protosemi_cli.report.labels import Geometry, typed
from protosemi_cli.report.repartition import FirstRepartition
from protosemi_cli.stages.context import RunContext
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import runtime
from protosemi_cli.training.learner import Learner
from protosemi_cli.training.training_set import TrainingSet
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.analysis import Analysis
from protosemi_cli.workflow.classifier import Experience, TrainedClassifier
from protosemi_cli.workflow.inputs import InputMaker
from protosemi_cli.workflow.preparation import Prepared


def runtime_of(context: RunContext) -> runtime.Runtime:
    return context.once("runtime", None, lambda: runtime.choose(context.device, context.config.precision))


def write_prepared(folder: Path, prepared: Prepared) -> list[str]:
    write_table(folder / layout.SAMPLES, prepared.samples)
    written = [layout.SAMPLES]
    if graph := prepared.training_set.graph:
        files.write_tensors(folder / layout.GRAPH, state.graph_state(graph))
        written.append(layout.GRAPH)
    if images := prepared.images:
        raw = torch.tensor(images.measures.view(np.uint8).reshape(len(images.measures), -1))
        files.write_tensors(
            folder / layout.MEASURES, {"measures": raw, "short_sides": torch.tensor(images.short_sides)}
        )
        written.append(layout.MEASURES)
    return written


def write_label_model(
    folder: Path, model: LabelModel, geometry: Geometry, voters: list[str], with_graph: bool
) -> list[str]:
    tensors, values = state.model_state(model)
    tensors |= {"similarities": geometry.similarities.probs, "nearest": geometry.nearest}
    files.write_tensors(
        folder / layout.LABEL_MODEL, tensors, **values, alpha=geometry.alpha, beta=geometry.beta, voters=voters
    )
    if not (with_graph and model.graph):
        return [layout.LABEL_MODEL]
    files.write_tensors(folder / layout.GRAPH, state.graph_state(model.graph))
    return [layout.LABEL_MODEL, layout.GRAPH]


def load_into(live: dict[str, Tensor], stored: dict[str, Tensor]) -> None:
    stored = upgrade.checkpoint(stored)
    for name, tensor in live.items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ProtosemiError(f"The checkpoint does not fit this run's network: it lacks {name} in that shape.")
        tensor.copy_(stored[name])


@dataclass(frozen=True)
class Stored:
    context: RunContext

    @property
    def maker(self) -> InputMaker:
        spec = ModelSpec.from_dict(self.context.run.finished("warmup").result)
        return InputMaker(config=self.context.config, spec=spec, runtime=runtime_of(self.context))

    @property
    def samples(self) -> pd.DataFrame:
        return self.context.samples

    @property
    def images(self) -> Images | None:
        if not (path := self.file("warmup", layout.MEASURES)):
            return None
        tensors = files.read_tensors(path)
        return Images(
            measures=tensors["measures"].numpy().view(MEASURES)[:, 0], short_sides=tensors["short_sides"].numpy()
        )

    @property
    def last_judged(self) -> str:
        """The stage whose label model holds."""
        return "train" if self.context.run.states(self.context.config)["train"] == "done" else "split"

    def file(self, stage: str, name: str) -> Path | None:
        run = self.context.run
        return run.file(stage, name) if name in run.finished(stage).outputs else None

    def graph(self, stage: str) -> NeighbourGraph | None:
        """Fixed embeddings have one graph, from warm-up. A whole network's has one for each stage that judges."""
        stage = "warmup" if self.context.config.network == "head" else stage

        def read() -> NeighbourGraph | None:
            path = self.file(stage, layout.GRAPH)
            return state.graph_from(files.read_tensors(path)) if path else None

        return self.context.once("graph", self.context.run.finished(stage).id, read)

    def label_model(self, stage: str) -> tuple[LabelModel, Geometry, list[str]]:
        """With the names of the voters."""
        path = self.file(stage, layout.LABEL_MODEL)
        assert path
        tensors, values = files.read_tensors(path), files.read_header(path)
        model = state.model_from(tensors, values, self.graph(stage))
        similarities = TopKProbs(model.candidates, tensors["similarities"])
        return model, Geometry(similarities, tensors["nearest"], values["alpha"], values["beta"]), values["voters"]

    def training_set(self) -> TrainingSet:
        context, maker = self.context, self.maker
        inputs = context.once(
            "inputs", context.data.fingerprints["data"], lambda: maker.inputs(context.data, shared=True)
        )
        return encoding.training_set(
            context.data, self.samples, context.classes, context.config, inputs, self.graph("warmup")
        )

    def network(self, stage: str | None = None) -> Network:
        """With the weights that a finished stage predicts with: the averaged ones, if it averages."""
        config, maker = self.context.config, self.maker
        network = build(config, maker.spec)
        maker.runtime.place(network)
        if stage:
            live = {
                f"{'average' if config.averaging else 'model'}.{name}": tensor
                for name, tensor in network.state_dict().items()
            }
            load_into(live, files.read_tensors(self.context.run.file(stage, layout.CHECKPOINT)))
        return network

    def learner(self, stage: str) -> Learner:
        """As a finished stage left it, to ask and not to train."""
        return Learner(self.context.config, runtime_of(self.context), self.network(stage), self.training_set(), 0)

    def classifier(self) -> TrainedClassifier:
        model, geometry, _ = self.label_model("train")
        centres = files.read_tensors(self.context.run.file("train", layout.SCORES))["prototypes"]
        experience = Experience.of(model, centres, geometry.alpha, geometry.beta)
        return TrainedClassifier(maker=self.maker, network=self.network("train").eval(), experience=experience)

    def analysis(self) -> Analysis:
        context, stage = self.context, self.last_judged
        model, geometry, voters = self.label_model(stage)
        if stage == "split":
            circles = context.run.finished("repartition").result
            geometry = replace(geometry, alpha=circles["alpha"], beta=circles["beta"])
        run, test = context.run, None
        if run.states(context.config)["eval"] == "done" and layout.TEST_TABLE in run.finished("eval").outputs:
            test = typed(read_table(run.file("eval", layout.TEST_TABLE)).astype(object))
        return Analysis(
            config=context.config,
            classes=context.classes,
            samples=self.samples,
            model=model,
            geometry=geometry,
            test_table=test,
            voters=voters,
        )

    def first_repartition(self, truth: np.ndarray) -> FirstRepartition:
        run = self.context.run
        return FirstRepartition(
            config=self.context.config,
            classes=self.context.classes,
            truth=truth,
            split=files.read_tensors(run.file("split", layout.SCORES)),
            moved=files.read_tensors(run.file("repartition", layout.PARTITION_TENSORS)),
        )
