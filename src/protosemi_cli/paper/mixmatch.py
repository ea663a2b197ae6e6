"""MixMatch (Eq. 6–8). With one view, no mixup and no unlabelled rows it is cross-entropy (Eq. 1)."""

import torch
from torch import Tensor


def unlabelled_per_batch(labelled: int, unlabelled: int, batch_size: int) -> int:
    return min(batch_size * unlabelled // (labelled + unlabelled), batch_size // 2)


def guess(logits: Tensor, temperature: float) -> Tensor:
    """logits [views, n, K] -> [n, K]: the mean softmax, sharpened."""
    return (logits.float().softmax(-1).mean(0).log() / temperature).softmax(-1)


def mix(values: Tensor, partners: Tensor, weight: Tensor) -> Tensor:
    return torch.lerp(values[partners], values, weight)


def class_weights(counts: Tensor, cap: float) -> Tensor:
    """counts [K] -> [K]: mean count / the class's count."""
    return (counts.mean() / counts).clamp(max=cap)


def default_unlabelled_weight(class_count: int) -> float:
    """λ on the line through the paper's 5 for 10 classes and 75 for 100, since its loss divides by K."""
    return max(5 + (class_count - 10) * 70 / 90, class_count / 2)


def loss(logits: Tensor, targets: Tensor, weights: Tensor, labelled: Tensor, unlabelled: Tensor) -> Tensor:
    """logits and targets [n, K], class weights [K].

    `labelled` and `unlabelled` [n] weigh each row in the two terms, so that the shapes stay fixed
    while the split changes.
    """
    log_probs = logits.float().log_softmax(1)
    cross_entropy = -(targets * weights * log_probs).sum(1)
    squared_error = (log_probs.exp() - targets).square().mean(1)
    return (labelled * cross_entropy + unlabelled * squared_error).sum()
