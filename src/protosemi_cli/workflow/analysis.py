"""A fitted label model with all that goes with it, and the findings that follow from it and from decisions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.decisions.log import Samples, Standing
from protosemi_cli.issues import annotators, off_topic, twins
from protosemi_cli.issues.base import Inspected, Issue
from protosemi_cli.labels import questions
from protosemi_cli.labels.corrections import assess
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.paper import prototypes
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.paper.repartition import choose_circles
from protosemi_cli.report import labels as tables
from protosemi_cli.report.findings import Findings
from protosemi_cli.report.labels import Geometry
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training.learner import Learner
from protosemi_cli.workflow import encoding


def geometry_of(split: Split, model: LabelModel, alpha: float | str, beta: float | str) -> Geometry:
    circles = choose_circles(alpha, beta, split.nearest, split.partition)
    similarities = prototypes.similarities(split.learner.embeddings(split.epoch), split.prototypes, model.candidates)
    return Geometry(TopKProbs(model.candidates, similarities), split.nearest.similarity, circles.alpha, circles.beta)


def set_aside_off_topic(learner: Learner, model: LabelModel, samples: pd.DataFrame) -> None:
    """Only where the embeddings are fixed: after a short warm-up, hard rows look off-topic to a network too."""
    if learner.data.graph and not learner.config.subset:
        is_overruled = encoding.mask(samples["on_topic"] != "")
        learner.set_aside(off_topic.find(Inspected.by(model)).is_flagged & ~is_overruled)


@dataclass(frozen=True, kw_only=True)
class Analysis:
    config: Config
    classes: list[str]
    samples: pd.DataFrame
    model: LabelModel  # Before any decision.
    geometry: Geometry
    test_table: pd.DataFrame | None = None  # Before any decision.
    voters: list[str]

    @cached_property
    def known(self) -> Samples:
        return Samples.of(self.samples, self.test_table, self.classes, self.config)

    def findings(self, standing: Standing) -> Findings:
        count, policy = len(self.samples), self.config.corrections
        verbs, labels, bulk = (standing.column(name, 0, count) for name in ("decision", "label", "bulk"))
        decisions = encoding.decisions_of(verbs, labels, self.classes, bulk != "")
        decisions = replace(decisions, is_random=questions.random_sample(decisions, self._draws, self._is_unseen))
        model = self.model.update(decisions)
        flags = tables.overruling(self._flags, standing, 0)
        is_junk = encoding.mask(flags["is_off_topic"] | (flags["quality_issue"] != ""))
        assessment = assess(model, policy, is_junk)

        order = questions.review_order(model, self._draws, is_junk | encoding.mask(flags["duplicate_of"] != ""))
        rank = np.full(count, np.nan)
        rank[order.numpy()] = np.arange(1, len(order) + 1)
        table = tables.labels_table(self.samples, assessment, self.geometry, self.classes, flags)
        is_moved = (
            assessment.corrected != self._unreviewed if len(standing.labels) else torch.zeros(count, dtype=torch.bool)
        )
        return Findings(
            config=self.config,
            classes=self.classes,
            model=model,
            geometry=self.geometry,
            table=table.assign(decision=verbs, review_rank=pd.array(rank, dtype="Int64")),
            test_table=None if self.test_table is None else tables.with_decisions(self.test_table, standing, count),
            standing=standing,
            wrong_left=questions.wrong_left(model, policy),
            random_decisions=int((decisions.is_made & decisions.is_random).sum()),
            corrected_by_learning=int((is_moved & ~model.decisions.is_made).sum()),
            twins=self._twins.detail.numpy(),
            annotators=tables.annotator_table(
                self.voters, annotators.find(Inspected.by(model)), annotators.confusions(model), model, self.classes
            )
            if len(self.voters) > 1
            else None,
        )

    @cached_property
    def _flags(self) -> pd.DataFrame:
        found = off_topic.find(Inspected.by(self.model))
        return self.samples[["duplicate_of", "quality_issue"]].assign(
            is_off_topic=found.is_flagged.numpy(), off_topic_score=found.detail.numpy()
        )

    @cached_property
    def _twins(self) -> Issue:
        return twins.find(Inspected.by(self.model))

    @cached_property
    def _unreviewed(self) -> Tensor:
        is_junk = encoding.mask(self._flags["is_off_topic"] | (self._flags["quality_issue"] != ""))
        return assess(self.model, self.config.corrections, is_junk).corrected

    @cached_property
    def _draws(self) -> Tensor:
        """Uniform on [0, 1), and the same for a sample in every retraining."""
        content = self.samples["content"].where(self.samples["content"] != "", self.samples["id"])
        keys = pd.DataFrame({"content": content.astype(object), "copy": content.groupby(content).cumcount()})
        return torch.tensor(pd.util.hash_pandas_object(keys, index=False).to_numpy() / 2.0**64)

    @property
    def _is_unseen(self) -> Tensor:
        """The rows whose decision, if they have one, no judge has been trained on."""
        is_fixed = self.config.network == "head" and (
            self.config.judges == "auto" or "network" not in self.config.judges
        )
        return encoding.mask((self.samples["decision"] == "") | is_fixed)
