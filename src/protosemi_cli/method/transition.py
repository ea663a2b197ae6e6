"""How labels go wrong: T[true class, given label], estimated without true labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.method.labels import Votes

PRIOR_VOTES = 30  # What the shared error rate counts for against a class's or a voter's own votes.


@dataclass(frozen=True)
class Transition:
    matrix: Tensor  # [K, K]; rows sum to 1.
    error_rate: float
    voter_errors: Tensor  # [voters]: each one's error rate relative to the mean.

    def at_most(self, error_rate: float) -> "Transition":
        """The same confusions, made rarer where their rate is above this."""
        if self.error_rate <= error_rate:
            return self
        matrix = self.matrix * (error_rate / self.error_rate)
        matrix.diagonal().add_(1 - error_rate / self.error_rate)
        return Transition(matrix, error_rate, self.voter_errors)

    def log_likelihood(self, classes: Tensor, votes: Votes) -> Tensor:
        """classes [N, C] -> [N, C]: log P(the row's votes | each candidate is the true class)."""
        candidates = classes[votes.row]
        pooled = self.matrix[candidates, votes.label[:, None]]
        perfect = (candidates == votes.label[:, None]).float()
        most = 0.95 / (1 - self.matrix.diagonal()[candidates]).clamp(min=1e-6)
        carelessness = self.voter_errors[votes.voter, None].minimum(most.clamp(min=1))
        chance = torch.lerp(perfect, pooled, carelessness).clamp(min=1e-9)
        return torch.zeros_like(classes, dtype=torch.float32).index_add_(0, votes.row, chance.log())


def anchors(best: Tensor, margin: Tensor, share: float) -> Tensor:
    """[N] bool: the clearest `share` of the rows that are predicted to be in each class."""
    order = margin.argsort(descending=True, stable=True)
    order = order[best[order].argsort(stable=True)]
    counts = torch.bincount(best)
    rank = torch.empty_like(order)
    rank[order] = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[best[order]]
    return rank < counts[best] * share


def estimate(
    best: Tensor, votes: Votes, class_count: int, voter_count: int, usual_rate: float | None = None
) -> Transition:
    """From votes on rows whose predicted class `best` [N] is taken to be true."""
    true = best[votes.row]
    wrong = (true != votes.label).float()
    errors_before, votes_before = (0.0, 0) if usual_rate is None else (usual_rate * PRIOR_VOTES, PRIOR_VOTES)
    error_rate = (float(wrong.sum()) + errors_before + 0.5) / (len(wrong) + votes_before + 1)
    matrix = torch.full((class_count, class_count), PRIOR_VOTES * error_rate / (class_count - 1), device=best.device)
    matrix.fill_diagonal_(PRIOR_VOTES * (1 - error_rate))
    matrix.index_put_((true, votes.label), matrix.new_ones(()), accumulate=True)

    # Three errors' worth of prior, so that a clean data set does not single anyone out by chance.
    errors = matrix.new_full((voter_count,), 3.0).index_add_(0, votes.voter, wrong)
    expected = torch.bincount(votes.voter, minlength=voter_count) * error_rate + 3.0
    return Transition(matrix.div_(matrix.sum(1, keepdim=True)), error_rate, errors / expected)
