"""What a reviewer's decisions teach about the other rows.

Errors by rules, by models and by confused crowds are systematic, so the judges learn them and no fit to the given
labels can see them. A Gaussian process, fitted to the decisions, corrects the beliefs: rows share a correction as far
as they lie near each other, have one given label, or are predicted alike. The judges then learn from the corrected
beliefs, which carries each decision along the data, and the process is fitted again with their new scores.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.judges import Judges
from protosemi_cli.labels.optimise import Parameters, minimise
from protosemi_cli.tensors.chunks import by_chunks, spread
from protosemi_cli.tensors.labels import Decisions
from protosemi_cli.tensors.probs import TopKProbs

LANDMARKS, MOST_DECISIONS = 384, 3000
FOLDS, STEPS = 4, 30
JUDGES_WEIGHT = 0.3  # To start from. The decisions move it.
FLOOR = 0.02  # Added to a probability before its log, so that decisions can overturn the surest belief.
FIRST_DECISIONS = 3  # With this many, the result is half the fitted model's and half the corrected one's.


@dataclass(frozen=True)
class Learnt:
    likely: Tensor  # [N, C]
    unseen: Tensor  # [N, C]: decided rows are cross-validated.


def learn(
    judges: Judges,
    graph: NeighbourGraph,
    candidates: Tensor,
    judged: Tensor,
    likely: Tensor,
    decisions: Decisions,
    constants: Constants,
) -> Learnt:
    given = judges.labels.given
    decided = decisions.has_label.nonzero()[:, 0]
    process = Correction(graph.points, given, TopKProbs(candidates, judged), decisions, constants)
    beliefs = (likely + FLOOR).log() / 2
    features = torch.stack([beliefs, (judged + FLOOR).log() / 2, 2.0 * (candidates == given[:, None])], dim=2)

    # What the judges learn spreads too far to be cross-validated, so the random sample only enters the last fit.
    teaches = decisions.has_label & ~decisions.is_random
    corrected, _ = process.fit(beliefs, features, teaches)
    for rows, folds in ((teaches, 0), (decisions.has_label, FOLDS)):
        taught = TopKProbs(candidates, corrected).settle(teaches, decisions.label)
        scores = judges.score(taught.only(~decisions.is_dropped), candidates).values
        offsets = JUDGES_WEIGHT * (beliefs + scores.sum(2))
        corrected, cross_validated = process.fit(offsets, torch.cat([features, scores / 2], dim=2), rows, folds)
    unseen = corrected.index_copy(0, process.rows, cross_validated)
    share = len(decided) / (len(decided) + FIRST_DECISIONS)
    return Learnt(torch.lerp(likely, corrected, share), torch.lerp(likely, unseen, share))


class Correction:
    """A Gaussian process on the logits, approximated at landmarks among the decided rows."""

    def __init__(self, points: Tensor, given: Tensor, judged: TopKProbs, decisions: Decisions, constants: Constants):
        self.candidates = judged.classes
        # Decisions that were made one by one come first, should there be too many.
        decided = decisions.has_label.nonzero()[:, 0]
        single, bulk = decided[~decisions.is_bulk[decided]], decided[decisions.is_bulk[decided]]
        self.rows = torch.cat([spread(single, MOST_DECISIONS), spread(bulk, MOST_DECISIONS // 3)])
        self.labels = decisions.label[self.rows]
        landmarks = spread(self.rows, LANDMARKS)
        self.class_count = int(max(self.candidates.max(), self.labels.max())) + 1
        predictions = TopKProbs(judged.classes, torch.nn.functional.normalize(judged.probs.sqrt(), p=1))
        their_points, their_predictions = points[landmarks].float().T, predictions[landmarks].dense(self.class_count).T

        def kernel(rows: slice | Tensor) -> Tensor:
            same = (given[rows, None] == given[landmarks]).float()
            local = (points[rows].float() @ their_points).sub_(1).exp_()
            alike = predictions[rows].dense(self.class_count) @ their_predictions
            shared = torch.addcmul(same + alike, same, alike).mul_(constants.shared_variance)
            return shared.addcmul_(local, same.mul_(0.3).add_(1), value=constants.local_variance)

        root = torch.linalg.cholesky(kernel(landmarks).double() + 0.02 * torch.eye(len(landmarks)))
        self.whitener = torch.linalg.inv(root).T.float()
        self.basis = kernel(self.rows) @ self.whitener
        width = max(self.class_count, 1024)
        (self.kernel,) = by_chunks(lambda rows: [kernel(rows).half()], len(points), width)
        # Only the classes that the decisions speak of are corrected; place 0 stands for all others.
        spoken = torch.cat([self.labels, given[self.rows].clamp(min=0), judged[self.rows].best()]).unique()
        self.place = torch.zeros(self.class_count, dtype=torch.long).index_copy_(
            0, spoken, 1 + torch.arange(len(spoken))
        )

    def fit(self, offsets: Tensor, features: Tensor, is_used: Tensor, folds: int = 0) -> tuple[Tensor, Tensor]:
        """Probabilities [N, C] from the decisions that `is_used` [N] marks, and for decided rows cross-validated.

        The logits are `offsets` [N, C], plus a fitted weight on each of the `features` [N, C, F], plus the process.
        """
        rows, models = self.rows, torch.arange(folds + 1)
        fold = torch.arange(len(rows)) % max(folds, 1) + min(folds, 1)
        is_seen = ((models[:, None] != fold) | (models[:, None] == 0)) & is_used[rows]
        is_label = self.candidates[rows] == self.labels[:, None]
        places = self.place[self.candidates[rows]].expand(len(models), -1, -1)
        own_offsets, own_features = offsets[rows], features[rows]

        def decided_probs(parameters: Parameters) -> Tensor:
            process = torch.nn.functional.pad(self.basis @ parameters["process"], (1, 0)).gather(2, places)
            return (own_offsets + (own_features @ parameters["weights"].T).permute(2, 0, 1) + process).softmax(2)

        def loss(parameters: Parameters) -> Tensor:
            hits = (decided_probs(parameters) * is_label).sum(2) + FLOOR / is_label.shape[1]  # Reviewers err too.
            return -(hits.log() * is_seen).sum() + sum(value.square().sum() for value in parameters.values()) / 2

        start = {
            "process": torch.zeros(len(models), self.basis.shape[1], int(self.place.max())),
            "weights": torch.zeros(len(models), features.shape[2]),
        }
        found = minimise(loss, start, STEPS)
        coefficients = torch.nn.functional.pad(self.whitener @ found["process"][0], (1, 0))

        def work(rows: slice) -> list[Tensor]:
            process = (self.kernel[rows].float() @ coefficients).gather(1, self.place[self.candidates[rows]])
            return [(offsets[rows] + features[rows] @ found["weights"][0] + process).softmax(1)]

        (probs,) = by_chunks(work, len(offsets), max(coefficients.shape))
        return probs, decided_probs(found)[fold, torch.arange(len(rows))]
