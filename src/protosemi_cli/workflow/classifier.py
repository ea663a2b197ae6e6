"""A trained network, and what it takes to judge rows that it has never seen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from protosemi_cli.config import Config
from protosemi_cli.data import names
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.decisions.log import identities
from protosemi_cli.issues import off_topic
from protosemi_cli.issues.off_topic import Topics
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.corrections import Policy, assess
from protosemi_cli.labels.judges import Judges, ProbabilityJudge
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.labels.projection import Projection
from protosemi_cli.models.base import Network
from protosemi_cli.paper import prototypes
from protosemi_cli.report import labels as tables
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import inference
from protosemi_cli.workflow import encoding
from protosemi_cli.workflow.inputs import InputMaker

MOST_PROBABILITY_COLUMNS = 200
RUNNERS_UP = 4


@dataclass(frozen=True, kw_only=True)
class Experience:
    """What training showed about the data. It holds no sample."""

    prototypes: Tensor
    alpha: float
    beta: float
    noise_rate: float
    is_predictive: bool
    projection: Projection | None  # With `topics`, where off-topic samples can be told.
    topics: Topics | None

    @staticmethod
    def of(model: LabelModel, centres: Tensor, alpha: float, beta: float) -> "Experience":
        labels, can_tell = model.labels, off_topic.can_tell(model)
        return Experience(
            prototypes=centres,
            alpha=alpha,
            beta=beta,
            noise_rate=max(1e-3, float(1 - model.probs().of(labels.given)[labels.is_labelled].mean())),
            is_predictive=model.is_predictive,
            projection=model.graph.projection if model.graph and can_tell else None,
            topics=Topics.fit(model)[0] if can_tell else None,
        )


@dataclass(frozen=True, kw_only=True)
class Scored:
    data: Dataset
    inputs: Tensor
    predictions: TopKProbs  # Of every class, unless there are very many.
    embeddings: Tensor
    flags: pd.DataFrame  # is_off_topic and off_topic_score.


@dataclass(frozen=True, kw_only=True)
class TrainedClassifier:
    maker: InputMaker
    network: Network
    experience: Experience

    @property
    def config(self) -> Config:
        return self.maker.config

    @property
    def classes(self) -> list[str]:
        return self.maker.spec.classes

    def score(self, data: Dataset, what: str) -> Scored:
        inputs, runtime = self.maker.inputs(data, what), inference.exact(self.maker.runtime, self.network)
        views, keeps_all = inference.test_views(self.config.test_flip), len(self.classes) <= MOST_PROBABILITY_COLUMNS
        predictions = inference.predict(self.network, inputs, runtime, views, shared=False, keeps_all=keeps_all)
        embeddings = inference.embed(self.network, inputs, runtime, shared=False)
        projection, topics = self.experience.projection, self.experience.topics
        if projection and topics:
            found = topics.find_among(projection(inputs.cpu() if self.network.has_fixed_embedding else embeddings))
        else:
            found = off_topic.unknown(len(data))
        flags = pd.DataFrame({"is_off_topic": found.is_flagged.numpy(), "off_topic_score": found.detail.numpy()})
        return Scored(data=data, inputs=inputs, predictions=predictions, embeddings=embeddings, flags=flags)

    def labels_table(self, scored: Scored, policy: Policy) -> pd.DataFrame:
        """Rows of a class that the model has not seen are flagged, and keep their label."""
        classes, known = self.classes, self.experience
        samples = identities(scored.data, classes, self.config)
        labels = encoding.labels_of(scored.data, samples["given_label"], classes, self.config)
        judges = Judges([ProbabilityJudge(scored.predictions)], labels, torch.arange(len(labels)))
        # A batch need not hold the classes in any proportion, nor all of them.
        model = LabelModel.fit(judges, None, replace(Constants(), rounds=1, balance=0), known.noise_rate)
        model = model if known.is_predictive else model.without_judges()
        assessment = assess(model, policy, encoding.mask(scored.flags["is_off_topic"]), may_empty_classes=True)
        similarities = TopKProbs(
            model.candidates, prototypes.similarities(scored.embeddings, known.prototypes, model.candidates)
        )
        nearest = prototypes.nearest(scored.embeddings, known.prototypes).similarity
        flags = scored.flags.assign(duplicate_of="", quality_issue="")
        table = tables.labels_table(
            samples, assessment, tables.Geometry(similarities, nearest, known.alpha, known.beta), classes, flags
        )
        table["predicted_label"] = names.decode(scored.predictions.best().numpy(), classes)
        is_unseen = ~table["given_label"].isin(["", *classes])
        table.loc[is_unseen, ["is_label_issue", "label_score", "confidence", "noise_type"]] = (
            True,
            0.0,
            np.nan,
            "unresolved",
        )
        return table.assign(corrected_label=table["corrected_label"].mask(is_unseen, table["given_label"]))

    def prediction_table(self, data: Dataset) -> pd.DataFrame:
        """What `predict` writes: predictions, or for labelled data a labels table with them."""
        scored = self.score(data, "The new data")
        probabilities = self._probability_columns(scored.predictions)
        if not data.votes.empty:
            table = self.labels_table(scored, self.config.corrections)
            return tables.for_users(table, tables.beside(probabilities, data.extras), tables.PREDICTED_COLUMNS)
        best = pd.DataFrame(
            {"id": data.ids, "predicted_label": names.decode(scored.predictions.best().numpy(), self.classes)}
        )
        return tables.beside(best.join(probabilities).join(scored.flags), data.extras)

    def _probability_columns(self, predictions: TopKProbs) -> pd.DataFrame:
        """A column for each class, or with very many classes, the runners-up."""
        classes, top = self.classes, predictions.top(RUNNERS_UP + 1)
        columns: dict[str, np.ndarray] = {"probability": top.probs[:, 0].numpy()}
        if predictions.probs.shape[1] == len(classes):
            by_name = dict(zip(classes, predictions.probs.T.numpy(), strict=True))
            return pd.DataFrame(columns | {f"p({name})": by_name[name] for name in sorted(classes)})
        for place in range(1, RUNNERS_UP + 1):
            columns[f"runner_up_{place}"] = names.decode(top.classes[:, place].numpy(), classes)
            columns[f"runner_up_{place}_probability"] = top.probs[:, place].numpy()
        return pd.DataFrame(columns)
