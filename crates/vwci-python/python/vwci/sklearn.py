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
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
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
        method: As in `vwci.calibrate`.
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
        method: str = "auto",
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
        if self._is_frozen():
            check_is_fitted(self.estimator)
            estimator = self.estimator
            logits = _logits(estimator, X)
            places = np.arange(len(y))
        else:
            params = self._estimator_params(weights, groups, fit_params)
            estimator = clone(self.estimator).fit(X, y, **params)
            logits, places = self._held_out(estimator, X, y, groups, params)
        # A row that several splits hold out must share a fold with itself when the calibrator is chosen.
        if groups is None and len(np.unique(places)) < len(places):
            groups = np.arange(len(y))
        rows = _rows(
            logits,
            type(self.estimator).__name__,
            labels=_places(estimator.classes_, y[places]),
            groups=None if groups is None else groups[places],
            weights=None if weights is None else weights[places],
        )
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

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes what `fit` is given to the estimator and the splitter. It uses weights and groups itself too."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if not self._is_frozen():
            router.add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        return router

    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator) or (isinstance(self.cv, str) and self.cv == "prefit")

    def _estimator_params(self, weights: Values, groups: Values, params: dict[str, Any]) -> dict[str, Any]:
        if get_config()["enable_metadata_routing"]:
            own = {name: value for name, value in [("sample_weight", weights), ("groups", groups)] if value is not None}
            return dict(process_routing(self, "fit", **own, **params).estimator.fit)
        if weights is not None and has_fit_parameter(self.estimator, "sample_weight"):
            return {"sample_weight": weights, **params}
        if weights is not None and not any(name.endswith("sample_weight") for name in params):
            warn_all([f"{type(self.estimator).__name__} takes no sample_weight, so only the calibrator is weighted"])
        return params

    def _held_out(
        self, whole: Any, X: Values, y: Values, groups: Values, params: dict[str, Any]
    ) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The logits of each split's test rows, and which rows those are."""
        is_grouped = groups is not None and isinstance(self.cv, numbers.Integral)
        splitter = StratifiedGroupKFold(self.cv) if is_grouped else check_cv(self.cv, y, classifier=True)
        everything = np.arange(len(y))
        splits = [(everything[train], everything[test]) for train, test in splitter.split(X, y, groups)]
        usable = [(train, test) for train, test in splits if np.isin(y[test], y[train]).any()]
        counts = [len(np.unique(y[train])) for train, _ in usable]
        # A score for two classes may have another scale than those for more.
        least = 3 if max(counts, default=0) > 2 else 2
        parts = Parallel(n_jobs=self.n_jobs)(
            delayed(_fold)(clone(self.estimator), whole.classes_, X, y, params, train, test)
            for (train, test), count in zip(usable, counts, strict=True)
            if count >= least
        )
        if not parts:
            raise ValueError("no split trains on two classes and tests on one of them, so nothing can be calibrated")
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def predict_proba(self, X: Values) -> NDArray[np.float64]:
        """The calibrated probabilities, as rows × classes."""
        check_is_fitted(self)
        logits = _logits(self.estimator_, X)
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
        self._weight_request: bool | str | None = True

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

    def set_score_request(self, *, sample_weight: bool | str | None) -> Scorer:
        """Under metadata routing, says whether it takes weights, or by what name. By default it does."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Its request for weights."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # A search that is fitted with weights asks this of every scorer in a dict.
        return True

    def __repr__(self) -> str:
        return f"Scorer({self.figure!r}, bins={self.bins})"


def scorers(*, bins: int = 15) -> dict[str, Scorer]:
    """Every `Scorer` by its name, for `scoring=` in `cross_validate` and `GridSearchCV`."""
    return {figure: Scorer(figure, bins=bins) for figure in _SIGNS}


def _fold(
    estimator: Any,
    classes: NDArray[Any],
    X: Values,
    y: NDArray[Any],
    params: dict[str, Any],
    train: NDArray[np.intp],
    test: NDArray[np.intp],
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Fits on `train`, and gives logits for all `classes` on the `test` rows whose class it has seen."""

    def part(rows: NDArray[np.intp]) -> Values:
        own = _safe_indexing(X, rows)
        return _safe_indexing(own, train, axis=1) if get_tags(estimator).input_tags.pairwise else own

    def of_training_rows(value: Any) -> Any:
        length = value.shape[:1] if hasattr(value, "shape") else (len(value),) if isinstance(value, list) else ()
        return _safe_indexing(value, train) if length == (len(y),) else value

    estimator.fit(part(train), y[train], **{name: of_training_rows(value) for name, value in params.items()})
    test = test[np.isin(y[test], estimator.classes_)]
    own = _logits(estimator, part(test))
    if len(estimator.classes_) == len(classes):
        return own, test
    if own.ndim == 1:
        own = np.column_stack([np.zeros_like(own), own])
    unlikely = np.minimum(own.min(axis=1), own.max(axis=1) + math.log(_LEAST_PROBABILITY))
    logits = np.repeat(unlikely[:, None], len(classes), axis=1)
    logits[:, _places(classes, estimator.classes_)] = own
    return logits, test


def _scores_pairs(estimator: Any) -> bool:
    """Whether it is or holds a one-versus-one machine."""
    if isinstance(estimator, FrozenEstimator):
        return _scores_pairs(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _scores_pairs(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return _scores_pairs(estimator[-1])
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return any(name.endswith("decision_function_shape") and value == "ovo" for name, value in settings.items())


def _response(estimator: Any) -> str:
    if _scores_pairs(estimator):
        raise ValueError('the estimator scores pairs of classes; set its decision_function_shape to "ovr"')
    for method in ("decision_function", "predict_proba"):
        if hasattr(estimator, method):
            return method
    raise ValueError(f"{type(estimator).__name__} has neither decision_function nor predict_proba")


def _logits(estimator: Any, X: Values) -> NDArray[Any]:
    method = _response(estimator)
    found = _arrays.floats(np.asarray(getattr(estimator, method)(X)), "the estimator's scores")
    return found if method == "decision_function" else np.log(np.maximum(found, _LEAST_PROBABILITY))


def _rows(logits: NDArray[Any], name: str, **columns: Values) -> _native.Rows:
    # An estimator's own scores can't have been misread, so the warnings of that are dropped.
    return _native.read(Source(logits, None, {"name": name, "insist": True}, **columns).arrays())


def _places(classes: Values, y: NDArray[Any]) -> NDArray[np.intp]:
    order = np.argsort(classes)
    places: NDArray[np.intp] = order[np.searchsorted(classes, y, sorter=order).clip(max=len(order) - 1)]
    for row in np.flatnonzero(np.asarray(classes)[places] != y)[:1]:
        raise ValueError(f"y has the class {y.tolist()[row]!r}, on which the estimator was not fitted")
    return places
