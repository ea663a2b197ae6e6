"""cleanlab, as its tutorials use it on embeddings: logistic regression on unit vectors, in five folds."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

warnings.filterwarnings("ignore", module="sklearn|cleanlab")


def classifier(penalty: float = 10) -> LogisticRegression:
    return LogisticRegression(C=penalty, max_iter=1000)


def out_of_sample(features: np.ndarray, codes: np.ndarray, penalty: float = 10, seed: int = 0) -> np.ndarray:
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return cross_val_predict(classifier(penalty), normalize(features), codes, cv=folds, method="predict_proba")


def cleaned(codes: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flags, and the labels after each flagged row has taken its likeliest class."""
    from cleanlab.filter import find_label_issues

    flagged = find_label_issues(codes, probabilities, n_jobs=1)
    return flagged, np.where(flagged, probabilities.argmax(1), codes)
