"""Every rule that flags or corrects a label."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from protosemi_cli.labels import evidence
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.tensors.probs import BLANK, TopKProbs

Policy = Literal["safe", "likely", "none"]
SHARP_JUDGES = 0.11  # With more of the rows near a boundary, wrong labels hide better, and flags are cast wider.
HALF_LIFE = 25  # Decisions.
MOST_UNEQUAL = 5  # A ratio of class sizes. Beyond it, even plain errors would stay.
PLAIN_NOISE = 0.3  # The same, where less than this share of the likely reading's noise is established.


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """One value for each row."""

    predicted: Tensor
    corrected: Tensor  # BLANK for a dropped row.
    confidence: Tensor  # The probability that `corrected` is right.
    is_issue: Tensor
    label_score: Tensor  # The probability that the given label is right, or without one, that the suggestion is.
    suggested: Tensor  # The likeliest class other than the given one.
    suggested_score: Tensor
    is_only_suggested: Tensor  # The likely reading would change the label, and the policy does not.


def assess(
    model: LabelModel, policy: Policy, is_junk: Tensor | None = None, may_empty_classes: bool = False
) -> Assessment:
    """A row that `is_junk` belongs to no class, or cannot be made out. Only a reviewer relabels it."""
    given, decisions = model.labels.given, model.decisions
    probs, is_blank = model.stated_probs(), given == BLANK
    is_kept = ~decisions.is_made & (torch.zeros_like(is_blank) if is_junk is None else is_junk)

    def allowed(best: Tensor) -> Tensor:
        return torch.where(is_kept, given, best if may_empty_classes else _sparing_classes(best, model))

    likeliest = allowed(model.probs(trust=1).best())
    if policy == "none":
        corrected = torch.where(decisions.has_label, decisions.label, given)
    else:
        corrected = likeliest if policy == "likely" else allowed(_favouring_rare_classes(model, probs))
    corrected = corrected.masked_fill(decisions.is_dropped, BLANK)

    # Where a reading is certain, the judges still say which other class comes nearest.
    others = (probs.probs + 1e-12 * model.judged).masked_fill(probs.classes == given[:, None], -1)
    suggested = TopKProbs(probs.classes, others).best()
    is_changed = (corrected != given) & ~is_blank
    label_score = probs.of(torch.where(is_blank, suggested, given)).clamp(0, 1).masked_fill(decisions.is_dropped, 0)
    is_only_suggested = (likeliest != corrected) & ~is_changed & ~is_blank & ~decisions.is_made
    is_suspect = (
        (1 - model.probs(max(model.trust, 0.5)).of(given) > _flag_threshold(model)) & ~is_blank & ~decisions.is_made
    )
    return Assessment(
        predicted=model.predicted,
        corrected=corrected,
        confidence=probs.of(corrected).clamp(0, 1).masked_fill(corrected == BLANK, torch.nan),
        is_issue=is_suspect | is_changed,
        label_score=label_score,
        suggested=suggested,
        suggested_score=probs.of(suggested).clamp(0, 1),
        is_only_suggested=is_only_suggested & is_suspect,
    )


def _favouring_rare_classes(model: LabelModel, stated: TopKProbs) -> Tensor:
    """The likeliest classes, except that leaving a small class for a large one takes better odds.

    The likely reading gives a small class's hard samples away, and that class can least afford to lose right labels.
    Decisions show where the boundary really lies, so the rule fades with them.
    """
    given, best = model.labels.given, model.probs().best()
    sizes = torch.bincount(best, minlength=model.labels.class_count) + 1.0
    power = model.constants.rarity_power * model.trust * 0.5 ** (int(model.decisions.has_label.sum()) / HALF_LIFE)
    odds = (sizes[best] / sizes[given]).clamp(1, MOST_UNEQUAL) ** power
    return torch.where(stated.of(best) < odds * stated.of(given), given, best).where(odds > 1, best)


def _sparing_classes(chosen: Tensor, model: LabelModel) -> Tensor:
    """Only a reviewer empties a class. If all of its rows look wrong, they stay flagged and keep their label."""
    labels = model.labels.after(model.decisions)
    stays = (chosen == labels.given) & (labels.given != BLANK) & ~model.decisions.is_dropped
    is_emptied = (torch.bincount(chosen[stays], minlength=labels.class_count) == 0) & (labels.class_sizes() > 0)
    return torch.where(is_emptied[labels.given] & (labels.given != BLANK), labels.given, chosen)


def _flag_threshold(model: LabelModel) -> float:
    """A flag harms nothing. So the less that is known about the noise, the smaller a doubt is worth one."""
    rows, given = model.labels.is_labelled, model.labels.given
    if not rows.any():
        return 1

    noise = float(1 - TopKProbs(model.candidates, model.likely).of(given)[rows].mean()) + 1e-4
    is_established = model.evidence > 0 or not model.graph
    established = 1 if is_established else min(1, (model.slips + 1e-4) / noise / PLAIN_NOISE)
    near_boundary = evidence.boundary_share((model.judged[rows] + 1e-30).log(), model.candidates[rows])
    threshold = model.constants.flag_above * min(1, SHARP_JUDGES / near_boundary) * established**2
    return min(max(threshold, 0.01), model.constants.trusted_flag_above / max(model.trust, 0.1))
