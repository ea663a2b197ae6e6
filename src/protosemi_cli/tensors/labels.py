"""What people said about each row: the labellers' votes, and a reviewer's decisions."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from protosemi_cli.tensors.chunks import by_chunks
from protosemi_cli.tensors.probs import BLANK, TopKProbs


@dataclass(frozen=True)
class Votes:
    """One entry for each label that someone gave, in the order of the rows."""

    row: Tensor
    label: Tensor
    voter: Tensor

    @staticmethod
    def single(given: Tensor) -> "Votes":
        rows = (given != BLANK).nonzero()[:, 0]
        return Votes(rows, given[rows], torch.zeros_like(rows))

    def __getitem__(self, mask: Tensor | slice) -> "Votes":
        return Votes(self.row[mask], self.label[mask], self.voter[mask])

    @property
    def voter_count(self) -> int:
        return int(self.voter.max()) + 1 if len(self.voter) else 1

    def counts(self, rows: slice, class_count: int) -> Tensor:
        """[rows, K]: how many votes each class has."""
        votes = self[slice(*torch.searchsorted(self.row, self.row.new_tensor([rows.start, rows.stop])).tolist())]
        counts = torch.zeros(rows.stop - rows.start, class_count)
        return counts.index_put_((votes.row - rows.start, votes.label), counts.new_ones(()), accumulate=True)


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """A reviewer's word on each row. Nothing overrules it."""

    label: Tensor  # [N]: BLANK where there is no decision, or where the row was dropped.
    is_dropped: Tensor  # [N] bool
    is_bulk: Tensor  # [N] bool: accepted with many others, and so not looked at as closely.
    is_random: Tensor  # [N] bool: part of the random sample by which the result is measured.

    @staticmethod
    def of(label: Tensor) -> "Decisions":
        none = torch.zeros(len(label), dtype=torch.bool)
        return Decisions(label=label, is_dropped=none, is_bulk=none, is_random=none)

    @staticmethod
    def none(count: int) -> "Decisions":
        return Decisions.of(torch.full((count,), BLANK))

    @property
    def has_label(self) -> Tensor:
        return self.label != BLANK

    @property
    def is_made(self) -> Tensor:
        return self.has_label | self.is_dropped


@dataclass(frozen=True, kw_only=True)
class Labels:
    given: Tensor  # [N]: the majority vote, and BLANK without any.
    votes: Votes
    is_active: Tensor  # [N] bool. Other rows, such as held-out ones, are scored and teach nothing.
    is_decided: Tensor  # [N] bool: `given` is a reviewer's decision here.
    class_count: int

    @staticmethod
    def of(given: Tensor, class_count: int, votes: Votes | None = None) -> "Labels":
        everyone = torch.ones(len(given), dtype=torch.bool)
        votes = Votes.single(given) if votes is None else votes
        return Labels(given=given, votes=votes, is_active=everyone, is_decided=~everyone, class_count=class_count)

    def __len__(self) -> int:
        return len(self.given)

    @property
    def is_labelled(self) -> Tensor:
        return self.is_active & (self.given != BLANK)

    def without(self, rows: Tensor) -> "Labels":
        return replace(self, is_active=self.is_active & ~rows)

    def after(self, decisions: Decisions) -> "Labels":
        given = torch.where(decisions.has_label, decisions.label, self.given)
        return replace(self, given=given, is_decided=decisions.has_label).without(decisions.is_dropped)

    @property
    def is_disputed(self) -> Tensor:
        """[N] bool: some vote differs from the given label."""
        votes = self.votes
        return torch.bincount(votes.row[votes.label != self.given[votes.row]], minlength=len(self)) > 0

    def class_sizes(self) -> Tensor:
        return torch.bincount(self.given[self.is_labelled], minlength=self.class_count)

    def vote_shares(self) -> TopKProbs:
        def work(rows: slice) -> tuple[Tensor, Tensor]:
            counts = self.votes.counts(rows, self.class_count)
            shares = TopKProbs.from_dense(counts / counts.sum(1, keepdim=True).clamp(min=1))
            return shares.classes, shares.probs

        return TopKProbs(*by_chunks(work, len(self), self.class_count)).settle(self.is_decided, self.given)
