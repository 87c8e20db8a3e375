"""A run folder's classifier, at work on image files or features."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frames, _native
from ._arrays import Values
from ._fitted import Calibrator, ConformalPredictor, Rule, parts
from ._results import Record, Result, StrPath
from ._settings import whole
from ._warnings import warn_all


class Classified(Result):
    """The JSON of `vwci predict`, with arrays that have a row for each image.

    Attributes:
        predictions: Each image's `file`, `class`, `confidence` and `top` classes, and any conformal `set`.
            The class is `None` where the classifier abstains.
        logits: Images × classes, before any calibrator.
        probabilities: Images × classes, after it.
    """

    predictions: list[Record]
    logits: NDArray[np.float32]
    probabilities: NDArray[np.float64]
    # Until `predictions` and the text are made, which takes many times as long as the arrays do.
    _waiting: _native.Predictions | None = None

    def __init__(
        self, found: _native.Predictions, logits: NDArray[np.float32], probabilities: NDArray[np.float64]
    ) -> None:
        dict.__init__(self, abstained=found.abstained, predictions=[], rows=len(logits))
        self._waiting = found
        self.logits = logits
        self.probabilities = probabilities

    def _complete(self) -> None:
        if found := self._waiting:
            super().__init__(found.answer())
            self._waiting = None

    def __getitem__(self, key: str) -> Any:
        if key == "predictions":
            self._complete()
        return super().__getitem__(key)


def _completing(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Classified):
                argument._complete()
        return method(*arguments, **named)

    return wrapper


# Any other method of a dict may read or change the values. That includes __iter__, because a dict that has its own is
# copied through __getitem__.
_NEED_NO_VALUES = {"__new__", "__getattribute__", "__class_getitem__", "fromkeys", "keys", "__contains__", "__len__"}
for _name in {*vars(dict), "__reduce_ex__"} - {*vars(Classified), *_NEED_NO_VALUES}:
    if callable(_method := getattr(Result, _name)):
        setattr(Classified, _name, _completing(_method))


class Classifier:
    """The classifier in a finished run folder, on the CPU, with its own rule or what is given in its place.

    It stays the model that it was when it was opened. It pickles as the folder's path and those fits, and
    unpickling raises a `ValueError` if the folder holds another model by then.
    """

    def __init__(
        self,
        folder: StrPath,
        *,
        calibrator: Calibrator | None = None,
        rule: Rule | None = None,
        conformal: ConformalPredictor | None = None,
    ) -> None:
        self._open(os.path.abspath(folder), parts(calibrator=calibrator, rule=rule, conformal=conformal))
        warn_all(self._classifier.warnings)

    def _open(self, folder: str, fitted: list[_native.Fitted]) -> None:
        self._folder = folder
        self._fitted = fitted
        self._classifier = _native.Classifier(folder, fitted)

    def _check_is(self, digest: str | None) -> None:
        # A pickle without a digest is of a folder of format 1, which no later fit writes.
        is_same = self._classifier.format == 1 if digest is None else self._classifier.digest == digest
        if not is_same:
            raise ValueError(f"{self._folder} now holds another model; open that one with vwci.load")

    @property
    def class_names(self) -> list[str]:
        """The classes, in the order of the logits and probabilities."""
        return self._classifier.class_names

    def predict(self, images: StrPath | Iterable[StrPath], *, top_k: int = 3) -> Classified:
        """Classifies image files, or folders of them, and lists each one's `top_k` likeliest classes.

        An image that can't be read raises a `ValueError` that names it.
        """
        paths = [images] if isinstance(images, str | os.PathLike) else list(images)
        if strays := [path for path in paths if not isinstance(path, str | os.PathLike)]:
            raise ValueError(f"images must be paths of files or folders, and one is of type {type(strays[0]).__name__}")
        return Classified(*self._classifier.predict(paths, whole("top_k", top_k, 1)))

    def predict_features(self, features: Values, *, top_k: int = 3) -> Classified:
        """Classifies rows like those given to `fit`. From a frame, it takes the columns that it was fitted on."""
        rows = _frames.matrix(features, "features")
        return Classified(*self._classifier.predict_features(rows, whole("top_k", top_k, 1)))

    def __repr__(self) -> str:
        return f"<Classifier: {self._folder}, {len(self.class_names)} classes>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._folder, self._fitted, self._classifier.digest

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        folder, fitted, *digest = state
        self._open(folder, fitted)
        self._check_is(digest[0] if digest else None)
