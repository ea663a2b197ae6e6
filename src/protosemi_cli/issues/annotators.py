"""Each voter's estimated accuracy, which is `detail`. Those who err twice as often as the rest are flagged."""

import pandas as pd
import torch

from protosemi_cli.issues.base import Inspected, Issue
from protosemi_cli.labels.model import LabelModel

FEWEST_VOTES = 20


def find(data: Inspected) -> Issue:
    assert data.model
    votes = data.labels.votes
    right = data.model.probs()[votes.row].of(votes.label)
    counts = torch.bincount(votes.voter)
    rights = torch.bincount(votes.voter, right)
    others_errors = 1 - (rights.sum() - rights) / (counts.sum() - counts).clamp(min=1)
    accuracy = rights / counts
    return Issue((1 - accuracy > 2 * others_errors + 0.01) & (counts >= FEWEST_VOTES), accuracy)


def confusions(model: LabelModel) -> pd.DataFrame:
    """voter, true, voted and count, for the votes that look wrong. The commonest come first."""
    votes = model.labels.votes
    true = model.probs().best()[votes.row]
    table = pd.DataFrame({"voter": votes.voter.numpy(), "true": true.numpy(), "voted": votes.label.numpy()})
    return table[table["true"] != table["voted"]].value_counts().reset_index()
