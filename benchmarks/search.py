"""Our search for nearest neighbours, beside faiss's indexes.

    python benchmarks/search.py DATA

Recall is the share of each row's 30 nearest neighbours that was found. The seconds include building the index.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import torch
from cases import full
from common import markdown

from protosemi_cli.labels import search
from protosemi_cli.labels.constants import Constants
from protosemi_cli.labels.graph import NEIGHBOURS
from protosemi_cli.labels.projection import Projection

CHECKED_ROWS = 1000


def with_faiss(points: torch.Tensor, kind: str, effort: str) -> np.ndarray:
    vectors = points.float().numpy()
    index = faiss.index_factory(vectors.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[::4])
    index.add(vectors)
    faiss.ParameterSpace().set_index_parameters(index, effort)
    return index.search(vectors, NEIGHBOURS + 1)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    embeddings = torch.tensor(full(parser.parse_args().data, "truth").train)
    points, rows = Projection.fit(embeddings, Constants.whitening)(embeddings), []
    nearest = search.exact(points[:CHECKED_ROWS], points, NEIGHBOURS + 1)[1].numpy()
    for name, find in {
        "protosemi": lambda points: search.nearest(points, points, NEIGHBOURS + 1)[1].numpy(),
        "faiss IVF, 8 of 250 cells": partial(with_faiss, kind="IVF250,Flat", effort="nprobe=8"),
        "faiss HNSW": partial(with_faiss, kind="HNSW16", effort="efSearch=48"),
    }.items():
        started = time.perf_counter()
        found = find(points)[:CHECKED_ROWS]
        seconds = time.perf_counter() - started
        rows.append((name, seconds, 100 * np.mean(list(map(np.isin, nearest[:, 1:], found)))))
    print(markdown(pd.DataFrame(rows, columns=["Search", "Seconds", "Recall, %"])))


if __name__ == "__main__":
    main()
