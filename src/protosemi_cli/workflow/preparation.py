"""All that is settled before training: the inputs, the neighbour graph, the checks, and each sample's role."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from protosemi_cli import ranks
from protosemi_cli.config import Config
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.decisions.log import Standing
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.issues import alignment, duplicates, quality
from protosemi_cli.issues.base import Images, Inspected
from protosemi_cli.labels import copies
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.models.spec import ModelSpec
from protosemi_cli.seeds import seed_for
from protosemi_cli.training.training_set import TrainingSet
from protosemi_cli.workflow import encoding, estimate, oddities
from protosemi_cli.workflow.inputs import InputMaker


@dataclass(frozen=True, kw_only=True)
class Prepared:
    spec: ModelSpec
    samples: pd.DataFrame  # As `warmup/samples.csv` holds them.
    images: Images | None
    training_set: TrainingSet


def prepare(
    data: Dataset, maker: InputMaker, identities: pd.DataFrame, standing: Standing, needs_estimate: bool
) -> Prepared:
    """With `needs_estimate`, there is no test set, and some rows may be withheld in its place."""
    config, classes, count, constants = maker.config, maker.spec.classes, len(data), Constants()
    inputs = maker.inputs(data, shared=True)
    images, labels = maker.images(data), encoding.labels_of(data, identities["given_label"], classes, config)
    graph = NeighbourGraph.build(inputs.cpu(), constants.whitening) if config.network == "head" else None
    oddities.check_features(data, inputs, labels, graph, classes, config)
    inspected = Inspected(labels=labels, contents=identities["content"].to_numpy(), graph=graph, images=images)
    kept, low_quality = ranks.from_leader(duplicates.find(inspected).detail), quality.find(inspected)

    # Without embeddings, the images' outlines show which of them are copies of each other.
    lookalikes = graph
    if images and not graph and not config.subset:
        lookalikes = NeighbourGraph.build(alignment.outlines(duplicates.thumbnails_of(images)), constants.whitening)
    original = (
        copies.originals(lookalikes, labels, constants.rarer_disputes, kept) if lookalikes else torch.arange(count)
    )
    original = ranks.from_leader(original)
    graph = graph and graph.with_copies(original)

    samples = identities.assign(
        decision=standing.column("decision", 0, count),
        decided_label=standing.column("label", 0, count),
        on_topic=np.where(standing.is_overruled("off-topic", 0, count), "yes", ""),
        true_label="" if data.truth is None else data.truth,
        original=np.arange(count) if config.subset else original.numpy(),  # A benchmark is trained on whole.
        duplicate_of=np.where(kept.numpy() == np.arange(count), "", identities["id"].to_numpy()[kept.numpy()]),
        quality_issue=np.array(quality.KINDS, dtype=object)[low_quality.detail.numpy()],
    )
    is_unusable = low_quality.is_flagged.numpy() & ~standing.is_overruled("low-quality", 0, count) & (not config.subset)
    rows = torch.arange(count)
    groups = copies.components(count, rows.repeat(2), torch.cat([kept, original]))
    samples["role"] = _roles(samples, is_unusable, groups.numpy(), config, needs_estimate)
    training_set = encoding.training_set(data, samples, classes, config, inputs, graph)
    if not training_set.labels.is_labelled.any() or not training_set.given.is_labelled.any():
        raise ProtosemiError("No labelled sample is left to train on, after the hold-out and the decisions.")
    return Prepared(spec=maker.of_size(inputs.shape[1]).spec, samples=samples, images=images, training_set=training_set)


def _roles(
    samples: pd.DataFrame, is_unusable: np.ndarray, groups: np.ndarray, config: Config, needs_estimate: bool
) -> np.ndarray:
    """A group of copies is held out whole or not at all."""
    roles = np.select([samples["decision"] == "drop", is_unusable], ["dropped", "low-quality"], "train").astype(object)
    is_free = (samples["given_label"] != "").to_numpy() & (samples["decision"] == "").to_numpy() & (roles == "train")
    draws = np.random.default_rng(seed_for(0, 0, "hold out"))  # The same rows for every seed of a sweep.
    order = draws.permutation(np.unique(groups[is_free]))
    taken = np.bincount(groups[is_free])[order].cumsum()
    validation = round(config.val_fraction * is_free.sum())
    withheld = estimate.rows_to_withhold(config, int(is_free.sum())) if needs_estimate else 0
    for role, most in (("withheld", withheld), ("val", validation)):
        roles[np.isin(groups, order[taken <= most]) & is_free] = role
    return roles
