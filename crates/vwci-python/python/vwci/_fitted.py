"""Calibrators, rules and conformal predictors. Each is the file that the command saves."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import _native, _settings
from ._arrays import Values
from ._reading import Reading, Source
from ._results import Record, Result, StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Applied(Result):
    """The JSON of `vwci apply`, with arrays that have an entry for each new row.

    Attributes:
        probabilities: Rows × classes, after any calibrator. `None` where only the top label is known.
        predicted: The place of the likeliest class among the columns.
        confidences: That class's probability.
        class_names: The name of each column, if either the scores or the fit had names.
        answered: For a rule, whether it answers. Otherwise `None`.
        sets: For a conformal predictor, rows × classes flags of which classes are in the set. Otherwise `None`.
    """

    probabilities: NDArray[np.float64]
    predicted: NDArray[np.int64]
    confidences: NDArray[np.float64]
    class_names: list[str] | None
    answered: NDArray[np.bool_]
    sets: NDArray[np.bool_]


class Fitted:
    """What calibrators, rules and conformal predictors share. `vwci.load` reads them."""

    _FORMAT: ClassVar[str]
    _fitted: _native.Fitted

    def __init__(self, fitted: _native.Fitted) -> None:
        self._fitted = fitted

    def apply(self, *, logits: Values = None, probabilities: Values = None, **reading: Unpack[Reading]) -> Applied:
        """Takes the same model's scores on new rows, which need no labels."""
        rows = Source(logits, probabilities, reading).read(self._fitted.class_names)
        answer, arrays = _native.apply(rows, self._fitted)
        applied = Applied(answer)
        vars(applied).update(arrays)
        return applied

    def save(self, path: StrPath) -> None:
        """Saves the JSON file that `vwci.load` and the command read."""
        _native.save(path, self._fitted.to_json())

    @cached_property
    def _stored(self) -> Any:
        return json.loads(self._fitted.to_json(), object_hook=Record)


class Calibrator(Fitted):
    """A map from a model's scores to better probabilities."""

    _FORMAT = "vwci-calibrator"

    @staticmethod
    def fit(
        *,
        logits: Values = None,
        probabilities: Values = None,
        labels: Values,
        method: str | None = None,
        groups: Values = None,
        weights: Values = None,
        folds: int = 5,
        penalty: float = 1.0,
        bins: int = 15,
        seed: int = 0,
        **reading: Unpack[Reading],
    ) -> Calibrator:
        """Fits the calibrator that `vwci.calibrate` would, without the further fits that measure its effect."""
        settings = json.dumps(_settings.calibrating(folds, penalty, bins, seed))
        rows = Source(logits, probabilities, reading, labels=labels, groups=groups, weights=weights).read()
        return Calibrator(_native.fit_calibrator(rows, settings, method))

    @property
    def method(self) -> str:
        """The method that was fitted, which is never "auto"."""
        return str(self._stored.method)

    @property
    def temperature(self) -> float | None:
        """The temperature, if that is the method."""
        temperature: float | None = self._stored.get("temperature")
        return temperature

    def __repr__(self) -> str:
        return f"<Calibrator: {self.method}{f' {self.temperature:.4g}' if self.temperature else ''}>"


class Rule(Fitted):
    """Answers only where the confidence is high enough to keep a promised error rate."""

    _FORMAT = "vwci-rule"

    @property
    def threshold(self) -> float | None:
        """The least confidence that is answered, or `None` if nothing could be promised.

        With `per_class`, each class has its own, and this is the lowest. `apply` knows them all.
        """
        threshold: float | None = self._stored.threshold
        return threshold

    def __repr__(self) -> str:
        return f"<Rule: max_error {self._stored.max_error}, threshold {self.threshold}>"


class ConformalPredictor(Fitted):
    """Gives each row a set of classes that holds its label with a chosen probability."""

    _FORMAT = "vwci-conformal"

    def __repr__(self) -> str:
        return f"<ConformalPredictor: {self._stored.method}, coverage {1 - self._stored.miscoverage:g}>"


def parts(**given: Fitted | None) -> list[_native.Fitted]:
    """The native side of the keywords `calibrator`, `rule` and `conformal`, each of which must be of its kind."""
    kinds = {"calibrator": Calibrator, "rule": Rule, "conformal": ConformalPredictor}
    for role, fitted in given.items():
        if fitted is not None and not isinstance(fitted, kinds[role]):
            raise ValueError(
                f"{role} must be a vwci.{kinds[role].__name__}, and is of type {type(fitted).__name__}; "
                "vwci.load reads one from a file"
            )
    return [fitted._fitted for fitted in given.values() if fitted is not None]
