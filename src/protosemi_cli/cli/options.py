"""Every option, declared once, and the groups in which commands take them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def option(kind: Any, metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
    return Annotated[kind, Option(*flags, metavar=metavar, help=text, show_default=False, **more)]


def path(metavar: str, text: str, *flags: str, **more: Any) -> Any:
    return option(Path | None, metavar, text, *flags, **more)


def switch(flag: str, text: str) -> Any:
    return option(bool, None, text, flag)


JSON = {"as_json": switch("--json", "Print the result as one JSON object.")}
RUN = {"run": path("DIR", "The run folder. Default runs/default.", envvar="PROTOSEMI_RUN")} | JSON
DEVICE = {"device": option(str | None, "NAME", "auto (CUDA if there is one), cpu, cuda or mps.")}
FORCE = {"force": switch("--force", "Replace finished work.")}
ORIGIN = {"origin": path("DIR", "Start from this run's earlier stages, which stay untouched.", "--from")}
DECISIONS = {
    "decisions": option(
        list[Path] | None, "FILE", "The page's CSV, an edited labels table or Label Studio's JSON. Repeatable."
    )
}
CONFIG = {
    "config": path("FILE", "Settings in YAML, over the recipe."),
    "assignments": option(
        list[str] | None, "KEY=VALUE", "Any setting, over the recipe and --config. Repeatable.", "--set"
    ),
}

# The options below are settings of the same name.
DATA_DIR = {"data_dir": path("DIR", "Where CIFAR lies or goes. Default the user's cache.", envvar="PROTOSEMI_DATA_DIR")}
LOCATION = DATA_DIR | {
    "data": path("PATH", "Class folders, a CSV manifest, or .npy embeddings."),
    "labels": path("FILE", "The labels for --data: CSV, Excel, Parquet, JSON lines or .npy."),
    "pred_probs": path("FILE", "Your own out-of-sample probabilities, beside --data or in its place."),
}
TEST = {
    "test_data": path("PATH", "A test set, in the same forms as --data."),
    "test_labels": path("CSV", "The labels for --test-data."),
}
TRUTH = {"truth": path("CSV", "True labels, for all rows or some. They only score the results.")}
READING = {
    "id_column": option(str | None, "NAME", "The CSV column of paths or row numbers."),
    "label_columns": option(
        list[str] | None, "NAME", "The CSV column of labels. Repeat it for votes.", "--label-column"
    ),
    "label_case": option(str | None, "RULE", "For labels such as Cat and cat: refuse (default), merge or keep."),
    "blank_labels": option(list[str] | None, "TEXT", "A label that means unlabelled. Repeatable.", "--blank-label"),
    "skip_unreadable": switch("--skip-unreadable", "List and leave out missing or broken images."),
}
MERGE = {"merge": option(list[str] | None, "OLD=NEW", "Treat one class as another. Repeatable.")}
CORRECTIONS = {
    "corrections": option(
        str | None,
        "RULE",
        "safe (default): only where the evidence shows a gain; likely: every likeliest class; none: only decisions.",
    )
}
EPOCHS = {
    "epochs": option(int | None, "N", "All epochs, warm-up included."),
    "tensorboard": switch("--tensorboard", "Write curves for TensorBoard into the run's folder."),
}
WARMUP = EPOCHS | {
    "subset": option(str | None, "NAME", "CIFAR-N: aggre, rand1, rand2, rand3, worst, noisy100, clean or clean100."),
    "recipe": option(
        str | None,
        "NAME",
        "paper (default for --subset), quick, fast, pretrained (default for --data), thorough or finetune.",
    ),
    "backbone": option(str | None, "NAME", "A timm model, or a weights file."),
    "architecture": option(str | None, "NAME", "The timm model that a weights file belongs to."),
    "image_size": option(int | None, "PX", "The side of the network's input."),
    "warmup_epochs": option(int | None, "N", "Epochs of warm-up, T_w."),
    "noise": option(str | None, "KIND:RATE", "Inject symmetric, asymmetric or instance noise."),
    "noise_seed": option(int | None, "N", "The seed of --noise."),
    "val_fraction": option(float | None, "F", "Hold out this share of the noisy labels, to compare settings on."),
    "limit": option(int | None, "N", "Use the first N training samples."),
}
SEED = {"seed": option(int | None, "N", "The seed. Default 0.")}
CIRCLES = {
    "alpha": option(str | None, "S", "The small circle's similarity, or auto."),
    "beta": option(str | None, "S", "The similarity at the ring's outer edge, or auto."),
}
ABLATION = {"ablation": option(str | None, "NAME", "no-repartition, no-small, no-ring, no-semi or cross-entropy.")}

STAGE = CONFIG | ORIGIN | DEVICE | FORCE | RUN
START = LOCATION | TEST | TRUTH | DECISIONS | READING | MERGE | WARMUP | SEED | ABLATION
