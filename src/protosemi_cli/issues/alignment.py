"""How alike two images are in their pixels, once one is laid over the other's best crop."""

from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, normalize

from protosemi_cli.tensors.chunks import by_chunks

SIDE = 20
SMALLEST_CROP = 0.75
FIRST_STEP = 0.05  # Of the side. The search starts on a grid of crops this far apart, and then halves its step.
REFINEMENTS = 3
WORTH_REFINING = 0.6


def outlines(thumbnails: Tensor) -> Tensor:
    """[N, 32, 32] bytes -> [N, 256] unit vectors, which a resized or recompressed copy shares."""

    def work(rows: slice) -> list[Tensor]:
        return [_detail(avg_pool2d(thumbnails[rows, None].float(), 2), 9)[:, 0].half()]

    return by_chunks(work, len(thumbnails), 1024)[0]


def likeness(first: Tensor, second: Tensor) -> Tensor:
    """Thumbnails [n, 32, 32] twice -> [n]: the correlation of their detail, which is near 1 for a copy."""

    def work(rows: slice) -> list[Tensor]:
        one, other = (avg_pool2d(images[rows, None].float(), 2, 1) for images in (first, second))
        return [torch.maximum(_best_crop(one, other), _best_crop(other, one))]

    return by_chunks(work, len(first), 32 * SIDE**2)[0] if len(first) else torch.zeros(0)


def _best_crop(whole: Tensor, part: Tensor) -> Tensor:
    """A crop is (width, height, x, y), where the image runs from -1 to 1."""
    wanted = _detail(_cropped(part, torch.tensor([[[1.0, 1, 0, 0]]])), 5)
    grid = [
        (1 - FIRST_STEP * steps,) * 2 + (FIRST_STEP * (2 * x - steps), FIRST_STEP * (2 * y - steps))
        for steps in range(round((1 - SMALLEST_CROP) / FIRST_STEP))
        for x, y in product(range(steps + 1), repeat=2)
    ]
    crops = torch.tensor([grid])
    best, place = (_detail(_cropped(whole, crops), 5) * wanted).sum(2).max(1)
    rows = ((best > WORTH_REFINING) & (best < 0.999)).nonzero()[:, 0]
    crop, moves = crops[0, place[rows]], torch.cat([torch.zeros(1, 4), torch.eye(4), -torch.eye(4)])
    for step in range(2 * REFINEMENTS if len(rows) else 0):
        crops = crop[:, None] + moves * FIRST_STEP / 2 ** (step // 2 + 0.5)
        best[rows], place = (_detail(_cropped(whole[rows], crops), 5) * wanted[rows]).sum(2).max(1)
        crop = crops[torch.arange(len(rows)), place]
    return best


def _cropped(images: Tensor, crops: Tensor) -> Tensor:
    """images [n, 1, h, w] and crops [n or 1, m, 4] -> [n, m, SIDE, SIDE]."""
    matrices = torch.cat([crops[..., :2].diag_embed(), crops[..., 2:, None]], dim=-1).flatten(0, 1)
    grid = affine_grid(matrices, [len(matrices), 1, SIDE, SIDE], align_corners=False).view(len(crops), -1, SIDE, 2)
    sampled = grid_sample(images, grid.expand(len(images), -1, -1, -1), padding_mode="border", align_corners=False)
    return sampled.view(len(images), -1, SIDE, SIDE)


def _detail(images: Tensor, reach: int) -> Tensor:
    """Without the background's light, which like things share."""
    side = images.shape[-1]
    smoothing = normalize(((torch.arange(side) - torch.arange(side)[:, None]).abs() <= reach // 2).float(), p=1)
    return normalize((images - smoothing @ images @ smoothing.T).flatten(2), dim=2, eps=1.0)
