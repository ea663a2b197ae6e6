"""The label model. It reads the disagreements between judges and labels in two ways, and mixes the two by evidence.

The *cautious* reading takes the judges to be as fallible as the labels allow, and the labellers only to slip at
random. The *likely* reading takes the judges to be as accurate as the gaps between the classes suggest, and leaves
the rest to the labellers' confusions. Both maximise the objective in `objective.py`.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.labels import evidence
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.judges import GRAPH_JUDGES, Judges, ProbabilityJudge
from protosemi_cli.labels.learning import learn
from protosemi_cli.labels.objective import Fit
from protosemi_cli.labels.readings import Readings
from protosemi_cli.tensors.labels import Decisions, Labels
from protosemi_cli.tensors.probs import BLANK, TopKProbs

FEWEST_OF_A_RULE = 20  # Votes. With fewer, a person may have seen only one class.
ERRORS_A_PUPIL_KEEPS = 0.75  # Of those of the judges that it learnt from.


@dataclass(frozen=True, kw_only=True)
class LabelModel:
    labels: Labels  # As given, before any decision.
    graph: NeighbourGraph | None
    constants: Constants
    candidates: Tensor  # [N, C]: the classes that the next three speak of.
    judged: Tensor  # [N, C]: probabilities from the judges, before a row's votes are heard.
    cautious: Tensor  # [N, C]
    likely: Tensor  # [N, C]
    evidence: float  # The log-odds of the likely reading.
    slips: float  # The share of the labels that are wrong at random.
    is_predictive: bool  # Whether the judges can tell the given labels apart at all.
    decisions: Decisions
    unseen: Tensor  # [N, C]: `likely`, but for a decided row as it would be without that row's decision.

    @staticmethod
    def fit(
        judges: Judges, graph: NeighbourGraph | None, constants: Constants, usual_rate: float = 0.0
    ) -> "LabelModel":
        """`usual_rate` is for new rows that a trained model judges: its training data's share of wrong labels."""
        labels, judges = judges.labels, _with_heard_votes(judges)
        readings = Readings(judges, judges.score(judges.labels.vote_shares()), constants, usual_rate)
        free, candidates, is_fitted = readings.free(), readings.candidates, readings.is_fitted
        is_predictive = bool(usual_rate) or readings.gain_over_class_sizes(free) > evidence.SIGNIFICANT_NATS
        cautious = readings.cautious(free) if is_predictive and is_fitted.any() else free
        model = LabelModel(
            labels=labels,
            graph=graph,
            constants=constants,
            candidates=candidates,
            judged=cautious.logits.softmax(1),
            cautious=cautious.posterior,
            likely=cautious.posterior,
            evidence=evidence.DOUBT,
            slips=readings.share_wrong(cautious) if is_fitted.any() else 0,
            is_predictive=True,
            decisions=Decisions.none(len(labels)),
            unseen=cautious.posterior,
        )
        if not is_fitted.any():
            return model
        if not is_predictive:
            return model.without_judges()

        established, plain = readings.unless_by_chance(cautious), readings.plain(cautious)
        noise, own_errors = readings.share_wrong(plain), readings.own_errors(plain)
        with_confusions = plain.posterior
        del plain, free
        model = model._with_likely(readings.likely(cautious, model.cautious, constants.rounds))
        signs = evidence.Signs(
            rows=int(is_fitted.sum()),
            dimensions=_dimensions(judges, graph),
            slips=model.slips,
            noise=noise,
            judges_errors=own_errors,
            changes=float((model.probs(trust=1).best() != labels.given)[is_fitted].float().mean()),
            disputes=float(judges.labels.is_disputed[is_fitted].float().mean()),
            disagreement=_disagreement(readings.scores.values, model.predicted, graph, is_fitted, labels.class_sizes()),
        )
        conceded = torch.lerp(with_confusions, model.likely, constants.conceded_trust)
        return replace(
            model,
            cautious=torch.lerp(established, conceded, signs.concession(constants)),
            evidence=signs.log_odds(constants),
        )

    def refit(self, judges: Judges) -> "LabelModel":
        """The likely reading again, with a judge that learnt from this model. Such a judge is no new evidence."""
        if not self.is_predictive:
            return self
        taught = self.probs(self.constants.teaching_trust)
        readings = Readings(_with_heard_votes(judges), judges.score(taught, self.candidates), self.constants)
        # It has seen every row, so its margins are wider than its skill.
        fewest_errors = ERRORS_A_PUPIL_KEEPS * float(1 - self.judged[readings.is_fitted].amax(1).mean())
        return self._with_likely(readings.likely(readings.free(), self.cautious, 1, fewest_errors))

    def update(self, decisions: Decisions) -> "LabelModel":
        """The model after these decisions. Call it on the fitted model, with all the decisions made so far."""
        if not (decisions.has_label.any() and self.graph and self.is_predictive):
            return replace(self, decisions=decisions)
        learnt = learn(
            self._graph_judges(self.graph),
            self.graph,
            self.candidates,
            self.judged,
            self.likely,
            decisions,
            self.constants,
        )
        cautious = TopKProbs(self.candidates, self.cautious)
        gain = evidence.from_decisions(TopKProbs(self.candidates, learnt.unseen), cautious, decisions)
        return replace(
            self, likely=learnt.likely, unseen=learnt.unseen, evidence=self.evidence + gain, decisions=decisions
        )

    def prepare_to_learn(self) -> None:
        """Builds the judges ahead of time, so that the first update is as quick as the later ones."""
        if self.graph:
            self._graph_judges(self.graph)

    def _graph_judges(self, graph: NeighbourGraph) -> Judges:
        return Judges.on_graph(graph, self.labels, GRAPH_JUDGES, self.constants)

    @property
    def trust(self) -> float:
        """The weight of the likely reading."""
        return float(torch.tensor(self.evidence).sigmoid())

    def probs(self, trust: float | None = None, with_decisions: bool = True) -> TopKProbs:
        """The probability of each candidate class. Decided rows are certain, and a class that they emptied is gone."""
        mixed = torch.lerp(self.cautious, self.likely, self.trust if trust is None else trust)
        everyone = Labels.of(self.labels.given, self.labels.class_count, self.labels.votes)  # Set aside or not.
        is_emptied = (everyone.after(self.decisions).class_sizes() == 0) & (everyone.class_sizes() > 0)
        if is_emptied.any():
            mixed = normalize((mixed + 1e-12 * self.judged) * ~is_emptied[self.candidates], p=1, eps=1e-30)
        probs = TopKProbs(self.candidates, mixed)
        return probs.settle(self.decisions.has_label, self.decisions.label) if with_decisions else probs

    def stated_probs(self, with_decisions: bool = True) -> TopKProbs:
        """`probs`, calibrated. The likely reading picks good classes by overrating the judges. This undoes it."""
        tempered = normalize(self.likely ** (1 / self.constants.temperature), p=1) * self.likely.sum(1, keepdim=True)
        return replace(self, likely=tempered).probs(with_decisions=with_decisions)

    def targets(self, feeds_back: bool) -> TopKProbs:
        """What a network should learn. A soft target changes no label, so it needs less evidence than a correction.

        But where the network `feeds_back` into the next fit, it would offer what it was taught as evidence. There an
        unproven correction stays the lesser part of its target.
        """
        if feeds_back:
            return self.probs(max(self.trust, 0.4))
        most = 1 if self.decisions.has_label.any() else self.constants.teaching_trust
        return self.probs(min(max(self.trust, 0.5), most))

    @property
    def predicted(self) -> Tensor:
        return TopKProbs(self.candidates, self.judged).best()

    def _with_likely(self, fit: Fit) -> "LabelModel":
        return replace(self, judged=fit.logits.softmax(1), likely=fit.posterior, unseen=fit.posterior)

    def without_judges(self) -> "LabelModel":
        """The votes stand as they are, and a row without any goes by the sizes of the classes."""
        votes, given = self.labels.votes, self.labels.given
        counts = torch.zeros_like(self.judged).index_add_(
            0, votes.row, (self.candidates[votes.row] == votes.label[:, None]).float()
        )
        counts += (self.candidates == given[:, None]) * 1e-3  # The earliest of equals.
        sizes = self.labels.class_sizes()[self.candidates] + 1e-3
        probs = normalize(torch.where((given == BLANK)[:, None], sizes, counts), p=1)
        return replace(self, cautious=probs, likely=probs, unseen=probs, is_predictive=False)


def _with_heard_votes(judges: Judges) -> Judges:
    """Where most votes come from rules that each give one class, only the given label is heard.

    A catch-all rule is consistent with everything that it taught the judges, so it would outvote the exact rules.
    """
    labels, votes = judges.labels, judges.labels.votes
    pairs = (votes.voter * labels.class_count + votes.label).unique()
    is_rule = (torch.bincount(pairs // labels.class_count) == 1) & (torch.bincount(votes.voter) >= FEWEST_OF_A_RULE)
    if votes.voter_count < 2 or not is_rule[votes.voter].float().mean() > 0.5:
        return judges
    return replace(judges, labels=replace(labels, votes=Labels.of(labels.given, labels.class_count).votes))


def _dimensions(judges: Judges, graph: NeighbourGraph | None) -> int | None:
    """Of the embedding that the judges work on. With fewer than there are classes, it is their probabilities again."""
    from_elsewhere = sum(isinstance(judge, ProbabilityJudge) for judge in judges.members)
    if not graph or from_elsewhere == len(judges.members):
        return None
    dimensions = graph.projection.dimensions
    return None if from_elsewhere and dimensions <= judges.labels.class_count else dimensions


def _disagreement(
    scores: Tensor, predicted: Tensor, graph: NeighbourGraph | None, is_fitted: Tensor, sizes: Tensor
) -> float:
    """The lower of two measures. Classes of unequal size inflate the first, and sparse data the second."""
    measures = []
    if scores.shape[2] >= len(GRAPH_JUDGES):
        favourites = scores[is_fitted].argmax(1)
        measures.append((favourites != favourites[:, :1]).any(1).float())
    if graph:
        measures.append(1 - graph.agreement(predicted, 3)[is_fitted])
    return min((evidence.by_given_sizes(rows, predicted[is_fitted], sizes) for rows in measures), default=1)
