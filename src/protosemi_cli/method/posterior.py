"""The belief in each class, from the judges' scores and the votes: p(y | x) × T[y, vote]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from protosemi_cli.method import transition
from protosemi_cli.method.beliefs import Beliefs, by_chunks, top_classes
from protosemi_cli.method.judges import Judge, NetworkJudge
from protosemi_cli.method.labels import Labels, Votes

FITTING_ROWS, NEWTON_STEPS = 4000, 8
SKILL_RANGE = (0.5, 0.72)  # From judges that are not trusted to judges that are trusted fully.
FEWEST_ANCHORS, MOST_ANCHORS = 0.1, 0.5  # The share of each class from which the noise is estimated.
CLEAN_BOLDNESS, FULLY_NOISY = 0.2, 0.05  # The share of boldness on clean labels, and the error rate that adds the rest.
MOST_OVER_PLAIN_ERRORS = 3  # Beyond that, the estimate counts the judges' own errors as noise.
HIDDEN_ERRORS = 0.035  # Yet a model that labels errs only on hard rows, so this much is always credible.
BALANCE_STEPS, LARGEST_TILT = 8, 3.0
NETWORK_WEIGHTS = (1, 3)  # Soft targets make a network timid, and a small batch cannot say by how much.


@dataclass(frozen=True, kw_only=True)
class Posterior:
    teaching: Beliefs  # The targets of training and of the next round.
    verdict: Beliefs  # Bolder: what we would bet on, which would feed on itself if it taught.
    predicted: Tensor  # [N]: the class that the judges favour, before the row's votes are heard.


def posterior(judges: Sequence[Judge], beliefs: Beliefs, labels: Labels, boldness: float, balance: bool) -> Posterior:
    """One round: fit the judges to `beliefs`, estimate the noise, and weigh one against the other."""
    weights = beliefs.probs.new_tensor([judge.usual_weight for judge in judges])
    classes, scores = _candidates(judges, weights, beliefs.only(labels.active), labels)
    votes = labels.votes[labels.active[labels.votes.row]]

    for _ in range(2):
        best, margin = _best_and_margin(classes, scores @ weights)
        skill, plain_errors = _agreement(best, margin, votes)
        trust = float(np.interp(skill, SKILL_RANGE, (0, 1)))
        clearest = transition.anchors(best, margin, FEWEST_ANCHORS + (MOST_ANCHORS - FEWEST_ANCHORS) * trust)
        noise = transition.estimate(best, votes[clearest[votes.row]], labels.class_count, labels.voter_count)
        noise = noise.at_most(max(HIDDEN_ERRORS, MOST_OVER_PLAIN_ERRORS * plain_errors))
        likelihood = noise.log_likelihood(classes, labels.votes)
        weights = _fit_weights(scores, likelihood, labels.teachers, weights)

    # People err most on the rows that are hardest for the judges, so a fit to their labels is too
    # timid. The remedy is safe only as far as the judges are skilled and the labels noisy.
    extra = (boldness - 1) * trust
    teaching_factor = 1 + extra * noise.error_rate
    verdict_factor = 1 + extra * min(1, CLEAN_BOLDNESS + noise.error_rate / FULLY_NOISY)
    logits = scores @ weights
    if balance:
        tilt = _balance(classes, logits * teaching_factor + likelihood, labels, noise.error_rate)
        logits = logits + tilt[classes] / teaching_factor

    def believe(factor: float) -> Beliefs:
        return Beliefs(classes, (logits * factor + likelihood).softmax(1)).settle(labels.fixed, labels.given)

    predicted = _best_and_margin(classes, logits)[0]
    return Posterior(teaching=believe(teaching_factor), verdict=believe(verdict_factor), predicted=predicted)


def against_new_labels(predictions: Beliefs, labels: Labels, usual_error_rate: float) -> Posterior:
    """For rows that the network never saw. A small batch is taken to be as noisy as the training data was."""
    judge = NetworkJudge(predictions)
    classes, scores = _candidates([judge], predictions.probs.new_ones(1), predictions, labels)
    best, margin = _best_and_margin(classes, scores[:, :, 0])
    votes = labels.votes[transition.anchors(best, margin, MOST_ANCHORS)[labels.votes.row]]
    noise = transition.estimate(best, votes, labels.class_count, labels.voter_count, usual_error_rate)
    likelihood = noise.log_likelihood(classes, labels.votes)
    weight = _fit_weights(scores, likelihood, labels.teachers, scores.new_ones(1)).clamp(*NETWORK_WEIGHTS)
    beliefs = Beliefs(classes, (scores @ weight + likelihood).softmax(1))
    return Posterior(teaching=beliefs, verdict=beliefs, predicted=best)


def _candidates(judges: Sequence[Judge], weights: Tensor, beliefs: Beliefs, labels: Labels) -> tuple[Tensor, Tensor]:
    """Each row's voted and likeliest classes [N, C], and the judges' scores for them [N, C, J]."""
    scorers = [judge.fit(beliefs, labels.class_count) for judge in judges]

    def work(rows: slice) -> tuple[Tensor, Tensor]:
        dense = torch.stack([score(rows) for score in scorers], dim=2)
        classes = top_classes(dense @ weights + 1e3 * labels.votes.counts(rows, labels.class_count))
        return classes, dense.gather(1, classes[:, :, None].expand(-1, -1, len(judges)))

    classes, scores = by_chunks(work, len(labels.given), max(labels.class_count, 512))
    return classes, scores


def _best_and_margin(classes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    top = logits.topk(2)
    return classes.gather(1, top.indices[:, :1])[:, 0], top.values[:, 0] - top.values[:, 1]


def _agreement(best: Tensor, margin: Tensor, votes: Votes) -> tuple[float, float]:
    """Roughly the judges' accuracy, and the share of wrong votes on the clearest tenth, where they are right."""
    agrees = (best[votes.row] == votes.label).float()
    clearest = margin[votes.row].topk(min(len(agrees), max(50, len(agrees) // 10))).indices
    plain_errors = (float((1 - agrees[clearest]).sum()) + 0.5) / (len(clearest) + 1)
    return float(agrees.mean() / agrees[clearest].mean().clamp(min=1e-6)), plain_errors


def _fit_weights(scores: Tensor, likelihood: Tensor, usable: Tensor, weights: Tensor) -> Tensor:
    """The non-negative weights [J] under which the votes are likeliest, by damped Newton steps."""
    rows = usable.nonzero()[:, 0]
    rows = rows[:: 1 + len(rows) // FITTING_ROWS]
    scores, likelihood = scores[rows], likelihood[rows]
    damping = 0.1 * torch.eye(len(weights), device=weights.device)
    for _ in range(NEWTON_STEPS):
        logits = scores @ weights
        prior, informed = logits.softmax(1)[:, :, None], (logits + likelihood).softmax(1)[:, :, None]
        centred = scores - (prior * scores).sum(1, keepdim=True)
        curvature = (centred * prior).flatten(0, 1).T @ centred.flatten(0, 1) + damping
        step = torch.linalg.solve(curvature, (informed * centred).sum((0, 1)))
        weights = (weights + step / max(1, float((step.abs() / (weights + 1)).max()))).clamp(min=0)
    return weights


def _balance(classes: Tensor, logits: Tensor, labels: Labels, error_rate: float) -> Tensor:
    """A small offset [K] for each class that evens out as much imbalance as the noise could explain.

    Without it, a class that people overuse grows each round. A long tail varies far more than
    any error rate, and is left as it is.
    """
    classes, odds = classes[labels.active], logits[labels.active].softmax(1)

    def log_sizes(offsets: Tensor) -> Tensor:
        tilted = odds * offsets.exp()[classes]
        return (Beliefs(classes, tilted / tilted.sum(1, keepdim=True)).totals(labels.class_count) + 1).log()

    offsets = odds.new_zeros(labels.class_count)
    sizes = log_sizes(offsets)
    wanted = (sizes * (1 - error_rate**2 / sizes.var().clamp(min=1e-9)).clamp(min=0)).log_softmax(0)
    for _ in range(BALANCE_STEPS):
        offsets = (offsets + 2 * (wanted - log_sizes(offsets).log_softmax(0))).clamp(-LARGEST_TILT, LARGEST_TILT)
    return offsets
