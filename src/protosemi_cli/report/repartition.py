"""What the paper's first repartition did, and what other circles would have done."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.paper.partition import unpacked
from protosemi_cli.paper.prototypes import Nearest
from protosemi_cli.paper.repartition import OUTSIDE, RING, SMALL, Circles, repartition, ring_draws
from protosemi_cli.report.measures import share

PAPER_CIRCLES = ((0.99, 0.94), (0.97, 0.92), (0.95, 0.90))
SIMILARITY_QUANTILES = ((0.9, 0.75), (0.75, 0.5), (0.5, 0.25), (0.25, 0.0))


@dataclass(frozen=True, kw_only=True)
class FirstRepartition:
    config: Config
    classes: list[str]
    truth: np.ndarray  # [N] names, blank where unknown.
    split: dict[str, Tensor]  # As the two stages stored them.
    moved: dict[str, Tensor]

    def corrections(self) -> dict[str, Any]:
        """The paper's Table 3, for the small circle and for the ring."""
        zone, label = self.moved["zone"].numpy(), self.moved["label"]
        is_changed = (label != self.split["label"]).numpy()
        return {
            "unconfident": int(np.isin(zone, (SMALL, RING, OUTSIDE)).sum()),
            **{
                key: {"samples": int((zone == code).sum())} | self._rightness((zone == code) & is_changed, label)
                for key, code in (("small_circle", SMALL), ("ring", RING))
            },
        }

    def other_circles(self) -> list[dict[str, Any]]:
        """At the paper's grid, and across the data's own range."""
        before, near, is_active = unpacked(self.split), Nearest.from_scores(self.split), self.split["active"]
        similarity = near.similarity[is_active & ~before.confident].numpy()
        spread = np.quantile(similarity, SIMILARITY_QUANTILES).round(2).tolist() if len(similarity) else []
        draws = ring_draws(self.config.seed, self.config.warmup_epochs, len(before.label))
        rows = []
        for alpha, beta in sorted({*PAPER_CIRCLES, *map(tuple, spread)}, reverse=True):
            after, _ = repartition(before, near, Circles(alpha=alpha, beta=beta), is_active, draws)
            moved = int((after.confident & ~before.confident).sum())
            rightness = self._rightness((after.label != before.label).numpy(), after.label)
            rows.append({"alpha": alpha, "beta": beta, "samples": moved} | rightness)
        return rows

    def _rightness(self, is_changed: np.ndarray, label: Tensor) -> dict[str, Any]:
        truth = self.truth[is_changed]
        right = int(((names.decode(label.numpy()[is_changed], self.classes) == truth) & (truth != "")).sum())
        return {
            "corrections": int(is_changed.sum()),
            "right": right if (self.truth != "").any() else None,
            "accuracy": share(right, (truth != "").sum()),
        }
