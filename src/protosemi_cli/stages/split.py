"""Stage 2: confident and unconfident samples (Eq. 2, 3), the prototypes (Eq. 4), and the first label model."""

import pandas as pd

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import write_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.data import names
from protosemi_cli.errors import listing
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.paper.partition import Partition, packed, unsupported
from protosemi_cli.paper.prototypes import Nearest
from protosemi_cli.progress import note
from protosemi_cli.report.account import NOT_PREDICTIVE
from protosemi_cli.stages.context import Outcome, RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.stored import write_label_model
from protosemi_cli.tensors.chunks import spread
from protosemi_cli.workflow.analysis import geometry_of, set_aside_off_topic

MAPPED_ROWS = 1000  # Unconfident embeddings kept for Figure 4.


def perform(context: RunContext, key: str) -> Outcome:
    config, stored, folder = context.config, open_stored(context), context.run.path / "split"
    learner = stored.learner("warmup")
    split = Split(learner, config.warmup_epochs)
    model = learner.label_model(split)
    set_aside_off_topic(learner, model, stored.samples)
    if not model.is_predictive:
        note(NOT_PREDICTIVE)
    labels, partition = learner.labels, split.partition
    agrees = (learner.class_probs(split.epoch, None).best() == labels.given) & labels.is_active
    if rescued := [context.classes[code] for code in unsupported(agrees, labels.given, labels).nonzero()[:, 0]]:
        note(f"No sample is confident in class {listing(rescued)}. Such a class keeps its given labels.")

    unconfident = (labels.is_active & ~partition.confident).nonzero()[:, 0]
    mapped = spread(unconfident, MAPPED_ROWS)
    geometry = geometry_of(split, model, "auto", "auto")  # α and β are settings of the next stage.
    written = []
    if ranks.IS_LEADER:
        scores = {
            "prototypes": split.prototypes,
            "mapped_rows": mapped,
            "mapped_embeddings": learner.embeddings(split.epoch)[mapped],
        }
        write_tensors(
            folder / layout.SCORES,
            scores | split.nearest.as_scores() | packed(partition) | {"active": labels.is_active},
        )
        write_table(folder / layout.PARTITION, partition_table(context, partition, split.nearest))
        written = write_label_model(
            folder, model, geometry, list(context.data.voters), with_graph=not learner.data.graph
        )
    counts = {"confident": int(partition.confident.sum()), "unconfident": len(unconfident)}
    return Outcome([layout.PARTITION, layout.SCORES, *written], counts)


def partition_table(context: RunContext, partition: Partition, near: Nearest) -> pd.DataFrame:
    return context.samples[["id", "given_label"]].assign(
        label=names.decode(partition.label.numpy(), context.classes),
        confident=partition.confident.numpy(),
        nearest_prototype=names.decode(near.label.numpy(), context.classes),
        similarity=near.similarity.numpy(),
    )
