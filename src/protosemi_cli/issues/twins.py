"""Classes that mean the same, such as `car` and `automobile`. `detail` is each class's twin, and -1 without one.

Twins' samples are each other's neighbours nearly as often as their own class's.
"""

import torch

from protosemi_cli.issues.base import Inspected, Issue
from protosemi_cli.tensors.probs import BLANK

NEAREST = 10
MIXED = 0.75  # Links across a pair of classes, relative to links within them.
COHESIVE = 0.15  # The pair's links that stay within it, beyond chance.
STANDARD_ERRORS = 2.5


def find(data: Inspected) -> Issue:
    labels, graph = data.labels, data.graph
    twin = torch.full((labels.class_count,), -1)
    if not (graph and data.model and data.model.is_predictive):
        return Issue(twin >= 0, twin)
    given = labels.given.masked_fill(~(labels.is_labelled & graph.is_original), BLANK)
    own, other = given[:, None].expand(-1, NEAREST), given[graph.index[:, :NEAREST]]
    is_link = (own != BLANK) & (other != BLANK) & graph.similarity[:, :NEAREST].isfinite()
    own, other = own[is_link], other[is_link]
    pairs, links = (own.minimum(other) * labels.class_count + own.maximum(other)).unique(return_counts=True)
    first, second = pairs // labels.class_count, pairs % labels.class_count
    within = torch.bincount(first, links * (first == second), labels.class_count)

    # Mixed at random, a pair has twice the geometric mean of its classes' inner links. Together they must be a class.
    mixing = links / (2 * (within[first] * within[second]).sqrt()).clamp(min=1)
    outgoing = torch.bincount(own, minlength=labels.class_count)
    total = outgoing[first] + outgoing[second]
    inside, by_chance = (links + within[first] + within[second]) / total, total / outgoing.sum()
    doubt = STANDARD_ERRORS / links.sqrt()
    is_pair = (first != second) & (mixing - doubt > MIXED) & ((inside - by_chance) / (1 - by_chance) - doubt > COHESIVE)
    for place in mixing.masked_fill(~is_pair, 0).argsort()[len(pairs) - int(is_pair.sum()) :]:
        twin[first[place]], twin[second[place]] = second[place], first[place]
    return Issue(twin >= 0, twin)
