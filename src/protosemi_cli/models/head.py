"""A small classifier on embeddings that stay as they are."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from protosemi_cli.models.base import Network
from protosemi_cli.tensors.scaling import column_scales


class Head(Network):
    has_fixed_embedding = True
    centre: Tensor
    scales: Tensor

    def __init__(self, class_count: int, width: int, dimensions: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.register_buffer("centre", torch.zeros(dimensions))
        self.register_buffer("scales", torch.ones(dimensions))
        self.classifier = nn.Sequential(
            nn.Linear(dimensions, width), nn.ReLU(inplace=True), nn.Linear(width, class_count)
        )

    def adapt(self, sample: Tensor) -> None:
        self.centre.copy_(sample.mean(0))
        self.scales.copy_(column_scales(sample))

    def embed(self, vectors: Tensor) -> Tensor:
        return normalize((vectors - self.centre) * self.scales, eps=1e-20)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(vectors)
        features = embedding * len(self.centre) ** 0.5
        if self.training and self.dropout:  # Twice as fast on a CPU as nn.Dropout, which cost more than the layers.
            features = features * torch.rand_like(features).gt_(self.dropout).div_(1 - self.dropout)
        return self.classifier(features), embedding
