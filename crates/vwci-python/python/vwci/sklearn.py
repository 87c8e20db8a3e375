"""A calibrated classifier and scorers for scikit-learn.

>>> from sklearn.datasets import load_wine
>>> from sklearn.naive_bayes import GaussianNB
>>> from vwci.sklearn import CalibratedClassifier
>>> X, y = load_wine(return_X_y=True)
>>> CalibratedClassifier(GaussianNB()).fit(X, y).predict_proba(X).shape
(178, 3)
"""

from __future__ import annotations

import json
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, check_cv, cross_val_predict
from sklearn.utils import get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from . import _arrays, _native
from ._arrays import Values
from ._fitted import Calibrator
from ._questions import summary
from ._reading import Source
from ._settings import real
from ._warnings import warn_all

__all__ = ["CalibratedClassifier", "Scorer", "scorers"]

# Trees give some classes a probability of exactly 0, which no temperature could raise.
_LEAST_PROBABILITY = 1e-12
_IDENTITY = '{"format": "vwci-calibrator", "version": 1, "method": "temperature", "temperature": 1}'
_SIGNS = {"accuracy": 1, "neg_ece": -1, "neg_mce": -1, "neg_nll": -1, "neg_brier": -1}


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Any classifier, with calibrated probabilities.

    The calibrator is fitted on the estimator's cross-validated scores, and the estimator then on all the rows. The
    scores are those of `decision_function`, or else the logarithms of `predict_proba`, which is floored at 1e-12.

    Args:
        estimator: The classifier. One in a `FrozenEstimator` is left as it is, and all the rows go to the calibrator.
        method: As in `vwci.calibrate`. "auto" suits scores that are far from logits, such as a forest's.
        cv: The number of stratified folds, a splitter, a list of splits, or "prefit" to freeze the estimator.
        penalty: As in `vwci.calibrate`.
        n_jobs: How many folds are fitted at once.

    Attributes:
        estimator_: The fitted estimator.
        calibrator_: The `vwci.Calibrator`. Where no temperature is best, as when every row is right, `fit` warns and
            takes a temperature of 1.
        classes_: The classes, in the order of the probabilities.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        method: str = "temperature",
        cv: Any = 5,
        penalty: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.method, self.cv, self.penalty, self.n_jobs = estimator, method, cv, penalty, n_jobs

    def fit(
        self, X: Values, y: Values, sample_weight: Values = None, groups: Values = None, **fit_params: Any
    ) -> CalibratedClassifier:
        """Fits the estimator and the calibrator. A group's rows share a fold, and `fit_params` go to the estimator."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        # In scikit-learn, rows are paired by their order whatever their index.
        weights = None if sample_weight is None else _arrays.array(sample_weight, "sample_weight")
        groups = None if groups is None else _arrays.array(groups, "groups")
        X, y, weights, groups = indexable(X, y, weights, groups)
        if isinstance(self.estimator, FrozenEstimator) or (isinstance(self.cv, str) and self.cv == "prefit"):
            check_is_fitted(self.estimator)
            estimator = self.estimator
            scores = getattr(estimator, _response(estimator))(X)
        else:
            estimator, scores = self._cross_fit(X, y, weights, groups, fit_params)
        name, labels = type(self.estimator).__name__, _places(estimator.classes_, y)
        rows = _rows(_logits(estimator, scores), name, labels=labels, groups=groups, weights=weights)
        try:
            settings = json.dumps({"penalty": real("penalty", self.penalty)})
            self.calibrator_ = Calibrator(_native.fit_calibrator(rows, settings, self.method))
        except _native.NoOptimum as error:
            warn_all([f"{error}. The probabilities are left uncalibrated"])
            self.calibrator_ = Calibrator(_native.Fitted(Calibrator._FORMAT, _IDENTITY, None))
        self.estimator_, self.classes_ = estimator, estimator.classes_
        return self

    @property
    def n_features_in_(self) -> int:
        """The fitted estimator's."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The fitted estimator's."""
        return np.asarray(self.estimator_.feature_names_in_)

    def _cross_fit(self, X: Values, y: Values, weights: Values, groups: Values, params: Any) -> tuple[Any, Values]:
        if weights is not None and has_fit_parameter(self.estimator, "sample_weight"):
            params = {"sample_weight": weights, **params}
        elif weights is not None and not any(name.endswith("sample_weight") for name in params):
            warn_all([f"{type(self.estimator).__name__} takes no sample_weight, so only the calibrator is weighted"])
        estimator = clone(self.estimator).fit(X, y, **params)
        is_grouped = groups is not None and isinstance(self.cv, numbers.Integral)
        splitter = StratifiedGroupKFold(self.cv) if is_grouped else check_cv(self.cv, y, classifier=True)
        splits, method = list(splitter.split(X, y, groups)), _response(estimator)
        return estimator, cross_val_predict(
            self.estimator, X, y, cv=splits, method=method, n_jobs=self.n_jobs, params=params
        )

    def predict_proba(self, X: Values) -> NDArray[np.float64]:
        """The calibrated probabilities, as rows × classes."""
        check_is_fitted(self)
        logits = _logits(self.estimator_, getattr(self.estimator_, _response(self.estimator_))(X))
        _, arrays = _native.apply(_rows(logits, type(self.estimator).__name__), self.calibrator_._fitted)
        return np.asarray(arrays["probabilities"])

    def predict(self, X: Values) -> NDArray[Any]:
        """The class with the highest calibrated probability."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags


class Scorer:
    """One figure of a fitted classifier's probabilities, for `scoring=`. Greater is better.

    Args:
        figure: "accuracy", "neg_ece", "neg_mce", "neg_nll" or "neg_brier".
        bins: The number of equal-width bins for ECE and MCE.
    """

    def __init__(self, figure: str, *, bins: int = 15) -> None:
        if figure not in _SIGNS:
            raise ValueError(f"there is no figure called {figure!r}; choose from {', '.join(_SIGNS)}")
        self.figure, self.bins = figure, bins

    def __call__(self, estimator: Any, X: Values, y: Values, sample_weight: Values = None) -> float:
        """The figure on these rows, which need not have every class."""
        figures = summary(
            probabilities=np.asarray(estimator.predict_proba(X)),
            labels=_places(estimator.classes_, column_or_1d(y)),
            weights=None if sample_weight is None else np.asarray(sample_weight),
            bins=self.bins,
            insist=True,
        )
        value = figures[self.figure.removeprefix("neg_")]
        return _SIGNS[self.figure] * (math.inf if value is None else float(value))

    def _accept_sample_weight(self) -> bool:
        # A search that is fitted with weights asks this of every scorer in a dict.
        return True

    def __repr__(self) -> str:
        return f"Scorer({self.figure!r}, bins={self.bins})"


def scorers(*, bins: int = 15) -> dict[str, Scorer]:
    """Every `Scorer` by its name, for `scoring=` in `cross_validate` and `GridSearchCV`."""
    return {figure: Scorer(figure, bins=bins) for figure in _SIGNS}


def _response(estimator: Any) -> str:
    # A one-versus-one machine has a score for each pair of classes, and not for each class.
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    if any(name.endswith("decision_function_shape") and value == "ovo" for name, value in settings.items()):
        raise ValueError('the estimator scores pairs of classes; set its decision_function_shape to "ovr"')
    for method in ("decision_function", "predict_proba"):
        if hasattr(estimator, method):
            return method
    raise ValueError(f"{type(estimator).__name__} has neither decision_function nor predict_proba")


def _logits(estimator: Any, scores: Values) -> NDArray[Any]:
    found = _arrays.floats(np.asarray(scores), "the estimator's scores")
    return found if hasattr(estimator, "decision_function") else np.log(np.maximum(found, _LEAST_PROBABILITY))


def _rows(logits: NDArray[Any], name: str, **columns: Values) -> _native.Rows:
    # An estimator's own scores can't have been misread, so the warnings of that are dropped.
    return _native.read(Source(logits, None, {"name": name, "insist": True}, **columns).arrays())


def _places(classes: Values, y: NDArray[Any]) -> NDArray[np.intp]:
    order = np.argsort(classes)
    places: NDArray[np.intp] = order[np.searchsorted(classes, y, sorter=order).clip(max=len(order) - 1)]
    for row in np.flatnonzero(np.asarray(classes)[places] != y)[:1]:
        raise ValueError(f"y has the class {y.tolist()[row]!r}, on which the estimator was not fitted")
    return places
