"""The label model on its own, against values that are known from how the data was made."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from pytest import approx
from torch.nn.functional import normalize

from protosemi_cli.labels import copies, questions, search, state
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.corrections import assess
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.labels.judges import GRAPH_JUDGES, Judges, ProbabilityJudge
from protosemi_cli.labels.model import LabelModel
from protosemi_cli.labels.noise import ErrorCounter
from protosemi_cli.tensors.labels import Decisions, Labels, Votes
from protosemi_cli.tensors.probs import BLANK, TopKProbs

DEFAULTS = Constants()


def classes(count=1500, class_count=4, spread=3.0, seed=0, dimensions=64):
    """Features, true classes, and the exact log-likelihood of each class."""
    torch.manual_seed(seed)
    centres, truth = torch.randn(class_count, dimensions), torch.arange(count) % class_count
    features = centres[truth] + spread * torch.randn(count, dimensions)
    return features, truth, -torch.cdist(features, centres).square() / (2 * spread**2)


def flipped(truth, rate):
    count = int(truth.max()) + 1
    return torch.where(torch.rand(len(truth)) < rate, (truth + torch.randint(1, count, truth.shape)) % count, truth)


def on_hard_rows(truth, logits, share=0.3):
    """As people err: toward the nearest other class, and most where that is close."""
    others = logits.scatter(1, truth[:, None], -torch.inf).max(1)
    hardness = (others.values - logits.gather(1, truth[:, None])[:, 0]).argsort().argsort() / len(truth)
    return torch.where(torch.rand(len(truth)) < 2 * share * hardness, others.indices, truth)


def fit(features, given, *more_judges, **changes):
    labels, constants = Labels.of(given, int(given.max()) + 1), replace(DEFAULTS, **changes)
    graph = NeighbourGraph.build(features, constants.whitening)
    return LabelModel.fit(Judges.on_graph(graph, labels, GRAPH_JUDGES, constants).plus(*more_judges), graph, constants)


def left(model, truth, policy="safe"):
    return float((assess(model, policy).corrected != truth).float().mean())


def reviewed(fitted, answers, count, seed=0):
    model, draws = fitted, torch.rand(len(answers), generator=torch.Generator().manual_seed(seed))
    for _ in range(count // 25):
        rows = questions.review_order(model, draws, draws < 0)[:25]
        made = Decisions.of(model.decisions.label.index_copy(0, rows, answers[rows]))
        model = fitted.update(replace(made, is_random=questions.random_sample(made, draws, draws >= 0)))
    return model


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spread", [2, 4, 7])
def test_clean_labels_stay_however_much_the_classes_overlap(spread, seed):
    features, truth, _ = classes(spread=spread, seed=seed)
    assert left(fit(features, truth), truth) <= 0.003


@pytest.mark.parametrize("rate", [0.03, 0.1, 0.4])
def test_random_slips_are_measured_and_corrected_nearly_as_bayes_would(rate):
    features, truth, logits = classes(3000, spread=2.5)
    given = flipped(truth, rate)
    model, noise = fit(features, given), torch.full((4, 4), rate / 3).fill_diagonal_(1 - rate)
    best_possible = float(((logits + noise[given].log()).argmax(1) != truth).float().mean())
    assert model.slips == approx(float((given != truth).float().mean()), abs=0.02)
    assert left(model, truth) < best_possible + 0.015


def test_confidence_is_the_share_that_is_right():
    features, truth, _ = classes(6000, spread=3.5)
    given = flipped(truth, 0.25)
    found = assess(fit(features, given), "safe")
    for low, high in ((0.4, 0.7), (0.7, 0.9), (0.9, 1.01)):
        rows = (found.corrected != given) & (found.confidence >= low) & (found.confidence < high)
        assert (found.corrected == truth)[rows].float().mean() == approx(float(found.confidence[rows].mean()), abs=0.1)


def test_the_likely_reading_and_its_boldness_reach_errors_on_hard_rows():
    features, truth, logits = classes(3000, spread=2.2)
    given = on_hard_rows(truth, logits, 0.2)
    model = fit(features, given)
    assert left(model, truth, "none") == (given != truth).float().mean()
    assert left(model, truth, "likely") < left(model, truth, "none") / 3
    assert left(model, truth, "likely") < left(fit(features, given, boldness=0.05), truth, "likely") - 0.005


def test_balance_undoes_a_class_that_labellers_overuse():
    features, truth, logits = classes(3000, spread=3.5)
    given = torch.where(torch.rand(3000) < 2 * logits.softmax(1)[:, 0].sqrt(), 0, truth).where(
        torch.rand(3000) < 0.5, truth
    )
    with_it, without = (
        assess(fit(features, given, balance=strength), "likely").corrected for strength in (DEFAULTS.balance, 0)
    )
    assert abs(int((with_it == 0).sum()) - 750) < abs(int((without == 0).sum()) - 750) - 10


def test_a_judge_is_weighted_by_how_well_it_explains_the_labels():
    features, truth, _ = classes(spread=2)
    given, babble = flipped(truth, 0.2), ProbabilityJudge(TopKProbs.from_dense((9 * torch.randn(1500, 4)).softmax(1)))
    assert left(fit(features, given, babble), truth) < left(fit(features, given), truth) + 0.01


def test_features_that_say_nothing_change_and_flag_nothing():
    torch.manual_seed(0)
    given = torch.randint(10, (1000,))
    model = fit(torch.randn(1000, 64), given)
    assert not model.is_predictive and not assess(model, "likely").is_issue.any() and left(model, given, "likely") == 0


def test_counted_confusions_recover_a_known_matrix():
    torch.manual_seed(0)
    matrix, truth = torch.tensor([[0.7, 0.3, 0], [0, 0.9, 0.1], [0.2, 0.2, 0.6]]), torch.randint(3, (30_000,))
    given, candidates = matrix[truth].multinomial(1)[:, 0], torch.arange(3).repeat(30_000, 1)
    counter = ErrorCounter(
        votes=Votes.single(given), candidates=candidates, is_heard=given >= 0, class_count=3, prior_rows=60
    )
    probs, _ = counter.pattern(torch.eye(3)[truth]).vote_probs(torch.zeros(()), (given != truth).float().mean())
    assert probs.numpy() == approx(matrix.T[given].numpy(), abs=0.015)


@pytest.mark.parametrize("name", GRAPH_JUDGES)
def test_a_judge_does_not_see_the_label_of_the_row_that_it_scores(name):
    torch.manual_seed(0)
    given, graph = torch.randint(3, (80,)), NeighbourGraph.build(torch.randn(80, 8), DEFAULTS.whitening)
    (judge,) = Judges.on_graph(graph, Labels.of(given.clone(), 3), [name], DEFAULTS).members
    before = judge.fit(TopKProbs.certain(given), 3)(slice(0, 80))
    given[0] = (given[0] + 1) % 3
    change = (judge.fit(TopKProbs.certain(given), 3)(slice(0, 80)) - before).abs()
    assert change[0].max() < 0.01 < 0.05 < change[1:].max()


def test_copies_are_grouped_and_look_alikes_that_were_labelled_apart_are_not():
    torch.manual_seed(0)
    graph = NeighbourGraph.build(torch.randn(100, 32).repeat_interleave(4, 0) + 0.3 * torch.randn(400, 32), 0.25)
    once = torch.randint(3, (100,)).repeat_interleave(4)
    together, apart = (
        copies.originals(graph, Labels.of(given, 3), DEFAULTS.rarer_disputes) for given in (once, flipped(once, 0.2))
    )
    assert (together == torch.arange(400) // 4 * 4).float().mean() > 0.95
    assert apart.tolist() == list(range(400))


def test_approximate_neighbours_are_mostly_the_exact_ones():
    points = normalize(classes(5000, 20, spread=1, dimensions=16)[0])
    found, exact = search.nearest(points, points, 10)[1], (points @ points.T).topk(10).indices
    assert (found[:, :, None] == exact[:, None, :]).any(2).float().mean() > 0.95


def test_a_stored_model_learns_as_the_fitted_one_does():
    features, truth, _ = classes(400)
    model = fit(features, flipped(truth, 0.2))
    restored = state.model_from(*state.model_state(model), state.graph_from(state.graph_state(model.graph)))
    decisions = Decisions.of(truth.masked_fill(torch.arange(400) >= 30, BLANK))
    assert torch.equal(model.update(decisions).probs().probs, restored.update(decisions).probs().probs)


@pytest.fixture(scope="module")
def misruled():
    """A rule gives two of eight whole clusters the wrong label, which no judge can see."""
    features, cluster, _ = classes(1200, 8, spread=1.8)
    truth = cluster % 4
    return fit(features, torch.where(cluster < 2, (truth + 1) % 4, truth)), truth


def test_a_few_decisions_correct_whole_clusters(misruled):
    model, truth = misruled
    assert left(model, truth, "likely") > 0.2
    assert left(reviewed(model, truth, 100), truth) < 0.05


def test_the_interval_of_wrong_labels_left_holds():
    features, truth, logits = classes(1200, spread=5)
    model, holds = fit(features, on_hard_rows(truth, logits)), []
    assert questions.wrong_left(model, "safe") is None
    for seed in range(6):
        after = reviewed(model, truth, 100, seed)
        estimate = questions.wrong_left(after, "safe")
        holds.append(estimate.low <= left(after, truth) <= estimate.high < estimate.low + 0.45)
    assert sum(holds) >= 5


def test_a_review_of_clean_labels_breaks_none():
    features, truth, _ = classes(1200, spread=5)
    assert left(reviewed(fit(features, truth), truth, 100), truth) <= 0.005


def test_bulk_and_stray_decisions_are_no_random_sample():
    draws, rows = torch.arange(100) / 100, torch.arange(100)
    decided = Decisions.of(torch.where((rows < 30) & (rows != 7) | (rows == 90), 0, BLANK))
    assert questions.random_sample(decided, draws, rows >= 0).tolist() == (rows < 30).tolist()
    assert not questions.random_sample(replace(decided, is_bulk=decided.has_label), draws, rows >= 0).any()


@pytest.mark.parametrize(("hits", "trials"), [(0, 20), (3, 25), (50, 50)])
def test_the_interval_is_the_exact_binomial_one(hits, trials):
    assert questions.interval(hits, trials) == approx(np.array(scipy.stats.binomtest(hits, trials).proportion_ci()))
