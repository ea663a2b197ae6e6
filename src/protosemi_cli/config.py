"""A run's settings: a packaged recipe, the user's YAML over it, and flags over both."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from protosemi_cli.errors import ProtosemiError, listing, require
from protosemi_cli.parsing import read_yaml

RECIPE_FOLDER = Path(__file__).parent / "recipes"
SUBSET_ALIASES = {"noisy": "noisy100"}

Subset = Literal["aggre", "rand1", "rand2", "rand3", "worst", "noisy100", "noisy", "clean", "clean100", "digits"]
Ablation = Literal["no-repartition", "no-small", "no-ring", "no-semi", "cross-entropy"]
Judge = Literal["network", "ridge", "neighbours", "prototypes"]
Share = Annotated[float, Field(ge=0, le=1)]
Similarity = Annotated[float, Field(ge=-1, le=1)] | Literal["auto"]


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
JudgeList = Annotated[tuple[Judge, ...], BeforeValidator(_listed), Field(min_length=1)]


def setting(stage: str | None, about: str, default: Any = ..., within: tuple = (None, None)) -> Any:
    """`stage` is the first stage whose result depends on the setting; `within` are inclusive bounds."""
    return Field(default, description=about, ge=within[0], le=within[1], json_schema_extra={"stage": stage})


@dataclass(frozen=True, kw_only=True, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))
class Config:
    """Settings without a default take theirs from `recipes/paper.yaml`."""

    recipe: str = setting(None, "The packaged recipe under the other settings")

    # The data. Stages depend on its content, through a fingerprint, and not on where it lies.
    subset: Annotated[Subset, AfterValidator(lambda name: SUBSET_ALIASES.get(name, name))] | None = setting(
        "warmup", "A built-in data set", None
    )
    data: str | None = setting(None, "Class folders, a CSV manifest or `.npy` embeddings", None)
    labels: str | None = setting(None, "The labels CSV for `data`", None)
    test_data: str | None = setting(None, "A test set, in the same forms", None)
    test_labels: str | None = setting(None, "The labels CSV for `test_data`", None)
    truth: str | None = setting(None, "True labels, for scoring only", None)
    pred_probs: str | None = setting(None, "Your own out-of-sample probabilities, as one more judge", None)
    data_dir: str | None = setting(None, "Where CIFAR lies", None)
    id_column: str | None = setting(None, "The CSV column of paths or row numbers", None)
    label_columns: Names = setting(None, "The CSV columns of labels or votes", ())
    label_case: Literal["refuse", "merge", "keep"] = setting(None, "For `Cat` beside `cat`", "refuse")
    merge: Names = setting(None, "Classes to treat as others, as OLD=NEW", ())
    blank_labels: Names = setting(None, "Labels that mean unlabelled", ())
    doubtful_labels: Literal["check", "keep"] = setting(None, "`keep` takes labels such as `n/a` for classes", "check")
    split_column: str = setting(None, "The CSV column that marks test rows, or `auto` or `none`", "auto")
    layout: Literal["auto", "classes"] = setting(None, "`classes` takes every top folder for a class", "auto")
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
    image_size: Annotated[int, Field(ge=8, le=1024)] | Literal["auto"] = setting("warmup", "Side of the square input")
    precision: Literal["auto", "bf16", "float32"] = setting(
        "warmup", "`bf16` where the device has it; `auto` also embeds in int8 on a CPU"
    )

    optimiser: Literal["sgd", "adamw", "muon"] = setting("warmup", "`muon` leaves vectors to SGD")
    rate: float = setting("warmup", "Peak learning rate", within=(0, 1e30))
    backbone_rate: Share | Literal["auto"] = setting(
        "warmup", "Rate of pretrained weights, relative to `rate`; `auto` is 0.25 with BatchNorm, and else 0.005"
    )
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
    judges: JudgeList | Literal["auto"] = setting("split", "Whose scores the label model weighs")
    small_data_judges: JudgeList = setting("split", "What `auto` means under 30,000 rows")
    noise_model: bool = setting("split", "Split by the label model, and not by the network alone")
    balance: bool = setting("split", "Take classes of nearly equal size to be equal")
    boldness: float = setting(
        "split", "Divides the error rate that the likely reading allows the judges", within=(1, 10)
    )
    split_rounds: int = setting("split", "Rounds in which the judges learn from corrected labels", within=(1, 100))

    alpha: Similarity = setting("repartition", "Similarity of the small circle")
    beta: Similarity = setting("repartition", "Similarity of the ring's outer edge")
    ablation: Ablation | None = setting("repartition", "A part of the method to leave out", None)

    repartition_epochs: int = setting("train", "T_p", within=(1, 10**5))
    split_every: int = setting("train", "Epochs between splits", within=(1, 10**5))
    targets: Literal["mixmatch", "posterior", "sure"] = setting(
        "train", "Labels and guesses, the split's beliefs, or only the classes that it is sure of"
    )
    views: int = setting("train", "Augmented views of each sample a step", within=(1, 8))
    mixup: float = setting("train", "Beta parameter of mixup; 0 is off", within=(0, 100))
    late_mixup: float = setting("train", "The same from half-time", within=(0, 100))
    distortion: float = setting("train", "Chance of each change of colour or shape in a strong view", within=(0, 1))
    cutout: float = setting("train", "Largest greyed square, as a share of the side", within=(0, 1))
    temperature: float = setting("train", "Sharpening of guesses", within=(0.05, 10))
    unlabelled_weight: Annotated[float, Field(ge=0, le=1e4)] | Literal["auto"] = setting("train", "λ; `auto` goes by K")
    ramp_epochs: int = setting("train", "Epochs over which λ rises", within=(1, 10**5))
    class_weight_cap: float = setting("train", "Largest weight of a small class", within=(1, 1e4))
    test_flip: bool = setting("train", "Average predictions over the image and its mirror")

    corrections: Literal["safe", "likely", "none"] = setting(None, "Which labels are changed", "safe")
    tensorboard: bool = setting(None, "Write each epoch's figures for TensorBoard", False)

    def __post_init__(self) -> None:
        require(
            bool(self.subset) != bool(self.data or (self.pred_probs and not self.subset)),
            "Give either --subset NAME or --data PATH.",
        )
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
        is_plain = self.noise_model or self.judges in ("auto", ("network",))
        require(is_plain, "Judges other than `network` need noise_model.")
        for rule in self.merge:
            require(all(rule.partition("=")), f"--merge takes OLD=NEW, not {rule!r}.")

    def as_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    def of_stage(self, stage: str) -> dict[str, Any]:
        values = self.as_dict() | {"backbone": Path(self.backbone).name}  # A weights file may move.
        return {name: value for name, value in values.items() if stage_of(name) == stage}


def description_of(name: str) -> str:
    return Config.__pydantic_fields__[name].description  # type: ignore[attr-defined]


def stage_of(name: str) -> str | None:
    return Config.__pydantic_fields__[name].json_schema_extra["stage"]  # type: ignore[attr-defined]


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
    base = {**recipe, **stored} if name == stored.get("recipe") else {**stored, **recipe}
    try:
        return Config(**{**base, **overrides})
    except ValidationError as error:
        first = error.errors()[0]
        reasons = [found["msg"] for found in error.errors() if found["loc"][0] == first["loc"][0]]
        valid = "; or ".join(
            dict.fromkeys(reason.removeprefix("Input should be ").replace("'", "") for reason in reasons)
        )
        raise ProtosemiError(f"{first['loc'][0]} cannot be {str(first['input'])[:80]!r}. Valid: {valid}.") from None
