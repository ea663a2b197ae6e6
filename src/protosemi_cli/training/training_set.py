"""All that a network is trained on."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.seeds import seed_for
from protosemi_cli.tensors.labels import Decisions, Labels
from protosemi_cli.tensors.probs import TopKProbs


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    inputs: Tensor  # Embeddings or byte images, on the device where they fit.
    given: Labels
    decisions: Decisions
    original: Tensor  # [N]: the row that stands for each row's group of copies.
    is_withheld: Tensor  # [N] bool: judged like any other row, but kept from the network to estimate its accuracy.
    is_off_topic: Tensor  # [N] bool
    graph: NeighbourGraph | None  # Where the embeddings are fixed.
    pred_probs: TopKProbs | None

    @cached_property
    def labels(self) -> Labels:
        return self.given.after(self.decisions).without(self.is_off_topic)

    @cached_property
    def row_count(self) -> int:
        """How many rows an epoch shows. Off-topic ones count, so that all epochs have one length."""
        return len(self.original[self.given.after(self.decisions).is_active & ~self.is_withheld].unique())

    def shown_in(self, epoch: int, seed: int) -> Tensor:
        """[N] bool: one row of each group of copies. A network that saw them all would memorise their label."""
        may_show, count = self.labels.is_active & ~self.is_withheld, len(self.original)
        order = torch.randperm(count, generator=torch.Generator().manual_seed(seed_for(seed, epoch, "copies")))
        first = torch.full((count,), count).scatter_reduce_(0, self.original[may_show], order[may_show], "amin")
        return may_show & (first[self.original] == order)
