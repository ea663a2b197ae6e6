"""The small circle and the ring: unconfident rows near a prototype join the confident set."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from protosemi_cli.paper.partition import Partition
from protosemi_cli.paper.prototypes import Nearest
from protosemi_cli.seeds import seed_for
from protosemi_cli.tensors.probs import BLANK

ZONES = ("confident", "small", "ring", "outside", "unused")
CONFIDENT, SMALL, RING, OUTSIDE, UNUSED = range(len(ZONES))


@dataclass(frozen=True, kw_only=True)
class Circles:
    alpha: float
    beta: float
    use_small: bool = True
    use_ring: bool = True


def choose_circles(alpha: float | str, beta: float | str, near: Nearest, partition: Partition) -> Circles:
    """Calibrates whichever is `auto`, without crossing the other."""
    own_alpha, own_beta = calibrate(near, partition)
    if isinstance(alpha, str):
        alpha = own_alpha if isinstance(beta, str) else max(own_alpha, beta)
    return Circles(alpha=alpha, beta=min(own_beta, alpha) if isinstance(beta, str) else beta)


def calibrate(near: Nearest, partition: Partition) -> tuple[float, float]:
    """α and β from the confident rows alone.

    The small circle holds the nearer half of the rows that lie by their own prototype. The ring ends
    where a row is no nearer to a prototype than a quarter of all rows are to another class's.
    """
    at_home = partition.confident & (near.label == partition.label)
    own = near.similarity[at_home] if at_home.any() else near.similarity
    alpha = own.median()
    beta = torch.maximum(own.quantile(0.1), near.runner_up.quantile(0.75)).minimum(own.quantile(0.4))
    return float(alpha), float(beta.minimum(alpha))


def correction_probability(similarity: Tensor, alpha: float, beta: float) -> Tensor:
    """1 in the small circle, falling linearly to 0 at the ring's outer edge."""
    in_ring = ((similarity - beta) / max(alpha - beta, 1e-12)).clamp(0, 1)
    return torch.where(similarity >= alpha, 1.0, in_ring)


def ring_draws(seed: int, epoch: int, count: int) -> Tensor:
    return torch.rand(count, generator=torch.Generator().manual_seed(seed_for(seed, epoch, "ring")))


def repartition(
    partition: Partition, near: Nearest, circles: Circles, is_active: Tensor, draws: Tensor
) -> tuple[Partition, Tensor]:
    """The new partition, and each row's zone. `draws` [N] are uniform on [0, 1)."""
    unconfident = is_active & ~partition.confident
    inside = near.similarity >= circles.alpha
    small = unconfident & inside & circles.use_small
    ring = unconfident & ~inside & (near.similarity >= circles.beta) & circles.use_ring
    corrected = small | (ring & (draws < correction_probability(near.similarity, circles.alpha, circles.beta)))
    label = torch.where(corrected, near.label, partition.label)
    moved = (small | ring) & (label != BLANK)

    zone = torch.full_like(label, UNUSED)
    for code, rows in {CONFIDENT: partition.confident, OUTSIDE: unconfident, SMALL: small, RING: ring}.items():
        zone[rows] = code
    beliefs = partition.beliefs.settle(moved & (label == near.label), label)
    return Partition(label=label, confident=partition.confident | moved, beliefs=beliefs), zone


def noise_types(similarity: Tensor, alpha: float, beta: float) -> np.ndarray:
    """[N]: what the paper calls a wrong label at each similarity to the nearest prototype."""
    return np.select([similarity.numpy() >= alpha, similarity.numpy() >= beta], ["factual", "ambiguous"], "unresolved")
