"""The figures that the Proto-semi paper prints, to show beside measured ones."""

from typing import Any

from protosemi_cli.config import Config

SUBSETS = ("aggre", "rand1", "rand2", "rand3", "worst", "noisy100")
BEST = dict(zip(SUBSETS, (0.9503, 0.9548, 0.9548, 0.9567, 0.9297, 0.6773), strict=True))
LAST = dict(zip(SUBSETS, (0.9482, 0.9540, 0.9537, 0.9553, 0.9248, 0.6744), strict=True))
NOISE_RATE = dict(zip(SUBSETS, ("9.03", "about 18", "about 18", "about 18", "40.21", "40.20"), strict=True))
TABLE_3 = {  # Unconfident, in the small circle, corrections, right corrections.
    "aggre": (10534, 4015, 3992, 3846),
    "rand1": (10995, 5766, 5703, 5416),
    "rand2": (10611, 4258, 4235, 4097),
    "rand3": (5836, 1729, 1713, 1666),
    "worst": (21946, 9472, 9381, 8723),
    "noisy100": (25096, 1823, 1708, 1325),
}


def covers(config: Config) -> bool:
    """Whether the paper has figures for this run's data."""
    return config.subset in SUBSETS and not (config.limit or config.noise)


def corrections(subset: str) -> dict[str, Any]:
    unconfident, samples, corrected, right = TABLE_3[subset]
    small_circle = {"samples": samples, "corrections": corrected, "right": right, "accuracy": right / corrected}
    return {"unconfident": unconfident, "small_circle": small_circle}
