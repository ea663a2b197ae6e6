"""Sets up the judges that work on embeddings, so that near-copies count once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from protosemi_cli.method import copies
from protosemi_cli.method.beliefs import Beliefs, by_chunks, chunks
from protosemi_cli.method.judges import Judge, NeighbourJudge, PrototypeJudge, RidgeJudge, Scorer
from protosemi_cli.method.labels import Labels
from protosemi_cli.method.neighbours import neighbours

NEIGHBOURS = 30
CROWDING_COPIES = 0.1  # From this share of the rows, copies crowd out other neighbours.


class OnOriginals:
    """A judge that hears one row of each group of copies, and gives all of them that row's scores."""

    def __init__(self, judge: Judge, original: Tensor, is_heard: Tensor) -> None:
        self.judge, self.original, self.is_heard = judge, original, is_heard
        self.usual_weight = judge.usual_weight

    def fit(self, beliefs: Beliefs, class_count: int) -> Scorer:
        score = self.judge.fit(beliefs.only(self.is_heard), class_count)
        return lambda rows: score(self.original[rows])


@dataclass(frozen=True)
class Panel:
    judges: list[Judge]
    is_crowded: bool = False  # With copies, whose labels a network sees several times an epoch.


def embedding_judges(names: Sequence[str], embeddings: Tensor, labels: Labels, seed: int) -> Panel:
    def draws() -> torch.Generator:
        return torch.Generator().manual_seed(seed)

    mean = torch.stack([embeddings[rows].float().sum(0) for rows in chunks(*embeddings.shape)]).sum(0) / len(embeddings)
    (points,) = by_chunks(lambda rows: [normalize(embeddings[rows].float() - mean).half()], *embeddings.shape)
    nearest = neighbours(points, labels.active, NEIGHBOURS, draws())
    original = copies.originals(*nearest, labels)
    is_heard = labels.active & (original == torch.arange(len(points), device=points.device))
    if is_crowded := bool(is_heard.sum() < (1 - CROWDING_COPIES) * labels.active.sum()):
        nearest = neighbours(points, is_heard, NEIGHBOURS, draws())

    judges: list[Judge] = [NeighbourJudge(*nearest, is_heard)] if "neighbours" in names else []
    del nearest
    if "ridge" in names:
        judges.append(RidgeJudge(points, is_heard, draws()))
    if "prototypes" in names:
        judges.append(PrototypeJudge(embeddings, mean, draws()))
    return Panel([OnOriginals(judge, original, is_heard) for judge in judges], is_crowded)
