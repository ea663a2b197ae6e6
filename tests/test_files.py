"""Image files and folders as people really have them."""

import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import COLOURS, TINY_PAPER, cli, contents, error_of, labels_of, photos, picture, result_of
from PIL import Image
from safetensors.numpy import load_file

from protosemi_cli.data import images
from protosemi_cli.models.backbone import describe
from protosemi_cli.models.base import Normalise

WRONG = {f"{name}/0{number}.png" for name in COLOURS for number in (0, 1)}


def flagged(run="runs/default"):
    table = labels_of(run)
    return set(table["id"][table["is_label_issue"]])


def test_class_folders_are_cleaned_and_left_untouched(folder, backbone):
    for litter in (".ipynb_checkpoints/a.png", "__MACOSX/red/a.png", "red/._00.png", "red/Thumbs.db", ".DS_Store"):
        (folder / litter).parent.mkdir(parents=True, exist_ok=True)
        (folder / litter).write_text("litter")
    before = contents(folder)
    assert "Ignoring" not in cli("run", "--data", folder, *backbone).stderr
    assert flagged() == WRONG and len(labels_of()) == 60
    assert labels_of()["corrected_label"]["red/00.png"] == "green"
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["test", "val"])
def test_train_and_test_folders_are_found_and_a_noisy_test_set_stays_noisy(name, backbone):
    photos(Path("set/train"))
    photos(Path("set") / name, each=10, seed=1)
    assert result_of("run", "--data", "set", *backbone)["eval"]["accuracy"] == 0.8
    assert flagged() == {f"train/{path}" for path in WRONG}


def test_a_class_may_be_called_train_and_limit_sees_every_class(backbone):
    photos(Path("set"), names=("train", "test", "bus"))
    assert sorted(result_of("warmup", "--data", "set", "--limit", 6, *backbone)["classes"]) == ["bus", "test", "train"]


def test_only_new_images_are_embedded_again(backbone):
    folder = photos(Path("photos"), seed=77)
    assert "Embedding 60 images" in cli("warmup", "--data", folder, *backbone).stderr
    shutil.move(folder / "red/00.png", folder / "green/moved.png")
    picture(COLOURS["red"], np.random.default_rng(5)).save(folder / "red/new.png")
    assert "Embedding 1 images" in cli("warmup", "--force").stderr
    assert "Embedding" not in cli("run").stderr


@pytest.mark.parametrize(("recipe", "size"), [("quick", 70), ("paper", 20)])
def test_scratch_recipes_take_images_at_any_size(recipe, size, folder):
    options = ["--recipe", recipe, "--image-size", size, *TINY_PAPER, "--set", "min_epoch_steps=12"]
    result = result_of("run", "--data", folder, "--test-data", folder, *options)
    assert result["warmup"]["size"] == size and result["eval"]["accuracy"] > 0.55


def test_finetuning_changes_the_backbone(folder, backbone):
    cli("run", "--data", folder, *backbone, "--recipe", "finetune", "--epochs", 3, "--set", "batch_size=16")
    trained, original = load_file("runs/default/train/checkpoint.safetensors"), load_file(backbone[1])
    change = abs(trained["model.backbone.model.blocks.0.attn.qkv.weight"] - original["blocks.0.attn.qkv.weight"])
    assert 0 < change.max() < 0.01
    assert flagged() == WRONG


@pytest.mark.parametrize(
    ("name", "make", "colour"),
    [
        ("a.png", lambda: Image.fromarray(np.full((9, 9), 100 * 257, dtype=np.uint16)), (100, 100, 100)),
        ("a.tif", lambda: Image.fromarray(np.full((9, 9), 100 * 257, dtype=np.uint16)), (100, 100, 100)),
        ("a.tiff", lambda: Image.new("F", (9, 9), 0.5), (128, 128, 128)),
        ("a.JPG", lambda: Image.new("CMYK", (9, 30), (0, 255, 255, 0)), (255, 0, 0)),
        ("a.gif", lambda: Image.new("RGB", (30, 9), (0, 0, 255)).convert("P"), (0, 0, 255)),
        ("a.bmp", lambda: Image.new("L", (9, 9), 70), (70, 70, 70)),
        ("a.png", lambda: Image.new("RGBA", (9, 9), (0, 0, 0, 0)), (255, 255, 255)),
        ("a.png", lambda: Image.new("LA", (9, 9), (0, 128)), (127, 127, 127)),
        ("a.webp", lambda: Image.new("RGB", (9, 9), (10, 200, 90)), (10, 200, 90)),
    ],
)
def test_every_mode_becomes_the_right_rgb(name, make, colour):
    make().save(name)
    assert images.is_image_name(name) and images.inspect(Path(name).read_bytes(), name)[0] == 9
    assert images.square(name, images.Framing(8)).mean((0, 1)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_orientation_is_upright(name):
    upright = np.zeros((64, 32, 3), dtype=np.uint8)
    upright[:32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(upright).transpose(Image.Transpose.ROTATE_90).save(name, exif=exif)
    assert abs(np.asarray(images.upright(name, 64), dtype=int) - upright).mean() < 3


def test_a_100_megapixel_photo_is_decoded_at_reduced_size():
    Image.new("L", (10_000, 10_000), 90).save("huge.jpg")
    assert images.upright("huge.jpg", 224).size == (1250, 1250)


def test_unreadable_images_are_all_named_or_skipped(folder, backbone):
    picture(COLOURS["red"], np.random.default_rng(0), (200, 200)).save(folder / "red/cut.jpg")
    for path in (folder / "red/cut.jpg", folder / "red/05.png"):
        path.write_bytes(path.read_bytes()[:900])
    (folder / "blue/empty.png").touch()
    png = bytearray((folder / "blue/09.png").read_bytes())
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "blue/bomb.png").write_bytes(png)
    Path("list.csv").write_text(
        "\n".join(["path,label", *(f"{p.as_posix()},{p.parent.name}" for p in folder.glob("*/*")), "gone.png,red"])
    )
    refusal = error_of("run", "--data", "list.csv", *backbone)
    log = cli("run", "--data", "list.csv", "--skip-unreadable", *backbone).stderr
    for part in (
        "cut.jpg",
        "05.png",
        "empty.png: not an image",
        "bomb.png: more than the limit of 250",
        "gone.png: missing",
    ):
        assert part in refusal and part in log
    assert len(labels_of()) == 59 and flagged() == {f"photos/{path}" for path in WRONG}


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_links_are_followed_but_not_in_circles(folder, backbone):
    shutil.move(folder / "red", "elsewhere")
    (folder / "red").symlink_to(Path("elsewhere").resolve())
    (folder / "blue/loop").symlink_to(folder.resolve())
    assert result_of("warmup", "--data", folder, *backbone)["samples"] == 60


def test_a_wrong_backbone_is_a_clear_error(folder, backbone):
    assert "neither a timm model nor a file" in error_of("run", "--data", folder, "--backbone", "resnet19")
    assert "--architecture" in error_of(
        "run", "--data", folder, "--backbone", backbone[1], "--architecture", "test_resnet"
    )


@pytest.mark.parametrize(
    "name", ["resnet18.a1_in1k", "vit_small_patch16_224.augreg_in21k_ft_in1k", "convnext_tiny.in12k_ft_in1k_384"]
)
def test_preprocessing_matches_timms(name):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)).resize((900, 600)).save(
        "a.png"
    )
    encoder = describe(name, None, "auto", False)
    square = torch.tensor(images.square("a.png", images.Framing(encoder.size, interpolation=encoder.interpolation)))
    ours = Normalise(encoder.mean, encoder.std)(square[None].float())[0]
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    whole_image = config | {"crop_mode": "squash", "crop_pct": 1.0}
    assert (ours - timm.data.create_transform(**whole_image)(Image.open("a.png"))).abs().mean() < 0.03
