"""Stage 3: the small circle and the ring (Eq. 5). It reads only the split, so it is cheap to repeat."""

import numpy as np

from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors, write_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.paper.algorithm import apply_circles
from protosemi_cli.paper.partition import packed, unpacked
from protosemi_cli.paper.prototypes import Nearest
from protosemi_cli.paper.repartition import RING, SMALL, ZONES
from protosemi_cli.progress import note
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.split import partition_table


def perform(context: RunContext, key: str) -> Outcome:
    scores = read_tensors(context.run.file("split", layout.SCORES))
    before, near = unpacked(scores), Nearest.from_scores(scores)
    after, zone, circles = apply_circles(context.config, before, near, scores["active"], context.config.warmup_epochs)

    changed = (after.label != before.label).numpy()
    table = partition_table(context, after, near).assign(
        zone=np.array(ZONES)[zone.numpy()],
        noise_type=np.select(
            [(zone == SMALL).numpy() & changed, ((zone == RING) & (near.label != before.label)).numpy()],
            ["factual", "ambiguous"],
            "",
        ),
    )
    write_table(context.run.path / "repartition" / layout.PARTITION, table)
    write_tensors(context.run.path / "repartition" / layout.PARTITION_TENSORS, packed(after) | {"zone": zone.byte()})
    small, ring = (int((zone == code).sum()) for code in (SMALL, RING))
    unconfident = scores["active"] & ~before.confident
    if not small + ring and not context.config.ablation and context.config.beta != "auto" and unconfident.any():
        highest = float(near.similarity[unconfident].max())
        note(f"No sample moved: the highest similarity is {highest:.2f}. Try --alpha auto --beta auto.")
    result = {"unconfident": int(unconfident.sum()), "small_circle": small, "ring": ring}
    result |= {"corrections": int(changed.sum()), "confident": int(after.confident.sum())}
    return Outcome(
        [layout.PARTITION, layout.PARTITION_TENSORS], {"alpha": circles.alpha, "beta": circles.beta, **result}
    )
