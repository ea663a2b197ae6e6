"""Augmentation of whole batches [n, size, size, 3] on their device. Embeddings pass through."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def weak_view(images: Tensor, shift: float, flip: bool) -> Tensor:
    """Pads with black, crops at random and mirrors half."""
    if images.ndim != 4 or not (shift or flip):
        return images
    margin = round(shift * images.shape[1])
    return _windows(pad(images, (0, 0, margin, margin, margin, margin)), images.shape[1], flip)


def strong_view(images: Tensor, crop: float) -> Tensor:
    """A smaller window: harder to memorise than the image, and cheaper by its area."""
    return images if images.ndim != 4 or crop == 1 else _windows(images, round(crop * images.shape[1]), flip=False)


def _windows(images: Tensor, size: int, flip: bool) -> Tensor:
    """A random square of each image, in one gather."""
    count, side, device = len(images), images.shape[1], images.device
    top, left = torch.randint(side - size + 1, (2, count, 1), device=device)
    steps = torch.arange(size, device=device)
    across = torch.where(torch.rand(count, 1, device=device) < 0.5, size - 1 - steps, steps) if flip else steps
    lines = (torch.arange(count, device=device)[:, None] * side + top + steps) * side
    positions = lines[:, :, None] + (left + across)[:, None, :]
    return images.reshape(-1, 3).index_select(0, positions.flatten()).view(count, size, size, 3)
