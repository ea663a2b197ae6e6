"""Runs of format 1 have no label model and no checks. Both are worked out from their data and their network.

The results go to the cache, so that the run folder stays as it is.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from protosemi_cli.artifacts import files
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.tables import read_table
from protosemi_cli.data.cache import cache_folder
from protosemi_cli.decisions import log
from protosemi_cli.decisions.log import Samples, Standing
from protosemi_cli.labels import evidence
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.paper import prototypes
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.progress import note
from protosemi_cli.report.labels import Geometry
from protosemi_cli.stages import stored
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.stored import Stored
from protosemi_cli.tensors.labels import Decisions, Labels
from protosemi_cli.tensors.probs import BLANK, TopKProbs
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.preparation import prepare

FINISHED = "finished.json"
CHECKS = ("content", "duplicate_of", "quality_issue")


def open_stored(context: RunContext) -> Stored:
    """The way in for every reader. A stage of format 1 always rests on a warm-up of format 1."""
    return StoredFormat1(context) if context.run.finished("warmup").format == 1 else Stored(context)


@dataclass(frozen=True)
class StoredFormat1(Stored):
    @property
    def samples(self) -> pd.DataFrame:
        samples, path = self.context.samples, self.file("warmup", layout.SAMPLES)
        checked = read_table(path).astype(object) if path else dict.fromkeys(CHECKS, "")
        # Training goes on with every copy, as it began.
        return samples.assign(original=np.arange(len(samples)), on_topic="", **{name: checked[name] for name in CHECKS})

    def file(self, stage: str, name: str) -> Path | None:
        record = self.context.run.finished(stage)
        if record.format != 1:
            return super().file(stage, name)
        folder = cache_folder() / "upgraded" / record.id
        if not (folder / FINISHED).is_file() and self.context.data_if_unchanged():
            written = self._check_data(folder) if stage == "warmup" else self._fit_label_model(stage, folder)
            files.write_json(folder / FINISHED, {"files": written})
        return folder / name if (folder / FINISHED).is_file() and (folder / name).is_file() else None

    def graph(self, stage: str) -> NeighbourGraph | None:
        self.file("warmup" if self.context.config.network == "head" else stage, layout.GRAPH)
        return super().graph(stage)

    def label_model(self, stage: str) -> tuple[LabelModel, Geometry, list[str]]:
        return super().label_model(stage) if self.file(stage, layout.LABEL_MODEL) else self._from_scores(stage)

    def _check_data(self, folder: Path) -> list[str]:
        context, data = self.context, self.context.data
        identities = log.identities(data, context.classes, context.config)
        undecided = Standing.of(log.entries(), Samples.of(identities, None, context.classes, context.config))
        maker = replace(self.maker, config=replace(context.config, val_fraction=0))
        return stored.write_prepared(folder, prepare(data, maker, identities, undecided, needs_estimate=False))

    def _fit_label_model(self, stage: str, folder: Path) -> list[str]:
        note("This run was made by an earlier release. Its label model is fitted now, without training the network.")
        config = self.context.config
        learner = self.learner("warmup" if stage == "split" else "train")
        epoch = config.warmup_epochs if stage == "split" else config.epochs
        model = learner.label_model(Split(learner, epoch))
        if stage == "train":
            model = learner.splitter.final_label_model(learner.network, epoch, None)
        centres = files.read_tensors(self.context.run.file(stage, layout.SCORES))["prototypes"]
        similarities = prototypes.similarities(learner.embeddings(epoch), centres, model.candidates)
        geometry = self._geometry(stage, TopKProbs(model.candidates, similarities))
        return stored.write_label_model(
            folder, model, geometry, list(self.context.data.voters), config.network != "head"
        )

    def _from_scores(self, stage: str) -> tuple[LabelModel, Geometry, list[str]]:
        """Without the data, the stored scores are the likely reading, and there is no evidence for it."""
        note(
            "This run was made by an earlier release, and its data is not at hand. "
            "Only --corrections likely changes labels, and decisions teach nothing about other samples."
        )
        scores, classes = files.read_tensors(self.context.run.file(stage, layout.SCORES)), self.context.classes
        given = encoding.codes(self.context.samples["given_label"], classes)
        is_blank = given == BLANK
        candidates = torch.stack(
            [scores["suggested"], torch.where(is_blank, (scores["suggested"] + 1) % len(classes), given)], dim=1
        )
        likely = torch.stack([scores["suggested_chance"], scores["given_chance"].nan_to_num()], dim=1)
        model = LabelModel(
            labels=Labels.of(given, len(classes)),
            graph=None,
            constants=Constants(),
            candidates=candidates,
            judged=(candidates == scores["predicted"][:, None]) + likely / 2,
            cautious=torch.where(is_blank[:, None], likely, torch.tensor([0.0, 1.0])),
            likely=likely,
            evidence=evidence.DOUBT,
            slips=0,
            is_predictive=True,
            decisions=Decisions.none(len(given)),
            unseen=likely,
        )
        similarities = torch.stack([scores["suggested_similarity"], scores["given_similarity"].nan_to_num()], dim=1)
        return model, self._geometry(stage, TopKProbs(candidates, similarities)), []

    def _geometry(self, stage: str, similarities: TopKProbs) -> Geometry:
        run = self.context.run
        circles = run.finished("train").result if stage == "train" else {"alpha": 1.0, "beta": 1.0}
        return Geometry(
            similarities,
            files.read_tensors(run.file(stage, layout.SCORES))["similarity"],
            circles["alpha"],
            circles["beta"],
        )
