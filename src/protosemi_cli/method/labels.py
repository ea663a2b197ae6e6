"""What people said about each row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.method.beliefs import BLANK, Beliefs, by_chunks


@dataclass(frozen=True)
class Votes:
    """One entry for each label that someone gave, in the order of the rows."""

    row: Tensor
    label: Tensor
    voter: Tensor

    def __getitem__(self, mask: Tensor | slice) -> "Votes":
        return Votes(self.row[mask], self.label[mask], self.voter[mask])

    def counts(self, rows: slice, class_count: int) -> Tensor:
        """[rows, K]: how many votes each class has."""
        votes = self[slice(*torch.searchsorted(self.row, self.row.new_tensor([rows.start, rows.stop])).tolist())]
        counts = torch.zeros(rows.stop - rows.start, class_count, device=self.row.device)
        return counts.index_put_((votes.row - rows.start, votes.label), counts.new_ones(()), accumulate=True)


@dataclass(frozen=True, kw_only=True)
class Labels:
    given: Tensor  # [N]: the majority vote or a reviewer's verdict, BLANK where there is neither.
    votes: Votes
    fixed: Tensor  # [N] bool: a reviewer's verdict, which nothing overrules.
    active: Tensor  # [N] bool: neither held out nor dropped. Other rows are scored and teach nothing.
    class_count: int

    @property
    def teachers(self) -> Tensor:
        return self.active & (self.given != BLANK)

    @property
    def voter_count(self) -> int:
        return int(self.votes.voter.max()) + 1 if len(self.votes.voter) else 1

    def vote_shares(self) -> Beliefs:
        def work(rows: slice) -> tuple[Tensor, Tensor]:
            counts = self.votes.counts(rows, self.class_count)
            shares = Beliefs.from_dense(counts / counts.sum(1, keepdim=True).clamp(min=1))
            return shares.classes, shares.probs

        return Beliefs(*by_chunks(work, len(self.given), self.class_count)).settle(self.fixed, self.given)
