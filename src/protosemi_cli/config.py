"""A run's settings: a packaged recipe, the user's YAML over it, and flags over both."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from protosemi_cli.errors import ProtosemiError, listing, require
from protosemi_cli.parsing import read_yaml, typed

RECIPE_FOLDER = Path(__file__).parent / "recipes"
SUBSET_ALIASES = {"noisy": "noisy100"}
# Settings that a stored run may lack, with the value under which it then behaved.
ADDED_SETTINGS = {"distortion": 0, "cutout": 0}

Subset = Literal["aggre", "rand1", "rand2", "rand3", "worst", "noisy100", "noisy", "clean", "clean100", "digits"]
Ablation = Literal["no-repartition", "no-small", "no-ring", "no-semi", "cross-entropy"]
Judge = Literal["network", "ridge", "neighbours", "prototypes"]
Threshold = float | Literal["auto"]


def setting(stage: str | None, about: str, default: Any = MISSING, within: tuple = ()) -> Any:
    """`stage` is the first stage whose result depends on the setting; `within` are inclusive bounds."""
    return field(default=default, metadata={"stage": stage, "about": about, "within": within})


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings without a default take theirs from `recipes/paper.yaml`."""

    recipe: str = setting(None, "The packaged recipe under the other settings")

    # The data. Stages depend on its content, through a fingerprint, and not on where it lies.
    subset: Subset | None = setting("warmup", "A built-in data set", None)
    data: str | None = setting(None, "Class folders, a CSV manifest or `.npy` embeddings", None)
    labels: str | None = setting(None, "The labels CSV for `data`", None)
    test_data: str | None = setting(None, "A test set, in the same forms", None)
    test_labels: str | None = setting(None, "The labels CSV for `test_data`", None)
    truth: str | None = setting(None, "True labels, for scoring only", None)
    data_dir: str | None = setting(None, "Where CIFAR lies", None)
    id_column: str | None = setting(None, "The CSV column of paths or row numbers", None)
    label_columns: tuple[str, ...] = setting(None, "The CSV columns of labels or votes", ())
    label_case: Literal["refuse", "merge", "keep"] = setting(None, "For `Cat` beside `cat`", "refuse")
    skip_unreadable: bool = setting(None, "List and skip missing or broken images", False)
    limit: int | None = setting("warmup", "Use the first N training samples", None, (1, 10**9))
    noise: str | None = setting("warmup", "Injected noise, as KIND:RATE", None)
    noise_seed: int = setting("warmup", "Seed of the injected noise", 0, (0, 2**63))
    val_fraction: float = setting("warmup", "Share of noisy rows held out", 0.0, (0, 0.9))
    seed: int = setting("warmup", "Seed of everything else", 0, (0, 2**63))

    network: Literal["resnet34", "convnet", "residual", "head", "finetune"] = setting("warmup", "What is trained")
    width: int = setting("warmup", "Channels of the first block, or the head's hidden units", within=(1, 8192))
    dropout: float = setting("warmup", "Dropout on the head's input", within=(0, 0.95))
    backbone: str = setting("warmup", "A timm name or a weights file, for `head` and `finetune`")
    architecture: str = setting("warmup", "The timm name that a weights file belongs to")
    image_size: int | Literal["auto"] = setting("warmup", "Side of the square input", within=(8, 1024))
    precision: Literal["auto", "float32"] = setting("warmup", "`auto` is bf16 where the device has it")

    optimiser: Literal["sgd", "adamw", "muon"] = setting("warmup", "`muon` leaves vectors to SGD")
    rate: float = setting("warmup", "Peak learning rate", within=(0, 1e30))
    backbone_rate: float = setting("warmup", "Rate of pretrained weights, relative to `rate`", within=(0, 1))
    momentum: float = setting("warmup", "Momentum, or AdamW's β1", within=(0.01, 0.999))
    weight_decay: float = setting("warmup", "Weight decay", within=(0, 10))
    schedule: Literal["cosine", "linear"] = setting("warmup", "Cosine by epoch, or linear by step")
    batch_size: int = setting("warmup", "Samples a step, over all ranks", within=(2, 65536))
    min_epoch_steps: int = setting("warmup", "Fewest steps an epoch, for small data", within=(1, 10**6))
    warmup_epochs: int = setting("warmup", "T_w", within=(1, 10**5))
    epochs: int = setting("train", "All epochs, warm-up included", within=(1, 10**5))
    planned_epochs: int | None = setting("warmup", "`epochs` as warm-up knew it; set for you", None, (1, 10**5))
    averaging: float = setting("warmup", "Span of the weight average in epochs; 0 is off", within=(0, 100))
    shift: float = setting("warmup", "Largest random shift, as a share of the side", within=(0, 0.5))
    flip: bool = setting("warmup", "Mirror images at random")

    split_views: int = setting("split", "Augmented views a split; 0 is the plain image", within=(0, 8))
    judges: tuple[Judge, ...] = setting("split", "Whose scores decide the split")
    small_data_judges: tuple[Judge, ...] = setting("split", "The same with `noise_model` and under 30,000 rows")
    noise_model: bool = setting("split", "Weigh the labels through a transition matrix")
    balance: bool = setting("split", "Keep classes from swallowing each other")
    boldness: float = setting("split", "Largest factor on the judges' scores", within=(1, 10))
    split_rounds: int = setting("split", "Rounds of judging in the first split", within=(1, 100))

    alpha: Threshold = setting("repartition", "Similarity of the small circle", within=(-1, 1))
    beta: Threshold = setting("repartition", "Similarity of the ring's outer edge", within=(-1, 1))
    ablation: Ablation | None = setting("repartition", "A part of the method to leave out", None)

    repartition_epochs: int = setting("train", "T_p", within=(1, 10**5))
    split_every: int = setting("train", "Epochs between splits", within=(1, 10**5))
    targets: Literal["mixmatch", "posterior"] = setting("train", "Labels and guesses, or the split's beliefs")
    views: int = setting("train", "Augmented views of each sample a step", within=(1, 8))
    mixup: float = setting("train", "Beta parameter of mixup; 0 is off", within=(0, 100))
    late_mixup: float = setting("train", "The same from half-time", within=(0, 100))
    distortion: float = setting("train", "Chance of each change of colour or shape in a strong view", within=(0, 1))
    cutout: float = setting("train", "Largest greyed square, as a share of the side", within=(0, 1))
    temperature: float = setting("train", "Sharpening of guesses", within=(0.05, 10))
    unlabelled_weight: float | Literal["auto"] = setting("train", "λ; `auto` goes by K", within=(0, 1e4))
    ramp_epochs: int = setting("train", "Epochs over which λ rises", within=(1, 10**5))
    class_weight_cap: float = setting("train", "Largest weight of a small class", within=(1, 1e4))
    test_flip: bool = setting("train", "Average predictions over the image and its mirror")

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = typed(spec.name, getattr(self, spec.name), spec.type)
            if (bounds := spec.metadata["within"]) and isinstance(value, int | float):
                require(bounds[0] <= value <= bounds[1], f"{spec.name} must be from {bounds[0]} to {bounds[1]}.")
            object.__setattr__(self, spec.name, SUBSET_ALIASES.get(value, value) if spec.name == "subset" else value)
        require(bool(self.subset) != bool(self.data), "Give either --subset NAME or --data PATH.")
        for name in ("labels", "test_data"):
            require(not (self.subset and getattr(self, name)), f"{flag(name)} goes with --data, not --subset.")
        require(bool(self.test_data or not self.test_labels), "--test-labels needs --test-data.")
        require(
            self.epochs >= self.warmup_epochs,
            f"--epochs ({self.epochs}) includes warm-up, so it must be at least "
            f"--warmup-epochs ({self.warmup_epochs}).",
        )
        if self.alpha != "auto" and self.beta != "auto":
            require(
                self.alpha >= self.beta,
                f"alpha ({self.alpha}) is below beta ({self.beta}). Both are cosine similarities: "
                "valid values are -1 <= beta <= alpha <= 1, or auto.",
            )
        require(
            bool(self.judges and self.small_data_judges), f"judges needs at least one of {listing(get_args(Judge))}."
        )
        require(self.noise_model or self.judges == ("network",), "Judges other than `network` need noise_model.")

    def as_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    def of_stage(self, stage: str) -> dict[str, Any]:
        values = self.as_dict() | {"backbone": Path(self.backbone).name}  # A weights file may move.
        return {spec.name: values[spec.name] for spec in fields(self) if spec.metadata["stage"] == stage}


def in_effect(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the added settings that are off, so that a stored run's digests still match."""
    return {key: value for key, value in settings.items() if (key, value) not in ADDED_SETTINGS.items()}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_FOLDER.glob("*.yaml"))


def recipe_settings(name: object) -> dict[str, Any]:
    require(name in recipe_names(), f"Unknown recipe {name!r}. Valid: {listing(recipe_names())}.")
    values = read_yaml(RECIPE_FOLDER / f"{name}.yaml")
    parent = recipe_settings(values.pop("extends")) if "extends" in values else {}
    return parent | values | {"recipe": name}


def resolve(stored: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """`overrides` on top of a run's stored settings. A run without any starts from its recipe."""
    known = [spec.name for spec in fields(Config)]
    if unknown := [key for key in (*stored, *overrides) if key not in known]:
        raise ProtosemiError(f"Unknown setting {listing(unknown)}. Valid: {', '.join(sorted(known))}.")
    default = stored.get("recipe", "paper" if overrides.get("subset") else "pretrained")
    name = overrides.get("recipe", default)
    recipe = recipe_settings(name)
    base = {**recipe, **ADDED_SETTINGS, **stored} if name == stored.get("recipe") else {**stored, **recipe}
    return Config(**{**base, **overrides})
