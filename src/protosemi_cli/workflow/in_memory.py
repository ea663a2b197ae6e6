"""The stages' work from start to end, without a run folder."""

from dataclasses import dataclass

import pandas as pd

from protosemi_cli.config import Config
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.sheets import Sheet
from protosemi_cli.data.sources import require_classes
from protosemi_cli.decisions import files, log
from protosemi_cli.decisions.log import Samples, Standing
from protosemi_cli.models.base import Network
from protosemi_cli.paper import algorithm
from protosemi_cli.paper.algorithm import Split
from protosemi_cli.training import runtime
from protosemi_cli.training.learner import Learner, new_network
from protosemi_cli.workflow.analysis import Analysis, geometry_of, set_aside_off_topic
from protosemi_cli.workflow.inputs import InputMaker
from protosemi_cli.workflow.preparation import prepare


@dataclass(frozen=True, kw_only=True)
class Fitted:
    network: Network
    analysis: Analysis
    standing: Standing


def fit(data: Dataset, config: Config, device: str, decisions: Sheet | None = None) -> Fitted:
    require_classes(data)
    with runtime.scoped(config.precision):
        maker = InputMaker.for_new_model(data, config, runtime.choose(device, config.precision))
        identities = log.identities(data, maker.spec.classes, config)
        known = Samples.of(identities, None, maker.spec.classes, config)
        standing = Standing.of(entries_of(decisions, known), known)
        prepared = prepare(data, maker, identities, standing, needs_estimate=False)
        network = new_network(config, prepared.spec, prepared.training_set.inputs, maker.runtime)
        learner = Learner(config, maker.runtime, network, prepared.training_set, config.epochs)
        list(algorithm.warm_up(learner, config))
        set_aside_off_topic(learner, learner.label_model(Split(learner, config.warmup_epochs)), prepared.samples)
        split = algorithm.after_warm_up(learner, config)
        model = learner.label_model(split)
        geometry = geometry_of(split, model, config.alpha, config.beta)
    analysis = Analysis(
        config=config,
        classes=prepared.spec.classes,
        samples=prepared.samples,
        model=model,
        geometry=geometry,
        voters=list(data.voters),
    )
    return Fitted(network=learner.network, analysis=analysis, standing=standing)


def entries_of(decisions: Sheet | None, known: Samples) -> pd.DataFrame:
    return files.new_entries(decisions, known, log.entries(), log.timestamp()) if decisions else log.entries()
