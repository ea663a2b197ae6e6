"""The paper's equations, against values worked out by hand or by a slower, plainer route."""

import math

import pytest
import torch
from pytest import approx
from torch import tensor

from protosemi_cli.paper import mixmatch
from protosemi_cli.paper.partition import Partition, split
from protosemi_cli.paper.prototypes import Nearest, nearest, prototypes
from protosemi_cli.paper.repartition import ZONES, Circles, correction_probability, repartition, ring_draws
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs


def partition(label, confident):
    return Partition(label=label, confident=confident, beliefs=TopKProbs.certain(label))


def test_confident_where_the_prediction_is_the_label():
    given = tensor([0, 0, 1, 1, -1])
    probs = tensor([[0.9, 0.1], [0.4, 0.6], [0.49, 0.51], [0.7, 0.3], [1.0, 0.0]])
    result = split(TopKProbs.from_dense(probs), given, Labels.of(given, 2))
    assert result.confident.tolist() == [True, False, True, False, False]


def test_a_class_without_a_confident_sample_keeps_all_of_its_own():
    given = tensor([0, 1, 1, -1])
    result = split(TopKProbs.from_dense(tensor([[0.9, 0.1]] * 4)), given, Labels.of(given, 2))
    assert result.confident.tolist() == [True, True, True, False]


def test_prototypes_are_means_of_confident_embeddings_and_similarity_is_cosine():
    embeddings = tensor([[2.0, 0], [4, 0], [0, 5], [3, 4]])
    centres = prototypes(embeddings, partition(tensor([0, 0, 1, 0]), tensor([True, True, True, False])), 2)
    assert centres.tolist() == [[3, 0], [0, 5]]
    near = nearest(embeddings, centres)
    assert (near.label[3], near.similarity[3], near.runner_up[3]) == (1, approx(0.8), approx(0.6))


@pytest.mark.parametrize(
    ("switches", "label", "zones"),
    [
        ({}, [0, 1, 0, 1, 0, 0, 0], "confident small small ring ring ring outside"),
        ({"use_small": False}, [0, 0, 0, 1, 0, 0, 0], "confident outside outside ring ring ring outside"),
        ({"use_ring": False}, [0, 1, 0, 0, 0, 0, 0], "confident small small outside outside outside outside"),
        ({"beta": 0.95}, [0, 1, 0, 0, 0, 0, 0], "confident small small outside outside outside outside"),
    ],
)
def test_the_small_circle_corrects_and_the_ring_draws(switches, label, zones):
    similarity = tensor([0.99, 0.95, 0.96, 0.94, 0.94, 0.91, 0.89])
    near = Nearest(tensor([1, 1, 0, 1, 1, 0, 1]), similarity, similarity * 0)
    draws = tensor([0, 0.99, 0, 0.79, 0.81, 0, 0])  # At 0.94, the chance is 0.8.
    before = partition(torch.zeros(7, dtype=torch.long), torch.arange(7) == 0)
    circles = Circles(**{"alpha": 0.95, "beta": 0.9} | switches)
    after, zone = repartition(before, near, circles, torch.ones(7, dtype=torch.bool), draws)
    assert after.label.tolist() == label
    assert [ZONES[code] for code in zone] == zones.split()
    assert after.confident.tolist() == [name != "outside" for name in zones.split()]


def test_the_ring_corrects_at_its_stated_rate():
    chance = correction_probability(torch.full((20_000,), 0.915), 0.95, 0.9)
    assert float((ring_draws(0, 20, 20_000) < chance).float().mean()) == approx(0.3, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_every_sample_is_in_exactly_one_partition(seed):
    torch.manual_seed(seed)
    given, embeddings = torch.randint(-1, 4, (200,)), torch.randn(200, 3)
    before = split(TopKProbs.from_dense(torch.rand(200, 4).softmax(1)), given.clone(), Labels.of(given, 4))
    near = nearest(embeddings, prototypes(embeddings, before, 4))
    beta, alpha = torch.rand(2).sort().values.tolist()
    after, zone = repartition(before, near, Circles(alpha=alpha, beta=beta), given == given, torch.rand(200))
    s, unconfident = near.similarity, ~before.confident
    members = [
        before.confident,
        unconfident & (s >= alpha),
        unconfident & (s >= beta) & (s < alpha),
        unconfident & (s < beta),
    ]
    assert torch.equal(torch.stack(members).long(), torch.nn.functional.one_hot(zone, 4).T)
    assert torch.equal(before.label, given)
    assert torch.equal(after.label[members[0] | members[3]], given[members[0] | members[3]])
    assert (after.label[after.confident] >= 0).all()


def test_a_guess_is_the_sharpened_mean_softmax():
    logits = tensor([[[0.8, 0.2]], [[0.4, 0.6]]]).log()
    assert mixmatch.guess(logits, 0.5)[0].tolist() == approx([0.36 / 0.52, 0.16 / 0.52])


def test_mixup_weighs_a_row_against_its_partner():
    assert mixmatch.mix(tensor([[0.0], [8.0]]), tensor([1, 0]), tensor(0.75)).tolist() == [[2], [6]]


def test_the_loss_is_weighted_cross_entropy_plus_squared_error():
    logits, targets = tensor([[0.25, 0.75], [0.5, 0.5]]).log(), tensor([[0.6, 0.4], [0.9, 0.1]])
    loss = mixmatch.loss(logits, targets, tensor([2.0, 1.0]), tensor([1.0, 0]), tensor([0, 5.0]))
    assert float(loss) == approx(-(2 * 0.6 * math.log(0.25) + 0.4 * math.log(0.75)) + 5 * (0.16 + 0.16) / 2)


def test_class_weights_batch_shares_and_lambda():
    assert mixmatch.class_weights(tensor([80.0, 35, 5]), 3).tolist() == approx([0.5, 40 / 35, 3])
    assert [mixmatch.unlabelled_per_batch(1000 - n, n, 128) for n in (0, 1, 300, 900)] == [0, 0, 38, 64]
    assert [mixmatch.default_unlabelled_weight(k) for k in (10, 100)] == [5, 75]
