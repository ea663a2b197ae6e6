"""Augmentation of whole batches [n, size, size, 3] on their device. Embeddings pass through."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, pad

LARGEST_BLEND, LARGEST_TURN, LARGEST_WARP = 0.9, 0.52, 0.3  # RandAugment's ranges; the turn is 30°.
GREY = 127


def weak_view(images: Tensor, shift: float, flip: bool) -> Tensor:
    """Pads with black, crops at random and mirrors half, all in one gather."""
    if images.ndim != 4 or not (shift or flip):
        return images
    count, size, device = len(images), images.shape[1], images.device
    margin = round(shift * size)
    side = size + 2 * margin
    top, left = torch.randint(2 * margin + 1, (2, count, 1), device=device)
    steps = torch.arange(size, device=device)
    across = torch.where(torch.rand(count, 1, device=device) < 0.5, size - 1 - steps, steps) if flip else steps
    lines = (torch.arange(count, device=device)[:, None] * side + top + steps) * side
    positions = lines[:, :, None] + (left + across)[:, None, :]
    padded = pad(images, (0, 0, margin, margin, margin, margin))
    return padded.reshape(-1, 3).index_select(0, positions.flatten()).view_as(images)


def strong_view(images: Tensor, distortion: float, cutout: float) -> Tensor:
    """In the manner of RandAugment. Each of ten changes befalls an image by the chance `distortion`."""
    if images.ndim != 4:
        return images
    images = images.float()
    if distortion:
        chances, strengths = torch.rand(2, 10, len(images), 1, 1, 1, device=images.device)
        amounts = (2 * strengths - 1) * (chances < distortion)
        images = _warp(_recolour(images, *amounts[:5]), *amounts[5:].flatten(1))
    return _cut_out(images, cutout) if cutout else images


def _recolour(
    images: Tensor, saturation: Tensor, contrast: Tensor, brightness: Tensor, sharpness: Tensor, solarising: Tensor
) -> Tensor:
    """Each amount is [n, 1, 1, 1], from -1 to 1, and changes nothing at 0."""
    grey = images.mean(3, keepdim=True)
    images = images.lerp(grey, LARGEST_BLEND * saturation)
    images = images.lerp(grey.mean((1, 2), keepdim=True), LARGEST_BLEND * contrast) * (1 + LARGEST_BLEND * brightness)
    blurred = avg_pool2d(images.permute(0, 3, 1, 2), 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)
    images = images.lerp(blurred, LARGEST_BLEND * sharpness).clamp(0, 255)
    return torch.where(images > 255 * (1 - solarising.abs()), 255 - images, images)


def _warp(images: Tensor, turn: Tensor, shear_x: Tensor, shear_y: Tensor, zoom: Tensor, stretch: Tensor) -> Tensor:
    """Each amount is [n], from -1 to 1, and changes nothing at 0."""
    cos, sin = (LARGEST_TURN * turn).cos(), (LARGEST_TURN * turn).sin()
    wide, high = (LARGEST_WARP * (zoom + stretch)).exp(), (LARGEST_WARP * (zoom - stretch)).exp()
    of_x = torch.stack([wide * cos, sin + LARGEST_WARP * shear_y], dim=1)[:, None, None]
    of_y = torch.stack([LARGEST_WARP * shear_x - sin, high * cos], dim=1)[:, None, None]
    steps = _pixel_centres(images)
    grid = steps[:, None] * of_x + steps[:, None, None] * of_y
    warped = grid_sample(images.permute(0, 3, 1, 2), grid, "nearest", "reflection", align_corners=False)
    return warped.permute(0, 2, 3, 1).contiguous()


def _cut_out(images: Tensor, largest: float) -> Tensor:
    """Greys a square whose side is up to the share `largest` of the image's."""
    top, left, side = torch.rand(3, len(images), 1, device=images.device)
    down, across = ((_pixel_centres(images) - (2 * middle - 1)).abs() < largest * side for middle in (top, left))
    return images.masked_fill((down[:, :, None] & across[:, None, :])[..., None], GREY)


def _pixel_centres(images: Tensor) -> Tensor:
    """Along a side that runs from -1 to 1."""
    size = images.shape[1]
    return (2 * torch.arange(size, device=images.device) + 1) / size - 1
