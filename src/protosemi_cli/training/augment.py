"""Augmentation of whole batches [n, size, size, 3] on their device. Embeddings pass through."""

import torch
from torch import Tensor
from torch.nn.functional import pad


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
