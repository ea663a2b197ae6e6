"""What to ask a reviewer next, and how many wrong labels the answers imply are left.

Rows that are chosen for doubt are a biased sample. So rows in a fixed random order are mixed in unseen, and the
estimate rests on those alone.
"""

from dataclasses import dataclass

import torch
from scipy.special import betaincinv
from torch import Tensor

from protosemi_cli.labels.corrections import Policy
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.tensors.labels import Decisions
from protosemi_cli.tensors.probs import TopKProbs

FIRST_QUESTIONS = 50  # Every other one of these is random, so that an estimate comes early.
FEWEST_RANDOM = 20
MOST_SKIPPED = 0.2
SHUFFLED_SHARE = 0.02  # Of the rows. The least sure are much alike, so they are drawn from this many.


@dataclass(frozen=True)
class WrongLeft:
    """Shares of the rows, with a 95% interval."""

    share: float
    low: float
    high: float


def interval(hits: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits > 0 else 0
    return float(low), float(betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1)


def review_order(model: LabelModel, draws: Tensor, is_last: Tensor) -> Tensor:
    """The undecided rows, in the order in which to ask about them.

    `draws` [N] are uniform on [0, 1), and fixed for a sample. Rows that `is_last` come up only at random.
    """
    is_open, asked = ~model.decisions.is_made, int((model.decisions.is_made & ~model.decisions.is_bulk).sum())
    # Until the evidence is in, the best question is a row on which the two readings differ.
    top = model.probs(max(model.trust, 0.5)).probs.topk(2).values
    doubt_rank = (top[:, 0] - top[:, 1] + is_last).argsort(stable=True).argsort()
    shuffle = (draws * 2**20).frac() * max(SHUFFLED_SHARE * len(draws), FIRST_QUESTIONS / 2)
    by_doubt, by_chance = (
        (keys.masked_fill(~is_open, torch.inf)).argsort().argsort() for keys in (doubt_rank + shuffle, draws)
    )

    # The n-th row of each list is due after so many questions.
    share = model.constants.random_share
    early = max(0, FIRST_QUESTIONS - asked) / 2

    def due(place: Tensor, later_share: float) -> Tensor:
        return 2 * place.clamp(max=early) + (place - early).clamp(min=0) / later_share

    # The count of questions so far sets the phase, so that a list that is refreshed often still mixes in its share.
    phase = (asked * (0.5 if early else share)) % 1
    turn = torch.minimum(due(by_doubt + 0.5, 1 - share), due(by_chance + 1 - phase - 0.5 * share, share))
    return turn.masked_fill(~is_open, torch.inf).argsort(stable=True)[: int(is_open.sum())]


def random_sample(decisions: Decisions, draws: Tensor, is_eligible: Tensor) -> Tensor:
    """[N] bool: the rows at the start of the random order, as far as the reviewer has decided nearly all of them."""
    order = draws.argsort(stable=True)
    order = order[(is_eligible & ~decisions.is_bulk)[order]]
    is_made = decisions.is_made[order]
    # A decision counts for the sample and a gap against it, so stray decisions further on do not stretch it.
    merit = torch.where(is_made, MOST_SKIPPED, MOST_SKIPPED - 1).double().cumsum(0)
    length = int(merit.argmax()) + 1 if len(order) and merit.max() > 0 else 0
    return torch.zeros_like(is_eligible).index_fill_(0, order[:length], True)


def wrong_left(model: LabelModel, policy: Policy) -> WrongLeft | None:
    """Of the labels as this policy corrects them. It rests on advice that never saw the decision which judges it."""
    decisions = model.decisions
    is_open, is_answered = ~decisions.is_made, decisions.is_random & decisions.is_made
    drawn, answered = int(decisions.is_random.sum()), int(is_answered.sum())
    if answered < FEWEST_RANDOM:
        return None
    weight = 1.0 if policy == "likely" else model.trust
    unseen = TopKProbs(model.candidates, torch.lerp(model.cautious, model.unseen, weight))
    advice = model.labels.given if policy == "none" else unseen.best()
    wrong, kept = int((advice != decisions.label)[is_answered].sum()), max(1, int((~decisions.is_dropped).sum()))

    # Doubtful rows are decided first, so the open ones are wrong less often than the sample: at best as much less as
    # the model expects, and at worst hardly less.
    risk = 1 - TopKProbs(model.candidates, model.unseen).of(advice) + 1e-6
    best, usual, worst = sorted(
        float(risks[is_open].sum() / risks[is_answered].mean()) / kept
        for risks in (risk + floor * risk.mean() for floor in (0, 1, 4))
    )
    low, high = interval(wrong, drawn)[0], interval(wrong + drawn - answered, drawn)[1]
    most = int(is_open.sum()) / kept
    return WrongLeft(*(min(share, most) for share in (wrong / answered * usual, low * best, high * worst)))
