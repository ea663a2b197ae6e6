"""Decoding image files into upright RGB squares, at no more resolution than is needed."""

import io
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000
HEIC_SUFFIXES = (".heic", ".heif")
SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif")
SUFFIXES += (".ppm", ".pgm", ".avif", *HEIC_SUFFIXES)
# Naming the formats keeps a file from reaching Pillow's EPS plugin, which starts Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
END_OF_JPEG = b"\xff\xd9"

Levels = tuple[float, float]  # The values that become black and white, in images of more than 8 bits.


@dataclass(frozen=True)
class Framing:
    """How an image becomes a square. The first four fields mean what they do in timm's evaluation transform."""

    size: int
    crop_pct: float = 1.0
    crop_mode: str = "squash"
    interpolation: str = "bicubic"
    levels: Levels | None = None

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Framing":
        framing = Framing(**values)
        return replace(framing, levels=framing.levels and (framing.levels[0], framing.levels[1]))


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def describe(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, UnidentifiedImageError):
        return "not an image"
    return "missing" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or str(error)


def can_read_heic() -> bool:
    return find_spec("pillow_heif") is not None


def inspect(content: bytes, name: str) -> tuple[int, Levels | None]:
    """The short side and, beyond 8 bits, the range of values.

    Raises if the image is cut off, without decoding it where the format shows that sooner.
    """
    with _open(io.BytesIO(content), name) as image:
        if _is_deep(image):
            values = _deep_values(image)
            return min(image.size), (float(values.min()), float(values.max()))
        if image.format == "PNG":
            image.verify()
        elif not (image.format in ("JPEG", "MPO") and content.endswith(END_OF_JPEG)):
            image.load()
        return min(image.size), None


def shared_levels(ranges: list[Levels]) -> Levels | None:
    """One scale for a data set, so that a dim image stays dim. Ten bits in a 16-bit file become the full range."""
    if not ranges:
        return None
    low, high = np.array(ranges).T
    # A few saturated images must not darken all the others.
    black, peak = min(0.0, float(np.quantile(low, 0.02, method="lower"))), np.quantile(high, 0.98, method="higher")
    return black, 1.0 if peak <= 1 else float(2 ** np.ceil(np.log2(peak + 1)) - 1)


def upright(source: str | np.ndarray, least_side: int, levels: Levels | None = None) -> Image.Image:
    if isinstance(source, np.ndarray):
        return Image.fromarray(source)
    with _open(source, source) as image:
        is_deep = _is_deep(image)
        image.draft(None, (least_side, least_side))
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(_to_bytes(image, levels) if is_deep else image)


def square(source: str | np.ndarray, framing: Framing) -> np.ndarray:
    """[size, size, 3] bytes."""
    size, scaled = framing.size, int(framing.size / framing.crop_pct)
    image = upright(source, scaled, framing.levels)
    if framing.crop_mode == "border":
        image = ImageOps.pad(image, (max(image.size),) * 2, color="gray")
    width, height = image.size
    kept = (width, height) if framing.crop_mode == "squash" else (min(width, height),) * 2
    margins = [(whole - part * min(1, size / scaled)) / 2 for whole, part in zip(image.size, kept, strict=True)]
    box = (margins[0], margins[1], width - margins[0], height - margins[1])
    return np.asarray(image.resize((size, size), Image.Resampling[framing.interpolation.upper()], box, 3.0))


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_bytes(image, None)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _open(source: str | io.BytesIO, name: str) -> Image.Image:
    if name.lower().endswith(HEIC_SUFFIXES):
        import pillow_heif

        if pillow_heif.is_supported(source):  # Phones also save JPEG under this name.
            return _within_limit(pillow_heif.HeifImageFile(source))
    return _within_limit(Image.open(source, formats=FORMATS))


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) or (image.mode == "RGB" and ";16" in str(getattr(image, "tile", "")))


def _deep_values(image: Image.Image) -> np.ndarray:
    """Of 16-bit colour, Pillow keeps only the upper byte."""
    return np.nan_to_num(np.asarray(image, dtype=np.float32)) * (256 if image.mode == "RGB" else 1)


def _to_bytes(image: Image.Image, levels: Levels | None) -> Image.Image:
    """Pillow's own conversion would clip the values at 255."""
    values = _deep_values(image)
    black, white = levels or (0, max(1.0 if image.mode == "F" else 65535.0, float(values.max())))
    return Image.fromarray(((values - black) * (255 / (white - black))).clip(0, 255).round().astype(np.uint8))
