"""The one objective: the likelihood of the votes, P(vote | x) = Σ P(class | x) × P(vote | class), and its priors.

P(class | x) is the softmax of a weighted sum of the judges' scores, with a bias for each class.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.judges import Scores
from protosemi_cli.labels.noise import ErrorPattern
from protosemi_cli.labels.optimise import Parameters, minimise
from protosemi_cli.tensors.chunks import spread
from protosemi_cli.tensors.probs import TopKProbs

FITTING_ROWS = 12_000
CONSTRAINT_STIFFNESS = 20
NEARLY_EQUAL = 0.06  # Of the mean class size. Far beyond this difference, the prior on sizes lets a class go.
USUAL_RATE_ROWS = 30  # What the training data's noise rate counts for in a small batch of new rows.


@dataclass(frozen=True, kw_only=True)
class Fit:
    parameters: Parameters
    logits: Tensor  # [N, C]: the judges together, before a row's votes are heard.
    posterior: Tensor  # [N, C]
    confusion_share: Tensor  # [V, C]: of each vote's probability, the part that is confusion.
    log_likelihood: float  # Of the votes on the rows that it was fitted to.

    @property
    def weights(self) -> Tensor:
        return self.parameters["weights"].exp()


@dataclass(frozen=True)
class Restraints:
    most_errors: float = 1  # The share of their own predictions that the judges may expect to be wrong.
    is_bold: bool = False  # Then the priors lean toward classes of equal size, and else toward clean labels.


def first_guess(judge_count: int, class_count: int) -> Parameters:
    """Weights are logs, and rates are logits. Without a `confusion_rate`, labellers only slip."""
    return {"weights": torch.zeros(judge_count), "bias": torch.zeros(class_count), "slip_rate": torch.tensor(-3.0)}


def with_slips(parameters: Parameters) -> Parameters:
    """A rate that has gone to zero has no gradient left to come back by."""
    return {**parameters, "slip_rate": parameters["slip_rate"].clamp(min=-2)}


def without_slips(parameters: Parameters) -> Parameters:
    return {**parameters, "slip_rate": torch.tensor(-20.0)}


def with_confusions(parameters: Parameters) -> Parameters:
    return {**parameters, "slip_rate": parameters["slip_rate"].clamp(min=-5), "confusion_rate": torch.tensor(-2.0)}


@dataclass(frozen=True, kw_only=True)
class Objective:
    is_fitted: Tensor  # [N] bool: labelled rows, less copies.
    constants: Constants
    usual_rate: float = 0.0

    def fit(self, start: Parameters, scores: Scores, pattern: ErrorPattern, steps: int, restraints: Restraints) -> Fit:
        rows = spread(self.is_fitted.nonzero()[:, 0], FITTING_ROWS)
        count = len(self.is_fitted)
        sample = scores[rows], pattern.of_rows(rows, count)
        parameters = minimise(lambda guess: self._loss(guess, *sample, restraints), start, steps)

        logits, with_rest = _logits(parameters, scores)
        vote_probs, confused = pattern.vote_probs(*_rates(parameters))
        joint = with_rest.log_softmax(1) + pattern.log_likelihood(vote_probs, count)
        return Fit(
            parameters=parameters,
            logits=logits,
            posterior=joint.softmax(1).mul_((logits - with_rest).exp_()),
            confusion_share=confused.div_(vote_probs + 1e-12),
            log_likelihood=float(joint.logsumexp(1)[self.is_fitted].sum()),
        )

    def _loss(self, parameters: Parameters, scores: Scores, pattern: ErrorPattern, restraints: Restraints) -> Tensor:
        """For each row, so that the optimiser's tolerances mean the same at every size."""
        constants, count, rates = self.constants, len(scores.values), _rates(parameters)
        log_probs = _logits(parameters, scores)[1].log_softmax(1)
        loss = -(log_probs + pattern.log_likelihood(pattern.vote_probs(*rates)[0], count)).logsumexp(1).sum()
        loss = loss + parameters["weights"].square().sum() / 2
        if self.usual_rate:
            rate = rates[0] + rates[1]
            loss = loss - USUAL_RATE_ROWS * (self.usual_rate * (rate + 1e-9).log() - rate)
        probs, most_errors = log_probs.exp(), restraints.most_errors
        too_timid = ((1 - probs.amax(1)).mean().clamp(min=1e-9) / most_errors).log().relu()
        loss = loss + count * CONSTRAINT_STIFFNESS * most_errors * too_timid.square()
        if not restraints.is_bold:
            loss = loss + parameters["bias"].square().sum() / 2 + constants.clean_prior * math.sqrt(count) * sum(rates)
            return loss / count

        loss = loss + (parameters["bias"] / constants.bias_deviation).square().sum() / 2
        shares = TopKProbs(scores.candidates, probs).totals(pattern.class_count) / count + 1e-9
        unevenness = (1 + ((shares * pattern.class_count - 1) / NEARLY_EQUAL).square()).log()
        # Equal sizes are less of a coincidence among two classes than among ten.
        size_prior = constants.balance * math.log10(pattern.class_count) * (shares.detach() * unevenness).sum()
        return loss / count + size_prior


def _logits(parameters: Parameters, scores: Scores) -> tuple[Tensor, Tensor]:
    """[N, C] twice. In the second, the last candidate also stands for all the classes that are not candidates."""
    weights, width = parameters["weights"].clamp(max=5).exp(), scores.candidates.shape[1]
    bias = parameters["bias"].index_select(0, scores.classes.flatten()).view_as(scores.classes)
    logits, rest = (scores.all_values @ weights + bias).split([width, scores.rest_offsets.shape[1]], dim=1)
    if not rest.shape[1]:
        return logits, logits
    last = torch.cat([logits[:, -1:], rest + scores.rest_offsets], dim=1).logsumexp(1, keepdim=True)
    return logits, torch.cat([logits[:, :-1], last], dim=1)


def _rates(parameters: Parameters) -> tuple[Tensor, Tensor]:
    return parameters["slip_rate"].sigmoid(), parameters.get("confusion_rate", torch.tensor(-torch.inf)).sigmoid()
