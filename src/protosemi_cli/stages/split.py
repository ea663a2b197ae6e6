"""Stage 2: confident and unconfident samples (Eq. 2, 3), and the prototypes (Eq. 4)."""

import pandas as pd
from torch import Tensor

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import write_tensors
from protosemi_cli.artifacts.tables import write_table
from protosemi_cli.data import names
from protosemi_cli.errors import listing
from protosemi_cli.method.prototypes import prototypes
from protosemi_cli.method.scores import row_scores
from protosemi_cli.method.split import Partition, packed, split, unsupported
from protosemi_cli.progress import note
from protosemi_cli.stages.job import Job, Outcome

MAPPED_ROWS = 1000  # Unconfident embeddings kept for Figure 4.


def perform(job: Job, key: str) -> Outcome:
    config, bench = job.config, job.bench
    labels, model = bench.labels, bench.trained_network("warmup")
    result = bench.selector.assess(model, labels.vote_shares(), config.warmup_epochs, config.split_rounds)
    partition = split(result.teaching, labels.given, labels)
    agreeing = (result.teaching.best() == labels.given) & labels.active
    if rescued := [job.classes[code] for code in unsupported(agreeing, labels.given, labels).nonzero()[:, 0]]:
        note(f"No sample is confident in class {listing(rescued)}. Such a class keeps its given labels.")

    embeddings = bench.selector.embeddings(model, config.warmup_epochs)
    centres = prototypes(embeddings, partition, labels.class_count)
    scores = row_scores(result, labels.given, embeddings, centres)
    unconfident = (labels.active & ~partition.confident).nonzero()[:, 0]
    mapped = unconfident[:: 1 + len(unconfident) // MAPPED_ROWS]
    if ranks.IS_LEADER:
        whole = {"prototypes": centres, "mapped_rows": mapped, "mapped_embeddings": embeddings[mapped]}
        write_tensors(
            job.run.path / "split" / layout.SCORES, scores | whole | packed(partition) | {"active": labels.active}
        )
        write_table(job.run.path / "split" / layout.PARTITION, partition_table(job, partition, scores))
    counts = {"confident": int(partition.confident.sum()), "unconfident": len(unconfident)}
    return Outcome([layout.PARTITION, layout.SCORES], counts)


def partition_table(job: Job, partition: Partition, scores: dict[str, Tensor]) -> pd.DataFrame:
    return job.samples[["id", "given_label"]].assign(
        label=names.decode(partition.label.cpu().numpy(), job.classes),
        confident=partition.confident.cpu().numpy(),
        nearest_prototype=names.decode(scores["nearest"].cpu().numpy(), job.classes),
        similarity=scores["similarity"].cpu().numpy(),
    )
