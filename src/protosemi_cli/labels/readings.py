"""The fits that the label model is made of. All maximise the objective in `objective.py`, under other restraints."""

from dataclasses import replace

import torch
from torch import Tensor

from protosemi_cli.labels import evidence, objective
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.judges import Judges, Scores
from protosemi_cli.labels.noise import ErrorCounter
from protosemi_cli.labels.objective import Fit, Objective, Restraints
from protosemi_cli.tensors.probs import TopKProbs

FIRST_STEPS, LATER_STEPS = 30, 12
SETTLING_ROUNDS = 4  # Of counting the errors and fitting in turn, with the judges' scores as they are.
SURELY_NOISE = 100  # Wrong labels.
FEWEST_ERRORS = 0.003  # No judge is held to be better than this.


class Readings:
    def __init__(self, judges: Judges, scores: Scores, constants: Constants, usual_rate: float = 0) -> None:
        self.judges, self.scores, self.constants = judges, scores, constants
        self.candidates = scores.candidates.contiguous()
        self.is_fitted = judges.is_heard & judges.labels.is_labelled
        self.objective = Objective(is_fitted=self.is_fitted, constants=constants, usual_rate=usual_rate)
        self.counter = ErrorCounter(
            votes=judges.labels.votes,
            candidates=self.candidates,
            is_heard=self.is_fitted,
            class_count=judges.labels.class_count,
            prior_rows=constants.confusion_prior,
        )

    def free(self) -> Fit:
        """Labellers only slip at random, and nothing limits the judges' own errors."""
        start = objective.first_guess(len(self.judges.members), self.judges.labels.class_count)
        pattern = self.counter.pattern(self.scores.values.sum(2).softmax(1))
        return self.objective.fit(start, self.scores, pattern, FIRST_STEPS, Restraints())

    def cautious(self, free: Fit) -> Fit:
        """The same, except that judges who see wide gaps between the classes cannot be wrong all over them.

        With every row far from a boundary, vague judges and clean labels are exactly as likely as sharp ones and noise.
        """
        fit, restraints = free, self._generous(free)
        if self.own_errors(fit) > restraints.most_errors:
            pattern = self.counter.pattern(fit.logits.softmax(1))
            fit = self.objective.fit(
                objective.with_slips(fit.parameters), self.scores, pattern, FIRST_STEPS, restraints
            )
        for _ in range(SETTLING_ROUNDS if self.judges.labels.votes.voter_count > 1 else 0):
            fit = self._refit(fit, fit.posterior, restraints)
        return fit

    def unless_by_chance(self, cautious: Fit) -> Tensor:
        """Its posterior, averaged with that of clean labels by their likelihoods. A few odd rows are not yet noise."""
        if self.objective.usual_rate or self.share_wrong(cautious) * self.is_fitted.sum() > SURELY_NOISE:
            return cautious.posterior
        pattern, start = self.counter.pattern(cautious.posterior), objective.without_slips(cautious.parameters)
        clean = self.objective.fit(start, self.scores, pattern, FIRST_STEPS, self._generous(cautious))
        gain = torch.tensor(cautious.log_likelihood - clean.log_likelihood)
        return torch.lerp(clean.posterior, cautious.posterior, (gain - self.constants.slips_bar).sigmoid())

    def plain(self, cautious: Fit) -> Fit:
        """Labellers also confuse classes, as far as the likelihood alone shows it. This fit serves as evidence."""
        fit, restraints = _with_confusions(cautious), self._generous(cautious)
        for _ in range(SETTLING_ROUNDS):
            fit = self._refit(fit, fit.posterior, restraints)
        return fit

    def likely(self, start: Fit, cautious: Tensor, rounds: int, fewest_errors: float = 0) -> Fit:
        """The judges may err only as often as the gaps between classes suggest. Between rounds, they learn anew."""
        fit, constants = _with_confusions(start), self.constants
        for finished in range(max(rounds, SETTLING_ROUNDS)):
            if 0 < finished < rounds:
                taught = TopKProbs(self.candidates, torch.lerp(cautious, fit.posterior, constants.teaching_trust))
                self.scores = self.judges.score(taught, self.candidates, fit.weights)
            near_boundary = evidence.boundary_share(fit.logits[self.is_fitted], self.candidates[self.is_fitted])
            allowed = evidence.judges_error_rate(near_boundary, constants) / constants.boldness
            is_clear = _clearest(fit.logits, self.candidates, constants.clear_share)
            fit = self._refit(
                fit,
                fit.posterior * is_clear[:, None],
                Restraints(max(allowed, fewest_errors, FEWEST_ERRORS), is_bold=True),
            )
        return fit

    def share_wrong(self, fit: Fit) -> float:
        right = TopKProbs(self.candidates, fit.posterior).of(self.judges.labels.given)
        return float(1 - right[self.is_fitted].mean())

    def own_errors(self, fit: Fit) -> float:
        return float(1 - fit.logits[self.is_fitted].softmax(1).amax(1).mean())

    def gain_over_class_sizes(self, fit: Fit) -> float:
        """In nats, against votes that are drawn by the sizes of the classes, whatever a row looks like."""
        votes = self.judges.labels.votes
        sizes = torch.bincount(votes.label[self.is_fitted[votes.row]]).double()
        return fit.log_likelihood - float(torch.xlogy(sizes, sizes / sizes.sum()).sum())

    def _generous(self, fit: Fit) -> Restraints:
        rows, labels = self.is_fitted, self.judges.labels
        share = evidence.boundary_share(fit.logits[rows], self.candidates[rows], labels.class_sizes() > 0)
        return Restraints(min(1, self.constants.most_errors * share + FEWEST_ERRORS))

    def _refit(self, fit: Fit, beliefs: Tensor, restraints: Restraints) -> Fit:
        pattern = self.counter.pattern(beliefs, fit.confusion_share)
        return self.objective.fit(fit.parameters, self.scores, pattern, LATER_STEPS, restraints)


def _with_confusions(fit: Fit) -> Fit:
    """To start from: every disagreement with the judges counts as a confusion."""
    parameters = objective.with_confusions(fit.parameters)
    return replace(fit, parameters=parameters, posterior=fit.logits.softmax(1), confusion_share=torch.ones(()))


def _clearest(logits: Tensor, candidates: Tensor, share: float) -> Tensor:
    """[N] bool: in each predicted class, this share of the rows with the widest margins."""
    margins, predicted = evidence.margins(logits, candidates)
    order = margins.argsort(descending=True, stable=True)
    order = order[predicted[order].argsort(stable=True)]
    sizes = torch.bincount(predicted)
    rank = order.argsort() - (sizes.cumsum(0) - sizes)[predicted]
    return rank < sizes[predicted] * share
