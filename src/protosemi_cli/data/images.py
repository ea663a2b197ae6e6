"""Decoding image files into upright RGB squares, at no more resolution than is needed."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".avif")
# Naming the formats keeps a file from reaching Pillow's EPS plugin, which starts Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
END_OF_JPEG = b"\xff\xd9"

# Pillow warns above its limit and refuses above twice that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Framing:
    """How an image becomes a square. The fields mean what they do in timm's evaluation transform."""

    size: int
    crop_pct: float = 1.0
    crop_mode: str = "center"
    interpolation: str = "bicubic"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def describe(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, UnidentifiedImageError):
        return "not an image"
    return "missing" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or str(error)


def short_side(content: bytes) -> int:
    """Raises if the image is cut off, without decoding it where the format shows that sooner."""
    with Image.open(io.BytesIO(content), formats=FORMATS) as image:
        if image.format == "PNG":
            image.verify()
        elif not (image.format in ("JPEG", "MPO") and content.endswith(END_OF_JPEG)):
            image.load()
        return min(image.size)


def upright(source: str | np.ndarray, least_side: int) -> Image.Image:
    if isinstance(source, np.ndarray):
        return Image.fromarray(source)
    with Image.open(source, formats=FORMATS) as image:
        image.draft(None, (least_side, least_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


def square(source: str | np.ndarray, framing: Framing) -> np.ndarray:
    """[size, size, 3] bytes."""
    size, scaled = framing.size, int(framing.size / framing.crop_pct)
    image = upright(source, scaled)
    if framing.crop_mode == "border":
        image = ImageOps.pad(image, (max(image.size),) * 2, color="gray")
    width, height = image.size
    kept = (width, height) if framing.crop_mode == "squash" else (min(width, height),) * 2
    margins = [(whole - part * min(1, size / scaled)) / 2 for whole, part in zip(image.size, kept, strict=True)]
    box = (margins[0], margins[1], width - margins[0], height - margins[1])
    return np.asarray(image.resize((size, size), Image.Resampling[framing.interpolation.upper()], box, 3.0))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = max(1.0 if image.mode == "F" else 65535.0, float(values.max()))
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
