"""Stage 3: the small circle and the ring (Eq. 5). It reads only the split, so it is cheap to repeat."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors, write_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.config import Config
from protosemi_cli.method.prototypes import Nearest
from protosemi_cli.method.repartition import RING, SMALL, ZONES, Circles, choose_circles, repartition, ring_draws
from protosemi_cli.method.split import Partition, packed, unpacked
from protosemi_cli.progress import note
from protosemi_cli.stages.job import Job, Outcome
from protosemi_cli.stages.split import partition_table


def perform(job: Job, key: str) -> Outcome:
    scores = read_tensors(job.run.file("split", layout.SCORES))
    before, near = unpacked(scores), Nearest.from_scores(scores)
    after, zone, circles = apply_circles(job.config, before, near, scores["active"], job.config.warmup_epochs)

    changed = (after.label != before.label).numpy()
    table = partition_table(job, after, scores).assign(
        zone=np.array(ZONES)[zone.numpy()],
        noise_type=np.select(
            [(zone == SMALL).numpy() & changed, ((zone == RING) & (near.label != before.label)).numpy()],
            ["factual", "ambiguous"],
            "",
        ),
    )
    write_table(job.run.path / "repartition" / layout.PARTITION, table)
    write_tensors(job.run.path / "repartition" / layout.PARTITION_TENSORS, packed(after) | {"zone": zone.byte()})
    small, ring = (int((zone == code).sum()) for code in (SMALL, RING))
    unconfident = scores["active"] & ~before.confident
    if not small + ring and not job.config.ablation and job.config.beta != "auto" and unconfident.any():
        highest = float(near.similarity[unconfident].max())
        note(f"No sample moved: the highest similarity is {highest:.2f}. Try --alpha auto --beta auto.")
    result = {"unconfident": int(unconfident.sum()), "small_circle": small, "ring": ring}
    result |= {"corrections": int(changed.sum()), "confident": int(after.confident.sum())}
    return Outcome(
        [layout.PARTITION, layout.PARTITION_TENSORS], {"alpha": circles.alpha, "beta": circles.beta, **result}
    )


def apply_circles(
    config: Config, partition: Partition, near: Nearest, active: Tensor, epoch: int
) -> tuple[Partition, Tensor, Circles]:
    """One repartition under the run's settings. `train` calls it too, for the rest of T_p."""
    circles = replace(
        choose_circles(config.alpha, config.beta, near, partition),
        use_small=config.ablation in (None, "no-ring"),
        use_ring=config.ablation in (None, "no-small"),
    )
    draws = ring_draws(config.seed, epoch, len(active)).to(active.device)
    return *repartition(partition, near, circles, active, draws), circles
