"""protosemi as a scikit-learn classifier. It works in memory, and prints nothing unless asked."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from protosemi_cli.config import resolve
from protosemi_cli.data import names
from protosemi_cli.decisions import log
from protosemi_cli.decisions.log import Standing
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.progress import silenced
from protosemi_cli.python.arguments import Arguments, decision_sheet, label_name
from protosemi_cli.python.messages import errors_in_callers_terms
from protosemi_cli.report import labels as tables
from protosemi_cli.workflow import in_memory

Decisions: TypeAlias = Mapping[int, Any] | pd.Series | pd.DataFrame | None


class ProtoSemiClassifier(ClassifierMixin, BaseEstimator):
    """Learns from wrong labels, and lists them in `issues_`.

    Parameters
    ----------
    corrections : "safe", "likely" or "none"
        Which labels `issues_` changes, as for `--corrections`.
    settings : dict or None
        Any other of protosemi's settings, such as ``{"epochs": 10}``.
    device : str
        Where the network trains: "auto", "cpu", "cuda" or "mps".
    random_state : int, RandomState or None
        The seed of the network's training.
    verbose : bool
        Whether notes and progress go to stderr.

    Attributes
    ----------
    classes_ : ndarray
    issues_ : DataFrame
        The labels table, the most suspect first, indexed by row.
    wrong_left_ : (float, float, float) or None
        The share of corrected labels that is still wrong, and its 95% interval. None until decisions support it.
    features_predict_labels_ : bool
        If False, nothing was flagged or changed. The rows of ``y`` may be out of order.
    """

    def __init__(
        self,
        corrections: str = "safe",
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.corrections = corrections
        self.settings = settings
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, decisions: Decisions = None, pred_probs: Any = None) -> Self:
        """`X` holds embeddings or other features. None in `y` is an unlabelled row.

        `decisions` map a row's position to its right label, or to None to drop it. `pred_probs` are your own
        out-of-sample probabilities, with columns in the order of `classes_`.
        """
        features = validate_data(self, X, dtype=[np.float32, np.float16])
        if y is None:
            raise ValueError("ProtoSemiClassifier requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        present = y[~pd.isna(y)] if y.dtype == object else y
        present = np.array(present.tolist()) if present.dtype == object and len(present) < len(y) else present
        check_classification_targets(present)
        self.classes_ = np.unique(present)
        if len(self.classes_) < 2:
            raise ValueError(f"y has {len(self.classes_)} class, and a classifier needs at least two.")

        seed = (
            self.random_state
            if isinstance(self.random_state, int)
            else int(check_random_state(self.random_state).randint(2**31))
        )
        # As everywhere in scikit-learn, each distinct value of y is a class.
        fixed = {"data": "X", "recipe": "pretrained", "label_case": "keep", "doubtful_labels": "keep"}
        with self._reporting():
            config = resolve({}, {"seed": seed, **(self.settings or {}), "corrections": self.corrections} | fixed)
            arguments = Arguments.read(features, y, pred_probs, None)
            fitted = in_memory.fit(arguments.dataset(config), config, self.device, decision_sheet(decisions))
            self._analysis, self._arguments = (
                fitted.analysis,
                replace(arguments, inputs=np.empty((len(y), 0)), pred_probs=None),
            )
            self._log = log.entries()
            self.update(decisions)
        self.features_predict_labels_ = fitted.analysis.model.is_predictive
        # In float64, a row's probabilities do not depend on the batch that it is in.
        self._network = copy.deepcopy(fitted.network).cpu().double().eval()
        self._columns = names.encode(
            names.respell(list(map(label_name, self.classes_)), fitted.analysis.classes, config),
            fitted.analysis.classes,
        )
        return self

    def update(self, decisions: Decisions = None) -> Self:
        """Adds decisions, and rewrites `issues_` with what they teach, under the present `corrections`.

        Only `fit` retrains the classifier.
        """
        check_is_fitted(self)
        known = self._analysis.known
        with self._reporting():
            if self.corrections != self._analysis.config.corrections:
                config = resolve(self._analysis.config.as_dict(), {"corrections": self.corrections})
                self._analysis = replace(self._analysis, config=config)
            self._log = pd.concat([self._log, in_memory.entries_of(decision_sheet(decisions), known)])
            findings = self._analysis.findings(Standing.of(self._log, known))
        table, left = findings.table, findings.wrong_left
        self.wrong_left_ = left and (left.share, left.low, left.high)
        self.issues_ = self._arguments.in_callers_terms(tables.for_users(table, pd.DataFrame(), tables.COLUMNS))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        features = torch.tensor(
            np.ascontiguousarray(validate_data(self, X, dtype=[np.float32, np.float64], reset=False))
        )
        with torch.no_grad():
            probs = torch.cat([self._network(batch.double())[0].softmax(1) for batch in features.split(4096)])
        return probs.numpy()[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """scikit-learn's callers expect a ValueError."""
        try:
            with silenced(not self.verbose), errors_in_callers_terms():
                yield
        except ProtosemiError as error:
            raise ValueError(str(error).replace("`inputs`", "X").replace("`labels`", "y")) from None
