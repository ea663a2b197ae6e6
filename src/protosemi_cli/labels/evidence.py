"""Whether the labellers are wrong where the judges dispute them, or the judges are.

The given labels alone cannot settle this: overlapping classes and noise on hard rows look alike. Two signs are hard
for clean labels to show, and either one is taken as evidence.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.labels.constants import Constants
from protosemi_cli.tensors.labels import Decisions
from protosemi_cli.tensors.probs import TopKProbs

SIGNIFICANT_NATS = 4.0  # What the judges must gain in likelihood over no features. Chance gives less than two.
DOUBT = -2.2  # The log-odds of the likely reading without any sign: one in ten.
CERTAINTY = 5.0
STEEPNESS = 16  # Log-odds for each multiple of a bar.
SLIPS_EXPLAINED = 0.85  # Labellers who slip also confuse, so not all of the slips' rate is taken off.
AMBIGUOUS_ROWS = 0.01  # Even the best labels look confused on about this share.
ODD_ROWS = 3  # In small data, the standard error itself is too uncertain to go by.
NEARLY, TOGETHER = 0.9, 1.1  # The length of the two signs as a vector, in bars: to concede, and to settle it.
DISPUTES_PER_CHANGE = 2
FAR_DEVIATIONS = 3
FALLIBILITY = 0.3  # Added to both probabilities of a decision, so that it takes several to outweigh the doubt.


def margins(logits: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """[N] twice: how far each row's best class leads the next, and that class."""
    top = logits.topk(2)
    return top.values[:, 0] - top.values[:, 1], candidates.gather(1, top.indices[:, :1])[:, 0]


def by_given_sizes(values: Tensor, predicted: Tensor, sizes: Tensor) -> float:
    """The mean, with each predicted class weighted by its size in the labels. One that is never predicted counts 1.

    Otherwise judges that swallow a rare class would seem to agree perfectly.
    """
    counts = torch.bincount(predicted, minlength=len(sizes))
    means = torch.where(counts > 0, torch.bincount(predicted, values, len(sizes)) / counts, 1)
    return float((means * sizes).sum() / sizes.sum())


def boundary_share(logits: Tensor, candidates: Tensor, is_class: Tensor | None = None) -> float:
    """The share of rows whose margin is under half of the margins' deviation within a class.

    Given `is_class` [K], it is at least the mean of those classes' own shares. A rare class that is lost inside a
    common one is never predicted, and so counts as all boundary.
    """
    lead, predicted = margins(logits, candidates)
    sizes = torch.bincount(predicted, minlength=0 if is_class is None else len(is_class))
    means = torch.bincount(predicted, lead, len(sizes)) / sizes.clamp(min=1)
    deviation = (lead - means[predicted]).std(correction=0)
    is_near = (lead < deviation / 2).float()
    share = float(is_near.mean()) + 1e-3
    if is_class is None:
        return share
    # A small class may have a row on the boundary that the sample lacks, unless it lies many deviations away.
    unseen = (2 * torch.special.ndtr(FAR_DEVIATIONS - means / (deviation + 1e-6))).clamp(max=1)
    shares = (torch.bincount(predicted, is_near, len(sizes)) + unseen) / (sizes + 1)
    return max(share, float(shares[is_class].mean()))


def judges_error_rate(share_near_boundary: float, constants: Constants) -> float:
    """Estimated without labels. On clean data sets it is about the boundary's share where that is an eighth."""
    return (8 * share_near_boundary) ** constants.error_growth / 8


@dataclass(frozen=True, kw_only=True)
class Signs:
    """Shares of the labelled rows."""

    rows: int
    dimensions: int | None  # None where the judges do not work on an embedding.
    slips: float  # The wrong labels that the cautious reading expects.
    noise: float  # The same, where confusions are fitted too.
    judges_errors: float  # The judges' own errors in that fit.
    changes: float  # The labels that the likely reading would change.
    disagreement: float  # Where the judges contradict each other, or a row's nearest neighbours.
    disputes: float = 0  # Where a row's own votes contradict each other.

    def log_odds(self, constants: Constants) -> float:
        """For the likely reading against the cautious one. One sign at its bar settles it, or both near theirs."""
        if self.disputes > DISPUTES_PER_CHANGE * self.changes:  # Then the votes prove more noise than it assumes.
            return CERTAINTY
        strengths = self._strengths(constants)
        return min(max(STEEPNESS * (max(*strengths, math.hypot(*strengths) / TOGETHER) - 1), DOUBT), CERTAINTY)

    def concession(self, constants: Constants) -> float:
        """From 0 to 1. Signs that nearly reach their bars together still justify the clearest corrections."""
        return 1 / (1 + math.exp(STEEPNESS * (NEARLY - math.hypot(*self._strengths(constants)))))

    def _strengths(self, constants: Constants) -> tuple[float, float]:
        """The two signs, each in multiples of its bar."""
        # Confusions that reach deep into classes, where the judges' own errors do not. Weak judges have long tails.
        bar = max(constants.confusion_bar, 1.1 * self.judges_errors)
        confusions = max(0, self._beyond_slips(self.noise) - AMBIGUOUS_ROWS) / (self.judges_errors + 1e-3) / bar
        if self.dimensions is None:
            return confusions, 0
        if self.dimensions < constants.fewest_dimensions:
            return confusions / 3, 0
        # More changes than judges that agree so well could have got wrong.
        return confusions, max(0, self._beyond_slips(self.changes)) / (self.disagreement + 1e-3) / constants.excess_bar

    def _beyond_slips(self, share: float) -> float:
        return share - SLIPS_EXPLAINED * self.slips - math.sqrt(max(share, 0) / self.rows) - ODD_ROWS / self.rows


def from_decisions(likely: TopKProbs, cautious: TopKProbs, decisions: Decisions) -> float:
    """What the decisions add to the log-odds. `likely` must not have seen the decision on the row that it speaks of."""
    rows = decisions.has_label & ~decisions.is_bulk
    fits = [reading[rows].of(decisions.label[rows]) + FALLIBILITY for reading in (likely, cautious)]
    return float((fits[0] / fits[1]).log().sum())
