"""The checks of a data set, beside cleanlab's Datalab rules and CleanVision.

    python benchmarks/checks.py DATA OUT [--cifar CIFAR] [--parts photos leaks off_topic false_alarms]

`photos` plants copies and spoilt images among TrashNet's. With --cifar, `leaks` also looks at the pixels.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cases import GROUPS, Case, full
from common import PROTOSEMI, markdown, timed
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.metrics import average_precision_score, f1_score

from protosemi_cli import api
from protosemi_cli.data import measures
from protosemi_cli.data.cifar import Cifar
from protosemi_cli.issues import leaks as leak_check
from protosemi_cli.issues.base import Images, Inspected
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NeighbourGraph
from protosemi_cli.tensors.labels import Labels

PLANTED = 40
COPIES = {
    "exact": None,
    "resized": lambda image, random: image.resize(
        np.multiply(image.size, random.uniform(0.35, 0.8)).astype(int).tolist()
    ),
    "recompressed": lambda image, _: image,
    "cropped": lambda image, random: image.crop(
        tuple(np.tile(image.size, 2) * ([0, 0, 1, 1] + random.uniform(0, 0.07, 4) * [1, 1, -1, -1]))
    ),
}
SPOILT = {
    "blank": lambda image, random: Image.new("RGB", image.size, tuple(random.integers(256, size=3).tolist())),
    "dark": lambda image, random: ImageEnhance.Brightness(image).enhance(random.uniform(0.05, 0.25)),
    "washed out": lambda image, random: Image.blend(
        image, Image.new("RGB", image.size, "white"), random.uniform(0.75, 0.92)
    ),
    "blurred": lambda image, random: image.filter(ImageFilter.GaussianBlur(random.uniform(4, 12))),
    "tiny": lambda image, random: image.resize(
        np.multiply(image.size, random.uniform(0.04, 0.12)).astype(int).tolist()
    ),
}
LIKE_CIFAR_10 = {
    "bus", "pickup_truck", "streetcar", "tank", "tractor", "train", "rocket", "lawn_mower", "motorcycle", "bear",
    "beaver", "camel", "cattle", "chimpanzee", "crocodile", "dinosaur", "elephant", "fox", "hamster", "kangaroo",
    "leopard", "lion", "lizard", "mouse", "otter", "porcupine", "possum", "rabbit", "raccoon", "seal", "shrew",
    "skunk", "squirrel", "tiger", "turtle", "wolf",
}  # fmt: skip


def plant(source: Path, folder: Path) -> pd.DataFrame:
    """By id, each image's kind, and the photograph that it was made from."""
    random, rows = np.random.default_rng(0), {}
    shutil.copytree(source, folder, dirs_exist_ok=True)
    names = random.permutation(sorted(path.relative_to(source).as_posix() for path in source.glob("*/*")))
    for name, kind in zip(names, np.repeat([*COPIES, *SPOILT], PLANTED), strict=False):
        image, copy = Image.open(source / name), name if kind in SPOILT else name.replace(".", f"-{kind}.")
        if change := (COPIES | SPOILT)[kind]:
            change(image, random).save(
                folder / copy, quality=int(random.integers(15, 60)) if kind == "recompressed" else 90
            )
        else:
            shutil.copy(source / name, folder / copy)
        rows[copy] = kind, name
    return pd.DataFrame({name: ("untouched", name) for name in names} | rows, index=["kind", "source"]).T


def photos(args: argparse.Namespace) -> pd.DataFrame:
    from cleanvision import Imagelab

    folder, run = args.out.resolve() / "photos", args.out / "photos-run"
    planted = plant(args.data / "trashnet", folder)
    timed(*PROTOSEMI, "run", "--data", folder, "--run", run, "--force")
    ours = pd.read_csv(run / "report" / "labels.csv", index_col="id").loc[planted.index]
    lab = Imagelab(str(folder))
    lab.find_issues(n_jobs=1, verbose=False)
    theirs = lab.issues.loc[[str(folder / name) for name in planted.index]].set_axis(planted.index)
    their_groups = pd.Series(planted.index, planted.index)
    for members in (*lab.info["exact_duplicates"]["sets"], *lab.info["near_duplicates"]["sets"]):
        names = [Path(path).relative_to(folder).as_posix() for path in members]
        their_groups[their_groups.isin(their_groups[names])] = names[0]
    qualities = [f"is_{kind}_issue" for kind in ("dark", "light", "blurry", "low_information", "odd_size")]
    found = {
        "CleanVision": (their_groups, theirs[qualities].any(axis=1)),
        "protosemi": (ours["duplicate_of"].fillna(ours.index.to_series()), ours["quality_issue"].notna()),
    }
    table, kind, is_spoilt = {}, planted["kind"], planted["kind"].isin(SPOILT)
    for name, (group, is_low) in found.items():
        is_found = is_low.where(is_spoilt, group == group[planted["source"]].to_numpy())
        table[name] = {f"{each}, of {PLANTED}": is_found[kind == each].sum() for each in (*COPIES, *SPOILT)}
        table[name]["groups of different photographs"] = (
            planted["source"][~is_spoilt].groupby(group).nunique() > 1
        ).sum()
        table[name][f"low quality among {sum(kind == 'untouched')} untouched"] = is_low[kind == "untouched"].sum()
    return pd.DataFrame(table).rename_axis("Found").reset_index()


def leaks(args: argparse.Namespace) -> pd.DataFrame:
    from sklearn.neighbors import NearestNeighbors

    case, known = full(args.data, "truth"), pd.read_csv(args.data / "cifair10.csv")["test_row"]
    graph = NeighbourGraph.build(torch.tensor(case.train), Constants.whitening)
    test, training = (
        Inspected(labels=Labels.of(torch.zeros(len(rows), dtype=torch.long), 1), contents=np.arange(len(rows)) + start)
        for rows, start in ((case.test, len(case.train)), (case.train, 0))
    )
    training, points = replace(training, graph=graph), graph.projection(torch.tensor(case.test))
    # Datalab's near-duplicates are nearer than 0.13 of the median distance to a nearest neighbour.
    distance = NearestNeighbors(n_neighbors=1, metric="cosine").fit(case.train).kneighbors(case.test)[0][:, 0]
    flags = {"cleanlab's rule": distance < 0.13 * np.median(distance)}
    flags["protosemi, from embeddings"] = leak_check.find(test, training, points).is_flagged.numpy()
    if args.cifar:
        source = Cifar("clean", args.cifar)
        test, training = (
            replace(part, images=Images(measures=measures.measure(data.inputs), short_sides=np.full(len(data), 32)))
            for part, data in ((test, source.test_set()), (training, source.training_set()))
        )
        flags["protosemi, with the pixels"] = leak_check.find(test, training, points).is_flagged.numpy()
    is_leak = np.isin(np.arange(len(case.test)), known)
    return pd.DataFrame(
        [{"Leaks": name, "Flags": found.sum(), "F1": 100 * f1_score(is_leak, found)} for name, found in flags.items()]
    )


def with_junk(folder: Path, kinds: list[str] | None, rows: int, count: int, seed: int) -> Case:
    """CIFAR-10N's aggre, and CIFAR-100 rows under random labels. The junk has no true label."""
    random, case, other = np.random.default_rng(seed), full(folder, "aggre"), full(folder, "truth", "cifar100")
    is_junk = np.isin(other.truth, kinds) if kinds else ~np.isin(other.truth, list(LIKE_CIFAR_10))
    case, junk = case.sample(rows, random), other.train[random.choice(np.flatnonzero(is_junk), count, replace=False)]
    given, truth = np.append(case.given, random.choice(case.given, count)), np.append(case.truth, [""] * count)
    return replace(case, train=np.vstack([case.train, junk]), given=given, truth=truth)


def off_topic(args: argparse.Namespace) -> pd.DataFrame:
    from cleanlab.outlier import OutOfDistribution

    rows = []
    for title, shape in {
        "250 scattered among 5,000": (None, 5000, 250),
        "250 in three clusters among 5,000": (["keyboard", "sunflower", "chair"], 5000, 250),
        "10 scattered among 1,000": (None, 1000, 10),
    }.items():
        for seed in range(3):
            case = with_junk(args.data, *shape, seed)
            ours, is_junk = api.find_label_issues(case.train, case.given).sort_index(), case.truth == ""
            scores = {
                "cleanlab": OutOfDistribution().fit_score(features=case.train, verbose=False),
                "protosemi": ours["off_topic_score"],
            }
            row = {f"AP, {name}": 100 * average_precision_score(is_junk, -score) for name, score in scores.items()}
            flagged = {
                "Junk flagged, %": 100 * ours["is_off_topic"][is_junk].mean(),
                "Others flagged, %": 100 * ours["is_off_topic"][~is_junk].mean(),
            }
            rows.append({"Junk": title} | row | flagged)
    return pd.DataFrame(rows).groupby("Junk", sort=False).mean().reset_index()


def false_alarms(args: argparse.Namespace) -> pd.DataFrame:
    """On sets without junk, where the commonest class was split in two at random."""
    cuts = {name: GROUPS["cut"][name] for name in ("1,000 rows, worst", "long tail, rand1", "100 classes, 3,000 rows")}
    rows = []
    for name, make in (GROUPS["real"] | cuts).items():
        case = make(args.data, random := np.random.default_rng(0))
        largest, run = pd.Series(case.given).mode()[0], args.out / "alarms" / name
        given = np.where((case.given == largest) & (random.random(len(case.given)) < 0.4), "its twin", case.given)
        table = api.find_label_issues(case.train, given, run, force=True)
        twins = pd.read_csv(run / "report" / "classes.csv", index_col="class", dtype=str)["overlaps_with"].dropna()
        rows.append({
            "Data": name, "Off-topic, %": 100 * table["is_off_topic"].mean(), "Twin found": "its twin" in twins,
            "Other twins": len(twins.drop(["its twin", largest], errors="ignore")),
        })  # fmt: skip
    return pd.DataFrame(rows)


def main() -> None:
    parts = {part.__name__: part for part in (photos, leaks, off_topic, false_alarms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cifar", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = parser.parse_args()
    for name in args.parts:
        print(markdown(parts[name](args)), end="\n\n")


if __name__ == "__main__":
    main()
