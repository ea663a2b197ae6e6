"""Embedding a folder of photographs, beside a plain timm and DataLoader loop with the same model and size.

    python benchmarks/photos.py FOLDER [--make-from CLASS_FOLDERS] [--megapixels 12] [--count 200]

The findings are compared with those of protosemi in float32.
--make-from first fills FOLDER with JPEGs: small images enlarged, with grain to give them a photograph's file size.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import PROTOSEMI, markdown, timed
from PIL import Image

PLAIN = """
import sys, numpy, timm, torch, torchvision
model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224).eval()
config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
images = torchvision.datasets.ImageFolder(sys.argv[1], timm.data.create_transform(**config))
with torch.inference_mode():
    vectors = [model(batch) for batch, _ in torch.utils.data.DataLoader(images, 32, num_workers=2)]
numpy.save(sys.argv[2], torch.cat(vectors).numpy())
"""


def make(source: Path, folder: Path, megapixels: float, count: int) -> None:
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    width = height * 4 // 3
    grain = Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))
    for path in sorted(source.glob("*/*"), key=lambda path: path.name)[:count]:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        enlarged = Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
        Image.blend(enlarged, grain, 0.07).save(folder / path.parent.name / f"{path.stem}.jpg", quality=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--make-from", type=Path)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    if args.make_from:
        make(args.make_from, args.folder, args.megapixels, args.count)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cache = {"PROTOSEMI_CACHE_DIR": scratch / "cache"}
        ours = ["--data", args.folder, "--image-size", 224, "--run", scratch / "ours"]
        times = {
            "Plain loop: embedding": timed(sys.executable, "-c", PLAIN, args.folder, scratch / "plain.npy"),
            "protosemi warmup: checking, embedding, warm-up": timed(*PROTOSEMI, "warmup", *ours, **cache),
            "protosemi run: the other five stages": timed(*PROTOSEMI, "run", *ours, **cache),
        }
        timed(*PROTOSEMI, "run", *ours, "--set=precision=float32", "--run", scratch / "exact", **cache)
        one, other = (
            pd.read_csv(scratch / run / "report" / "labels.csv", index_col="id", keep_default_na=False).sort_index()
            for run in ("ours", "exact")
        )
    rows = [(title, result.seconds, result.gibibytes) for title, result in times.items()]
    print(markdown(pd.DataFrame(rows, columns=["Process", "Seconds", "Peak GiB"])))
    for column in ("is_label_issue", "corrected_label", "is_off_topic", "duplicate_of"):
        print(f"{column} is the same for {(one[column] == other[column]).sum()} of {len(one)} images")


if __name__ == "__main__":
    main()
