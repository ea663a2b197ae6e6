"""Proto-semi's steps as most people write them: torchvision transforms, a DataLoader, float32, eager."""

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, mse_loss, one_hot
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from protosemi_cli.models.resnet import ResNet34

BATCH = 128
AUGMENT = transforms.Compose([
    transforms.RandomCrop(32, padding=4),
    transforms.RandomHorizontalFlip(),
    transforms.ToTensor(),
    transforms.Normalize((0.4914, 0.4822, 0.4465), (0.247, 0.243, 0.261)),
])  # fmt: skip


class Views(Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray, count: int) -> None:
        self.images, self.labels, self.count = images, labels, count

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple:
        image = Image.fromarray(self.images[row])
        return *(AUGMENT(image) for _ in range(self.count)), int(self.labels[row])


class PlainLoop:
    def __init__(self, images: np.ndarray, labels: np.ndarray, device: torch.device, width: int) -> None:
        self.images, self.labels, self.device = images, labels, device
        layers = ResNet34(10, width, 32)
        self.model = torch.nn.Sequential(
            layers.body, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), layers.classifier
        ).to(device)
        self.optimiser = torch.optim.SGD(self.model.parameters(), 0.02, momentum=0.9, weight_decay=5e-4)

    def warmup(self) -> Iterator[float]:
        for images, labels in self._endless(BATCH, views=1):
            yield self._step(cross_entropy(self.model(images), labels))

    def mixmatch(self, unlabelled: int) -> Iterator[float]:
        labelled = BATCH - unlabelled
        for (x1, x2, labels), (u1, u2, _) in zip(self._endless(labelled, 2), self._endless(unlabelled, 2), strict=True):
            with torch.no_grad():
                guess = ((self.model(u1).softmax(1) + self.model(u2).softmax(1)) / 2) ** 2
            known, guess = one_hot(labels, 10).float(), guess / guess.sum(1, keepdim=True)
            inputs, targets = torch.cat([x1, x2, u1, u2]), torch.cat([known, known, guess, guess])
            weight, partners = 0.5 + abs(np.random.beta(4, 4) - 0.5), torch.randperm(len(inputs))
            logits = self.model(weight * inputs + (1 - weight) * inputs[partners])
            targets = weight * targets + (1 - weight) * targets[partners]
            supervised = cross_entropy(logits[: 2 * labelled], targets[: 2 * labelled])
            yield self._step(supervised + 5 * mse_loss(logits[2 * labelled :].softmax(1), targets[2 * labelled :]))

    @torch.no_grad()
    def split(self) -> list[bool]:
        self.model.eval()
        agrees = [
            (self.model(first).softmax(1) + self.model(second).softmax(1)).argmax(1) == labels
            for first, second, labels in self._batches(BATCH, 2, shuffle=False)
        ]
        self.model.train()
        return torch.cat(agrees).tolist()

    def _step(self, loss: torch.Tensor) -> float:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()

    def _batches(self, size: int, views: int, shuffle: bool = True) -> Iterator[list[torch.Tensor]]:
        workers = 4 if self.device.type == "cuda" else 0
        loader = DataLoader(
            Views(self.images, self.labels, views), size, shuffle, num_workers=workers, drop_last=shuffle
        )
        return ([part.to(self.device) for part in batch] for batch in loader)

    def _endless(self, size: int, views: int) -> Iterator[list[torch.Tensor]]:
        return chain.from_iterable(self._batches(size, views) for _ in repeat(None))
