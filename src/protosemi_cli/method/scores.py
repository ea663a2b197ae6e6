"""What is kept about each row once the judges have spoken."""

import torch
from torch import Tensor

from protosemi_cli.method.beliefs import BLANK, Beliefs
from protosemi_cli.method.posterior import Posterior
from protosemi_cli.method.prototypes import nearest, similarity_to


def row_scores(result: Posterior, given: Tensor, embeddings: Tensor, centres: Tensor) -> dict[str, Tensor]:
    """Tensors [N] by name. `suggested` is the likeliest class other than the given one."""
    verdict = result.verdict
    others = Beliefs(verdict.classes, verdict.probs.masked_fill(verdict.classes == given[:, None], -1))
    suggested = torch.where(others.probs.amax(1) < 0, given, others.best())
    near = nearest(embeddings, centres)
    return {
        "predicted": result.predicted,
        "predicted_chance": verdict.of(result.predicted),
        "given_chance": verdict.of(given).masked_fill(given == BLANK, torch.nan),
        "suggested": suggested,
        "suggested_chance": verdict.of(suggested),
        "nearest": near.label,
        "similarity": near.similarity,
        "runner_up": near.runner_up,
        "given_similarity": similarity_to(embeddings, centres, given),
        "suggested_similarity": similarity_to(embeddings, centres, suggested),
    }
