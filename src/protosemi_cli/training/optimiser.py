"""SGD, AdamW and Muon, with their state as plain named tensors.

These call torch's functional optimisers: the classes import the compiler, which takes a second.
"""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from protosemi_cli.config import Config
from protosemi_cli.models.base import Network

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024), "Muon".
NEWTON_SCHULZ_STEPS = 3
MOST_EXTRA_DECAY = 40
MUON_VECTOR_RATE, MUON_VECTOR_MOMENTUM = 1.4, 0.85
BATCH_NORM_BACKBONE_RATE, OTHER_BACKBONE_RATE = 0.25, 0.005


def backbone_rate(config: Config, model: Network) -> float:
    """BatchNorm absorbs large steps, and such a backbone hardly moves at a rate that a transformer can bear."""
    if config.backbone_rate != "auto":
        return config.backbone_rate
    has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
    return BATCH_NORM_BACKBONE_RATE if has_batch_norm else OTHER_BACKBONE_RATE


class Optimiser:
    def __init__(self, config: Config, model: Network, bf16: bool, passes: float = 1) -> None:
        """Small data is passed over several times an epoch, and needs as much more decay not to be memorised."""
        self.config = config
        self.weight_decay = config.weight_decay * min(max(1, passes), MOST_EXTRA_DECAY)
        self.precision = torch.bfloat16 if bf16 else torch.float32
        self.parameters = dict(model.named_parameters())
        pretrained = set(model.pretrained_parameters())
        self.groups = [
            (share, [name for name, weight in self.parameters.items() if (weight in pretrained) == is_pretrained])
            for share, is_pretrained in ((1.0, False), (backbone_rate(config, model), True))
        ]
        self.state: dict[str, Tensor] = {}
        for name, weight in self.parameters.items():
            self.state[f"momentum.{name}"] = torch.zeros_like(weight)
            if config.optimiser == "adamw":
                self.state[f"variance.{name}"] = torch.zeros_like(weight)
                self.state[f"steps.{name}"] = weight.new_zeros(())

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """Uses up the gradients."""
        update = {"sgd": self._sgd, "adamw": self._adamw, "muon": self._muon}[self.config.optimiser]
        for share, names in self.groups:
            if names := [name for name in names if self.parameters[name].grad is not None]:
                update(names, rate * share)
        for weight in self.parameters.values():
            weight.grad = None

    def _lists(self, names: list[str], *kinds: str) -> list[list]:
        weights = [self.parameters[name] for name in names]
        states = [[self.state[f"{kind}.{name}"] for name in names] for kind in kinds]
        return [weights, [weight.grad for weight in weights], *states]

    def _sgd(self, names: list[str], rate: Tensor, nesterov_momentum: float = 0) -> None:
        weights, gradients, momenta = self._lists(names, "momentum")
        sgd(
            weights, gradients, momenta, fused=True, lr=rate, weight_decay=self.weight_decay,
            momentum=nesterov_momentum or self.config.momentum, nesterov=bool(nesterov_momentum),
            dampening=0, maximize=False,
        )  # fmt: skip

    def _adamw(self, names: list[str], rate: Tensor) -> None:
        weights, gradients, momenta, variances, steps = self._lists(names, "momentum", "variance", "steps")
        adamw(
            weights, gradients, momenta, variances, [], steps, fused=True, lr=rate, eps=1e-8, amsgrad=False,
            weight_decay=self.weight_decay, beta1=self.config.momentum, beta2=0.99, maximize=False,
        )  # fmt: skip

    def _muon(self, names: list[str], rate: Tensor) -> None:
        """Convolutions move along orthogonalised gradients, and are held at a fixed norm."""
        filters = [name for name in names if self.parameters[name].ndim == 4]
        self._sgd([name for name in names if name not in filters], rate * MUON_VECTOR_RATE, MUON_VECTOR_MOMENTUM)
        for weight, gradient, momentum in zip(*self._lists(filters, "momentum"), strict=True):
            momentum.mul_(self.config.momentum).add_(gradient)
            direction = _as_matrix(gradient.add_(momentum, alpha=self.config.momentum))
            weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-6))
            _as_matrix(weight).addcmul_(orthogonalise(direction.to(self.precision)), rate, value=-1)


def _as_matrix(filters: Tensor | nn.Parameter) -> Tensor:
    """A view [outputs, rest] of channels-last filters."""
    return filters.permute(0, 2, 3, 1).view(len(filters), -1)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Brings the singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
