"""Samples that belong to no class. `detail` is a score from 0 to 1, and low is suspect.

Such a sample is unlike every prototype, lies far from the data's centre, and has neighbours with other labels. Junk in
a cluster has near neighbours, but they too are unlike every prototype, and their labels are random. A rare class has a
prototype of its own, and an unusual member has neighbours that share its label.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.issues import duplicates
from protosemi_cli.issues.base import Inspected, Issue
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.tensors.chunks import by_chunks
from protosemi_cli.tensors.probs import BLANK, TopKProbs

NEAREST = 10
FLAGGED_BELOW = 0.29  # Of a typical sample's fit, which is 1.
CENTRALITY_WEIGHT = 0.25
OWN_WEIGHTS = {"resemblance": 0.4, "agreement": 0.3}  # What is left of 1 goes to the neighbours' same two, evenly.


@dataclass(frozen=True, kw_only=True)
class Topics:
    """What the classes look like. It holds no sample, so an exported model can carry it."""

    sums: Tensor  # [K, D]: each class's points, added up.
    typical: Tensor  # [2]: a training sample's median resemblance and centrality.

    @staticmethod
    def fit(model: LabelModel) -> "tuple[Topics, Tensor]":
        """Also each training row's relative resemblance [N], with the row itself left out of the sums."""
        assert model.graph
        graph, labels = model.graph, model.labels
        beliefs = model.probs(trust=1).only(labels.is_labelled & graph.is_original)
        sums = beliefs.weighted_sums(graph.points, labels.class_count)
        resemblance = _resemblance(graph.points, sums, beliefs)[graph.original]
        typical = torch.stack([resemblance, _centrality(graph.points)])[:, graph.is_original].median(1).values
        return Topics(sums=sums, typical=typical.clamp(min=1e-6)), resemblance / typical[0].clamp(min=1e-6)

    def find_among(self, points: Tensor) -> Issue:
        """For new rows, which have no neighbours to ask."""
        return self.issue(_resemblance(points, self.sums, None) / self.typical[0], points)

    def issue(self, fit: Tensor, points: Tensor) -> Issue:
        """The score is one half where the flag is raised."""
        fit = fit + CENTRALITY_WEIGHT * ((_centrality(points) / self.typical[1]).clamp(max=1.1) - 1)
        # Among few classes, a row on the boundary between them resembles no prototype either.
        ratio = (fit.clamp(min=0.01) / FLAGGED_BELOW / (1 - len(self.sums) ** -2)) ** 3
        return Issue(ratio < 1, ratio / (1 + ratio))


def can_tell(model: LabelModel) -> bool:
    return bool(model.graph and model.is_predictive and duplicates.tells_samples_apart(model.graph))


def unknown(count: int) -> Issue:
    return Issue(torch.zeros(count, dtype=torch.bool), torch.ones(count))


def find(data: Inspected) -> Issue:
    model, given = data.model, data.labels.given
    if not (model and model.graph and can_tell(model)):
        return unknown(len(given))
    graph, (topics, resemblance) = model.graph, Topics.fit(model)
    shares = normalize(data.labels.class_sizes().float(), p=1, dim=0)
    agreement = graph.agreement(given) - shares[given]
    agreement = agreement.masked_fill(given == BLANK, float(agreement[given != BLANK].median()))
    typical_agreement = graph.mean_over_neighbours(agreement, NEAREST).median().clamp(min=1e-3)
    signs = {"resemblance": resemblance, "agreement": agreement / typical_agreement}

    fit, neighbours_weight = torch.zeros(len(given)), (1 - sum(OWN_WEIGHTS.values())) / len(signs)
    for name, sign in signs.items():
        theirs = graph.mean_over_neighbours(sign, NEAREST)
        fit += OWN_WEIGHTS[name] * sign.clamp(0, 1.2) + neighbours_weight * theirs.clamp(0, 1.2)
    return topics.issue(fit, graph.points)


def _centrality(points: Tensor) -> Tensor:
    """[N]: a point's last coordinate falls as its embedding moves away from the data's mean."""
    return points[:, -1].float()


def _resemblance(points: Tensor, sums: Tensor, own: TopKProbs | None) -> Tensor:
    """[N]: the length of a row's positive similarities to the prototypes. A row between two classes has two."""
    squared_lengths = sums.square().sum(1)

    def work(rows: slice) -> list[Tensor]:
        dots, share = points[rows].float() @ sums.T, own[rows].dense(len(sums)) if own else 0
        cosines = (dots - share) / (squared_lengths - 2 * share * dots + share * share).clamp(min=0.01).sqrt()
        return [cosines.relu().topk(min(3, len(sums))).values.norm(dim=1)]

    return by_chunks(work, len(points), max(sums.shape))[0]
