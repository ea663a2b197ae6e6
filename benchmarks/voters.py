"""What CIFAR-10N's three voters can check: several votes beside CROWDLAB, and the noise types.

python benchmarks/voters.py EMBEDDINGS
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cases import full
from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label
from common import markdown
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from protosemi_cli import api

CROWD_ROWS = 5000


def crowd(vectors: np.ndarray, votes: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    classes = np.unique(truth)
    codes = pd.DataFrame(np.searchsorted(classes, votes))
    majority = get_majority_vote_label(codes)
    results = {"Majority vote": classes[majority]}
    for penalty in (1, 10, 100):
        model = LogisticRegression(C=penalty, max_iter=1000)
        probabilities = cross_val_predict(model, normalize(vectors), majority, cv=5, method="predict_proba")
        quality = get_label_quality_multiannotator(codes, probabilities, verbose=False)["label_quality"]
        results[f"CROWDLAB, C = {penalty}"] = classes[quality["consensus_label"]]
    results["protosemi"] = api.find_label_issues(vectors, votes).sort_index()["corrected_label"].to_numpy(object)
    rows = [(name, 100 * np.mean(labels != truth)) for name, labels in results.items()]
    return pd.DataFrame(rows, columns=["Method", "Wrong labels left, %"])


def noise_types(table: pd.DataFrame, votes: np.ndarray, truth: np.ndarray) -> None:
    """An error counts as ambiguous when at least two voters were wrong."""
    table = table.assign(shared=(votes != truth[:, None]).sum(1) >= 2)
    errors = table[(table["given_label"] != truth) & table["is_label_issue"]]
    by_type = errors.groupby("noise_type")["shared"].agg(["size", "mean"]).reset_index()
    print(markdown(by_type.set_axis(["noise_type", "Errors", "Share with two wrong voters"], axis=1)))
    for name, score in {
        "suggested_similarity, low": -errors["suggested_similarity"],
        "given_similarity - suggested_similarity": errors["given_similarity"] - errors["suggested_similarity"],
        "label_score": errors["label_score"],
    }.items():
        print(f"AUROC of {name}: {roc_auc_score(errors['shared'], score):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, help="holds cifar10/")
    folder = parser.parse_args().embeddings
    case = full(folder, "worst")
    votes = np.stack([full(folder, f"rand{voter}").given for voter in (1, 2, 3)], axis=1)
    print(markdown(crowd(case.train[:CROWD_ROWS], votes[:CROWD_ROWS], case.truth[:CROWD_ROWS])), end="\n\n")
    noise_types(api.find_label_issues(case.train, case.given).sort_index(), votes, case.truth)


if __name__ == "__main__":
    main()
