"""From embeddings of any scale to the unit vectors on which neighbours and judges work."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from protosemi_cli.tensors.chunks import by_chunks, spread
from protosemi_cli.tensors.scaling import column_scales

FITTING_ROWS = 20_000
MOST_COMPONENTS = 1280


@dataclass(frozen=True, kw_only=True)
class Projection:
    """Standardises each column, and partly whitens the principal components."""

    mean: Tensor  # [D]
    axes: Tensor  # [D, components]
    rest_of_whitening: Tensor  # [components + 1]: the factors that would whiten the points fully.
    variance_shares: Tensor  # [components], largest first.

    @staticmethod
    def fit(embeddings: Tensor, whitening: float) -> "Projection":
        sample = spread(embeddings, FITTING_ROWS).float()
        mean, scales = sample.mean(0), column_scales(sample)
        sample = (sample - mean).mul_(scales)
        count, width = sample.shape
        if width <= 2 * MOST_COMPONENTS:
            directions = normalize(sample)
            variances, axes = (part.flip(-1) for part in torch.linalg.eigh(directions.T @ directions / count))
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                _, singular_values, axes = torch.svd_lowrank(normalize(sample), min(count, MOST_COMPONENTS))
            variances = singular_values.square() / count
        variances, axes = variances[:MOST_COMPONENTS].clamp(min=1e-12), axes[:, :MOST_COMPONENTS]
        # Small variances are mostly sampling noise, the more so with few rows for each dimension.
        shrunk = variances * width + 0.3 + 2 * width / len(embeddings)
        axes = axes * shrunk**-whitening
        typical_length = (spread(sample, 2000) @ axes).square().sum(1).mean().sqrt().clamp(min=1e-12)
        return Projection(
            mean=mean,
            axes=scales[:, None] * axes * (width / 2) ** 0.5 / typical_length,
            rest_of_whitening=pad(shrunk ** (whitening - 0.5), (0, 1)),
            variance_shares=variances / variances.sum(),
        )

    @property
    def dimensions(self) -> int:
        """How many components hold 99% of the variance."""
        return int((self.variance_shares.cumsum(0) < 0.99).sum()) + 1

    def __call__(self, embeddings: Tensor) -> Tensor:
        """[N, components + 1] in float16. In few dimensions, the constant last one keeps a row's length visible."""

        def work(rows: slice) -> list[Tensor]:
            return [normalize(pad((embeddings[rows].float() - self.mean) @ self.axes, (0, 1), value=1)).half()]

        return by_chunks(work, *embeddings.shape)[0]
