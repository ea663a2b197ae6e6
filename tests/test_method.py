"""The paper's equations, against values worked out by hand or by a slower, plainer route."""

import math

import numpy as np
import pytest
import torch
from pytest import approx
from torch import tensor

from protosemi_cli.method import mixmatch, transition
from protosemi_cli.method.beliefs import Beliefs
from protosemi_cli.method.copies import originals
from protosemi_cli.method.labels import Labels, Votes
from protosemi_cli.method.neighbours import neighbours
from protosemi_cli.method.panel import embedding_judges
from protosemi_cli.method.prototypes import Nearest, nearest, prototypes
from protosemi_cli.method.repartition import ZONES, Circles, correction_chance, repartition, ring_draws
from protosemi_cli.method.split import Partition, split


def labels(given, class_count):
    rows = (given >= 0).nonzero()[:, 0]
    everyone = torch.ones(len(given), dtype=torch.bool)
    votes = Votes(rows, given[rows], torch.zeros_like(rows))
    return Labels(given=given, votes=votes, fixed=~everyone, active=everyone, class_count=class_count)


def partition(label, confident):
    return Partition(label=label, confident=confident, beliefs=Beliefs.certain(label))


def test_confident_where_the_prediction_is_the_label():
    given = tensor([0, 0, 1, 1, -1])
    probs = tensor([[0.9, 0.1], [0.4, 0.6], [0.49, 0.51], [0.7, 0.3], [1.0, 0.0]])
    result = split(Beliefs.from_dense(probs), given, labels(given, 2))
    assert result.confident.tolist() == [True, False, True, False, False]


def test_a_class_without_a_confident_sample_keeps_all_of_its_own():
    given = tensor([0, 1, 1, -1])
    result = split(Beliefs.from_dense(tensor([[0.9, 0.1]] * 4)), given, labels(given, 2))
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
    chance = correction_chance(torch.full((20_000,), 0.915), 0.95, 0.9)
    assert float((ring_draws(0, 20, 20_000) < chance).float().mean()) == approx(0.3, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_every_sample_is_in_exactly_one_partition(seed):
    torch.manual_seed(seed)
    given, embeddings = torch.randint(-1, 4, (200,)), torch.randn(200, 3)
    before = split(Beliefs.from_dense(torch.rand(200, 4).softmax(1)), given.clone(), labels(given, 4))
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


def test_the_transition_matrix_recovers_known_noise():
    random, matrix = np.random.default_rng(0), np.array([[0.7, 0.3, 0], [0, 0.9, 0.1], [0.2, 0.2, 0.6]])
    true = random.integers(3, size=30_000)
    given = (random.random(len(true))[:, None] > matrix.cumsum(1)[true]).sum(1)
    estimate = transition.estimate(tensor(true), labels(tensor(given), 3).votes, 3, 1)
    assert estimate.matrix.numpy() == approx(matrix, abs=0.015)
    two_votes = Votes(tensor([0, 0]), tensor([1, 1]), tensor([0, 0]))
    assert estimate.log_likelihood(tensor([[0, 1, 2]]), two_votes).exp()[0].tolist() == approx(
        [0.09, 0.81, 0.04], abs=0.02
    )


@pytest.mark.parametrize("name", ["ridge", "neighbours", "prototypes"])
def test_a_judge_does_not_see_the_label_of_the_row_that_it_scores(name):
    torch.manual_seed(0)
    given, points = torch.randint(3, (80,)), torch.randn(80, 8)
    (judge,) = embedding_judges([name], points, labels(given.clone(), 3), seed=0).judges
    before = judge.fit(Beliefs.certain(given), 3)(slice(0, 80))
    given[0] = (given[0] + 1) % 3
    change = (judge.fit(Beliefs.certain(given), 3)(slice(0, 80)) - before).abs()
    assert change[0].max() < 0.005 < 0.03 < change[1:].max()


def test_copies_are_grouped_and_look_alikes_that_were_labelled_apart_are_not():
    torch.manual_seed(0)
    points = torch.nn.functional.normalize(torch.randn(100, 32).repeat_interleave(4, 0) + 0.3 * torch.randn(400, 32))
    nearest = neighbours(points, torch.ones(400, dtype=torch.bool), 30, torch.Generator().manual_seed(0))
    once = torch.randint(3, (100,)).repeat_interleave(4)
    apart = torch.where(torch.rand(400) < 0.3, torch.randint(3, (400,)), once)
    assert (originals(*nearest, labels(once, 3)) == torch.arange(400) // 4 * 4).float().mean() > 0.95
    assert originals(*nearest, labels(apart, 3)).tolist() == list(range(400))


def test_approximate_neighbours_are_mostly_the_exact_ones():
    torch.manual_seed(0)
    points = torch.nn.functional.normalize(torch.randn(20, 16)[torch.randint(20, (5000,))] + torch.randn(5000, 16))
    _, found = neighbours(points, torch.ones(5000, dtype=torch.bool), 10, torch.Generator().manual_seed(0))
    exact = (points @ points.T).fill_diagonal_(-1).topk(10).indices
    assert (found[:, :, None] == exact[:, None, :]).any(2).float().mean() > 0.95
