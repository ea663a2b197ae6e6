"""Schedules, augmentation, optimisers and the step, against independent references."""

import copy
import math

import pytest
import torch
from pytest import approx
from steps import epoch_plan, paper_config, trainer
from torchvision.transforms.v2 import functional as reference

from protosemi_cli.models.backbone import Classifier
from protosemi_cli.models.resnet import ResNet34
from protosemi_cli.paper.partition import Partition
from protosemi_cli.tensors.labels import Labels
from protosemi_cli.tensors.probs import TopKProbs
from protosemi_cli.training import plan, schedule
from protosemi_cli.training.augment import strong_view, weak_view
from protosemi_cli.training.optimiser import Optimiser, orthogonalise


def test_the_paper_recipe_is_the_papers():
    expected = {
        "network": "resnet34", "rate": 0.02, "momentum": 0.9, "weight_decay": 5e-4, "batch_size": 128, "epochs": 600,
        "warmup_epochs": 20, "repartition_epochs": 1, "alpha": 0.95, "beta": 0.9, "temperature": 0.5, "views": 2,
        "noise_model": False, "targets": "mixmatch", "judges": ["network"], "split_every": 1, "averaging": 0,
    }  # fmt: skip
    assert expected.items() <= paper_config().as_dict().items()
    model = ResNet34(10, 64, 32)
    assert sum(weight.numel() for weight in model.parameters()) == 21_282_122
    assert model(torch.zeros(2, 32, 32, 3))[1].shape == (2, 512)


def test_the_rate_follows_torchs_cosine_over_all_epochs():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.02)
    cosine, config = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 600, eta_min=0.0002), paper_config()
    for epoch in range(600):
        assert schedule.rate(config, epoch + 0.5) == approx(cosine.get_last_lr()[0])
        optimiser.step()
        cosine.step()


def test_other_epochs_anneal_from_the_last_rate_of_warmup():
    config = paper_config(epochs=40, planned_epochs=600)
    last = 0.0002 + 0.0198 * (1 + math.cos(math.pi * 19 / 600)) / 2
    assert [schedule.rate(config, epoch) for epoch in (19, 20, 30)] == approx([last, last, (last + 0.0002) / 2])


def test_lambda_ramps_and_mixup_changes_at_half_time():
    config = paper_config()
    assert [schedule.unlabelled_weight(config, 10, time) for time in (20, 24.8, 36, 99)] == approx([0, 1.5, 5, 5])
    assert [schedule.mixup(config, epoch) for epoch in (299, 300)] == [4, 0.75]


def test_a_weak_view_is_one_of_torchvisions_crops_and_flips_and_all_occur():
    torch.manual_seed(0)
    image = torch.randint(1, 256, (3, 16, 16), dtype=torch.uint8)
    crops = [reference.crop(reference.pad(image, [2]), top, left, 16, 16) for top in range(5) for left in range(5)]
    possible = {view.permute(1, 2, 0).numpy().tobytes() for crop in crops for view in (crop, reference.hflip(crop))}
    views = weak_view(image.permute(1, 2, 0).expand(1000, -1, -1, -1), 0.125, flip=True)
    assert {view.numpy().tobytes() for view in views} == possible


def test_a_strong_view_changes_images_at_the_stated_chance_and_keeps_them_in_range():
    torch.manual_seed(0)
    images = torch.randint(256, (2000, 16, 16, 3), dtype=torch.uint8)
    views = strong_view(images, distortion=0.1, cutout=0)
    assert views.min() >= 0 and views.max() <= 255
    assert (views == images).flatten(1).all(1).float().mean() == approx(0.9**10, abs=0.05)


def test_cutout_greys_one_rectangle_within_its_size():
    torch.manual_seed(0)
    is_grey = strong_view(torch.zeros(500, 16, 16, 3), distortion=0, cutout=0.5).all(3)
    heights, widths = is_grey.any(2).sum(1), is_grey.any(1).sum(1)
    assert is_grey.sum((1, 2)).tolist() == (heights * widths).tolist()
    assert heights.max() == widths.max() == 8


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_the_optimiser_matches_torchs(kind):
    torch.manual_seed(0)
    ours = ResNet34(3, 2, 8).double()
    theirs, images = copy.deepcopy(ours), 255 * torch.rand(8, 8, 8, 3).double()
    optimiser = Optimiser(paper_config(optimiser=kind), ours, bf16=False)
    options = {"momentum": 0.9} if kind == "sgd" else {"betas": (0.9, 0.99)}
    usual = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[kind](
        theirs.parameters(), 0.01, weight_decay=5e-4, **options
    )
    for _ in range(3):
        for model in (ours, theirs):
            model.body(model.normalise(images)).square().mean().backward()
        optimiser.step(torch.tensor(0.01))
        usual.step()
        usual.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(8, 40) * torch.linspace(0.2, 1, 8)[:, None]
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() < values.max() < 1.3


def test_batches_hold_the_unlabelled_share_and_visit_each_row():
    rows, share = epoch_plan(unlabelled=16).batches(4, 16, torch.Generator().manual_seed(0))
    assert share == 4
    assert sorted(rows[:, :12].flatten().tolist()) == list(range(16, 64))
    assert sorted(rows[:, 12:].flatten().tolist()) == list(range(16))


def test_sure_targets_leave_doubtful_rows_out_unless_their_class_has_no_others():
    given = torch.tensor([0, 0, 0, 1, 1, 2])
    kept, doubted, corrected = [0.95, 0.05, 0], [0.7, 0.3, 0], [0.04, 0.96, 0]
    beliefs = torch.tensor([kept, doubted, corrected, [0, 1, 0], [0.8, 0.2, 0], [0.4, 0, 0.6]])
    partition = Partition(label=given, confident=beliefs.argmax(1) == given, beliefs=TopKProbs.from_dense(beliefs))
    taught = plan.semi_supervised(paper_config(recipe="fast"), Labels.of(given, 3), given >= 0, partition, 10)
    assert taught.labelled.tolist() == [True, False, True, True, False, True] and not taught.unlabelled.any()
    assert taught.targets[taught.labelled].dense(3).tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(("norm", "share"), [(torch.nn.BatchNorm2d, 0.25), (torch.nn.LayerNorm, 0.005)])
def test_a_backbone_is_tuned_at_the_rate_that_suits_its_kind(norm, share):
    backbone = torch.nn.Sequential(torch.nn.Linear(2, 2), norm(2))
    model = Classifier(backbone, torch.nn.Linear(2, 2))
    before = [layer.weight.detach().clone() for layer in (backbone[0], model.head)]
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    Optimiser(paper_config(recipe="finetune", weight_decay=0), model, bf16=False).step(torch.tensor(0.1))
    # AdamW's first step is as long as its rate.
    assert (before[0] - backbone[0].weight).flatten().tolist() == approx([0.1 * share] * 4, rel=1e-3)
    assert (before[1] - model.head.weight).flatten().tolist() == approx([0.1] * 4, rel=1e-3)


def test_a_mixmatch_step_equals_the_equations_written_out():
    loop, taught = trainer(shift=0, flip=False, batch_size=64), epoch_plan(unlabelled=16, mixup=0)
    model, images = copy.deepcopy(loop.model), loop.inputs.float()
    with torch.no_grad():
        guess = model.eval()(images[:16])[0].softmax(1) ** 2
        probs = model.train()(images)[0].softmax(1)
    labels = taught.targets.classes[16:, 0]
    supervised = -(taught.class_weights[labels] * probs[16:].log()[range(48), labels]).mean()
    unsupervised = (probs[:16] - guess / guess.sum(1, keepdim=True)).square().mean()
    assert float(next(loop.losses(28, taught))) == approx(float(supervised + 2.5 * unsupervised), rel=1e-3)
