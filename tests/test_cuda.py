from pathlib import Path

import pytest
import torch
from helpers import COLOURS, TINY_PAPER, cifar, cli, labels_of, result_of
from steps import epoch_plan, trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(("recipe", "compiles"), [("paper", False), ("fast", False), ("fast", True)])
def test_the_replayed_step_matches_eager_without_a_sync_or_a_recompile(recipe, compiles):
    settings = {"recipe": recipe, "rate": 1e-4, "epochs": 600}
    compiled, eager = trainer("cuda", compiles, replays=True, **settings), trainer("cuda", **settings)
    for epoch, unlabelled in ((20, 8), (21, 40)):
        losses = [[float(loss) for loss in loop.losses(epoch, epoch_plan(unlabelled))] for loop in (compiled, eager)]
        assert losses[0] == pytest.approx(losses[1], rel=0.02)
    steps = compiled.losses(22, epoch_plan(20))
    with torch.compiler.set_stance("fail_on_recompile"):
        next(steps)
        torch.cuda.set_sync_debug_mode("error")
        try:
            assert len(list(steps)) == 3
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_a_run_moves_from_cuda_to_the_cpu(recipe):
    options = ["--subset", "worst", "--recipe", recipe, *cifar(Path("cifar")), *TINY_PAPER]
    assert "on cuda" in cli("run", *options).stderr
    on_cuda = result_of("eval")["accuracy"]
    assert result_of("eval", "--device", "cpu", "--force")["accuracy"] == pytest.approx(on_cuda, abs=0.15)
    cli("train", "--device", "cpu", "--force")


def test_embeddings_on_cuda_are_cleaned(data):
    cli("run", *data.options, "--device", "cuda")
    assert (labels_of()["corrected_label"] == data.truth).mean() > 0.97


@pytest.mark.parametrize("recipe", ["pretrained", "finetune"])
def test_photos_on_cuda_are_cleaned(recipe, folder, backbone):
    cli("run", "--data", folder, "--recipe", recipe, *backbone, "--device", "cuda")
    flagged = labels_of().query("is_label_issue")["id"]
    assert sorted(flagged) == sorted(f"{name}/0{number}.png" for name in COLOURS for number in (0, 1))
    assert result_of("predict", folder)["out"]
    cli("export", "model", "model")
