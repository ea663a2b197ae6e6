"""Sets up the label model for a run's settings, with the judges that suit its network and its data."""

from functools import partial

import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.labels import copies
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.judges import GRAPH_JUDGES, Judges, ProbabilityJudge
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.models.base import Network
from protosemi_cli.seeds import seed_for
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import inference
from protosemi_cli.training.augment import weak_view
from protosemi_cli.training.runtime import Runtime
from protosemi_cli.training.training_set import TrainingSet

# A network has seen each row's label, and memorises it on few rows or over many epochs.
SMALL_DATA_ROWS = 30_000
MOST_EPOCHS_BESIDE_OTHERS = 10


def constants_of(config: Config) -> Constants:
    return Constants(rounds=config.split_rounds, boldness=config.boldness, balance=Constants.balance * config.balance)


def judge_names(config: Config, data: TrainingSet) -> tuple[str, ...]:
    if config.judges != "auto":
        return tuple(config.judges)
    if not config.noise_model:
        return ("network",)
    if data.row_count < SMALL_DATA_ROWS:
        return config.small_data_judges
    if config.network not in ("head", "finetune"):
        return ("network",)
    # A network that learnt a reviewer's decisions would make them seem easier than they were.
    is_fresh = config.epochs <= MOST_EPOCHS_BESIDE_OTHERS and not data.decisions.has_label.any()
    return (*GRAPH_JUDGES, "network") if is_fresh and config.network == "head" else GRAPH_JUDGES


class Splitter:
    """On fixed embeddings the label model is fitted once. Otherwise it is fitted anew for each split."""

    def __init__(self, config: Config, runtime: Runtime, data: TrainingSet, fitted: LabelModel | None = None) -> None:
        self.config, self.runtime, self.data, self.constants = config, runtime, data, constants_of(config)
        self.names = judge_names(config, data)
        self.is_fitted_once = bool(data.graph) and self.names != ("network",)
        self._epoch: int | None = None
        self._embeddings: Tensor | None = None
        self._model = fitted if self.is_fitted_once else None
        self._targets: TopKProbs | None = None

    def class_probs(self, network: Network, epoch: int, class_weights: Tensor | None) -> TopKProbs:
        """What the network should learn next. `class_weights` are those that it last trained with."""
        labels = self.data.labels
        if not self.config.noise_model:
            return self._predictions(network, epoch).settle(labels.is_decided, labels.given)
        self._move_to(network, epoch)
        if self._targets is None:
            model = self.label_model(network, epoch, class_weights, needs_graph=False)
            targets = model.update(self.data.decisions).targets(feeds_back=not self.is_fitted_once)
            self._targets = TopKProbs(ranks.from_leader(targets.classes), ranks.from_leader(targets.probs))
        return self._targets

    def label_model(
        self, network: Network, epoch: int, class_weights: Tensor | None, needs_graph: bool = True
    ) -> LabelModel:
        """Before any decision."""
        self._move_to(network, epoch)
        if self._model is None or (needs_graph and not self._model.graph):
            has_graph_judges = self.names != ("network",)
            graph = self._graph(network, epoch) if needs_graph or has_graph_judges else self.data.graph
            judges = self._judges(graph)
            if "network" in self.names and not self.is_fitted_once:
                judges = judges.plus(ProbabilityJudge(self._predictions(network, epoch), class_weights))
            self._model = LabelModel.fit(judges, graph, self.constants)
        return self._model

    def final_label_model(self, network: Network, epoch: int, class_weights: Tensor | None) -> LabelModel:
        """After training, when a network that learnt from the other judges can join them."""
        model = self.label_model(network, epoch, class_weights)
        if not (self.is_fitted_once and "network" in self.names):
            return model
        return model.refit(
            self._judges(model.graph).plus(ProbabilityJudge(self._predictions(network, epoch), class_weights))
        )

    def embeddings(self, network: Network, epoch: int) -> Tensor:
        self._move_to(network, epoch)
        if self._embeddings is None:
            self._embeddings = inference.embed(network, self.data.inputs, self.runtime)
        return self._embeddings

    def _move_to(self, network: Network, epoch: int) -> None:
        """Forgets what the network's training since the last call has outdated."""
        if self._epoch not in (None, epoch):
            self._embeddings = self._embeddings if network.has_fixed_embedding else None
            if not self.is_fitted_once:
                self._model = self._targets = None
        self._epoch = epoch

    def _graph(self, network: Network, epoch: int) -> NeighbourGraph:
        if self.data.graph:
            return self.data.graph
        graph = NeighbourGraph.build(self.embeddings(network, epoch), self.constants.whitening)
        return graph.with_copies(
            copies.originals(graph, self.data.given, self.constants.rarer_disputes, self.data.original)
        )

    def _judges(self, graph: NeighbourGraph | None) -> Judges:
        data = self.data
        judges = (
            Judges.on_graph(graph, data.given, self.names, self.constants)
            if graph
            else Judges([], data.given, data.original)
        )
        return judges.plus(ProbabilityJudge(data.pred_probs)) if data.pred_probs else judges

    def _predictions(self, network: Network, epoch: int) -> TopKProbs:
        config = self.config
        torch.manual_seed(seed_for(config.seed, epoch, f"split {ranks.RANK}"))
        views: list[inference.View] = [partial(weak_view, shift=config.shift, flip=config.flip)]
        return inference.predict(
            network, self.data.inputs, self.runtime, views * config.split_views or [inference.plain]
        )
