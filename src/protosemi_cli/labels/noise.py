"""How a vote goes wrong: P(vote | true class).

A labeller *slips* to any other class at random, or *confuses* the true class with particular others. The two overall
rates are fitted by the objective. How they are shared among classes and voters is counted here.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from protosemi_cli.tensors.labels import Votes
from protosemi_cli.tensors.probs import TopKProbs

MOST_ERRORS = 0.7  # Of a class's votes. Beyond this, nothing would tell which class is which.
PRIOR_ERRORS = 3  # For each voter, so that clean labels single no one out by chance.


@dataclass(frozen=True, kw_only=True)
class ErrorPattern:
    """For each vote and each candidate for its true class, rates relative to the mean."""

    row: Tensor  # [V]
    agrees: Tensor  # [V, C] bool
    carelessness: Tensor  # [V, 1]: the voter's error rate.
    class_rate: Tensor  # [V, C]: how often the candidate is confused with anything.
    pair_share: Tensor  # [V, C]: the share of those confusions that end in this vote.
    class_count: int

    def of_rows(self, rows: Tensor, row_count: int) -> "ErrorPattern":
        """Only the votes on `rows`, which are numbered anew."""
        place = torch.full((row_count,), -1).index_copy_(0, rows, torch.arange(len(rows)))[self.row]
        kept = (place >= 0).nonzero()[:, 0]
        parts = {name: getattr(self, name)[kept] for name in ("agrees", "carelessness", "class_rate", "pair_share")}
        return ErrorPattern(row=place[kept], class_count=self.class_count, **parts)

    def vote_probs(self, slip_rate: Tensor, confusion_rate: Tensor) -> tuple[Tensor, Tensor]:
        """[V, C] twice: P(vote | candidate), and the part of it that is confusion."""
        slips = (slip_rate * self.carelessness).clamp(max=0.95 * (1 - 1 / self.class_count))
        confusions = (confusion_rate * self.carelessness * self.class_rate).clamp(max=MOST_ERRORS)
        confused = confusions * self.pair_share
        return (1 - confusions) * torch.where(
            self.agrees, 1 - slips, slips / (self.class_count - 1)
        ) + confused, confused

    def log_likelihood(self, vote_probs: Tensor, row_count: int) -> Tensor:
        """[N, C]: log P(all of the row's votes | candidate)."""
        return vote_probs.new_zeros(row_count, vote_probs.shape[1]).index_add(0, self.row, (vote_probs + 1e-12).log())


@dataclass(frozen=True, kw_only=True)
class ErrorCounter:
    votes: Votes
    candidates: Tensor  # [N, C]
    is_heard: Tensor  # [N] bool: the rows whose votes are counted.
    class_count: int
    prior_rows: float

    @cached_property
    def _true(self) -> Tensor:
        return self.candidates[self.votes.row]

    @cached_property
    def _pairs(self) -> Tensor:
        """[V, C]: a number for each pair of true class and vote. Of very many classes, only the pairs that occur."""
        pairs = self._true * self.class_count + self.votes.label[:, None]
        return pairs if self.class_count**2 <= pairs.numel() else pairs.unique(return_inverse=True)[1]

    def pattern(self, beliefs: Tensor, confusion_share: Tensor | float = 1.0) -> ErrorPattern:
        """`beliefs` [N, C] say how likely each candidate is, and `confusion_share` [V, C] which errors are no slips."""
        votes, true = self.votes, self._true
        agrees, truth = true == votes.label[:, None], (beliefs * self.is_heard[:, None])[votes.row]
        errors = truth * ~agrees
        confused = errors * confusion_share

        prior = self.prior_rows * (confused.sum() + 0.5) / (truth.sum() + 1)
        class_errors = TopKProbs(true, confused).totals(self.class_count) + prior
        class_votes = TopKProbs(true, truth).totals(self.class_count) + self.prior_rows
        pair_errors = TopKProbs(self._pairs, confused).totals(int(self._pairs.max()) + 1)
        # A vote is left out of its own count. Otherwise, among many classes, each would explain itself.
        others = (pair_errors[self._pairs] - confused).clamp_(min=0) + prior / (self.class_count - 1)

        made = torch.bincount(votes.voter, errors.sum(1), votes.voter_count)
        expected = (
            torch.bincount(votes.voter, truth.sum(1), votes.voter_count) * errors.sum() / truth.sum().clamp(min=1)
        )
        return ErrorPattern(
            row=votes.row,
            agrees=agrees,
            carelessness=((made + PRIOR_ERRORS) / (expected + PRIOR_ERRORS))[votes.voter, None],
            class_rate=(class_errors / class_votes * self.prior_rows / prior)[true],
            pair_share=others.div_(class_errors[true]).mul_(~agrees),
            class_count=self.class_count,
        )
