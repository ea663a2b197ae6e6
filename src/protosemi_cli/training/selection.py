"""Asks the judges about every training row, for a split or for the final scores."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.method.beliefs import Beliefs
from protosemi_cli.method.judges import NetworkJudge
from protosemi_cli.method.labels import Labels
from protosemi_cli.method.panel import Panel, embedding_judges
from protosemi_cli.method.posterior import Posterior, posterior
from protosemi_cli.models.base import Network
from protosemi_cli.seeds import seed_for
from protosemi_cli.training import inference
from protosemi_cli.training.augment import weak_view
from protosemi_cli.training.runtime import Runtime

# A network has seen each row's label, and memorises it on few rows or over many epochs.
SMALL_DATA_ROWS = 30_000
MOST_EPOCHS_BESIDE_OTHERS = 10


class Selector:
    def __init__(self, config: Config, runtime: Runtime, inputs: Tensor, labels: Labels) -> None:
        self.config, self.runtime, self.inputs, self.labels = config, runtime, inputs, labels
        is_small = config.noise_model and int(labels.active.sum()) < SMALL_DATA_ROWS
        self.names = config.small_data_judges if is_small else config.judges
        self._epoch: int | None = None
        self._embeddings: Tensor | None = None
        self._panel: Panel | None = None

    def assess(
        self, model: Network, beliefs: Beliefs, epoch: int, rounds: int = 1, class_weights: Tensor | None = None
    ) -> Posterior:
        """`beliefs` are those of the split before, and `class_weights` those that the network last trained with.

        The result is the leader's, on every rank.
        """
        config, labels = self.config, self.labels
        panel = self._embedding_judges(model, epoch)
        judges, has_memorised = panel.judges, panel.is_crowded or epoch > MOST_EPOCHS_BESIDE_OTHERS
        if "network" in self.names and not (judges and has_memorised):
            torch.manual_seed(seed_for(config.seed, epoch, f"split {ranks.RANK}"))
            views: list[inference.View] = [partial(weak_view, shift=config.shift, flip=config.flip)]
            predictions = inference.predict(
                model, self.inputs, self.runtime, views * config.split_views or [inference.plain]
            )
            judges = [*judges, NetworkJudge(predictions, class_weights)]
        for _ in range(rounds):
            result = posterior(judges, beliefs, labels, config.boldness, config.balance)
            beliefs = result.teaching
        if not config.noise_model:
            beliefs = predictions.settle(labels.fixed, labels.given)
        return replace(result, teaching=Beliefs(ranks.from_leader(beliefs.classes), ranks.from_leader(beliefs.probs)))

    def embeddings(self, model: Network, epoch: int) -> Tensor:
        """Kept while they hold: for one epoch, or for good under a head."""
        if self._embeddings is None or (self._epoch != epoch and not model.has_fixed_embedding):
            self._embeddings = inference.embed(model, self.inputs, self.runtime)
            self._epoch, self._panel = epoch, None
        return self._embeddings

    def _embedding_judges(self, model: Network, epoch: int) -> Panel:
        if self.names == ("network",):
            return Panel([])
        embeddings = self.embeddings(model, epoch)
        if self._panel is None:
            seed = seed_for(self.config.seed, 0, "judges")
            self._panel = embedding_judges(self.names, embeddings, self.labels, seed)
        return self._panel
