"""Opens what the command or this package saved."""

import json
import os
from typing import Any

from . import _native
from ._classifier import Classifier
from ._fitted import Calibrator, ConformalPredictor, Rule
from ._results import StrPath

KINDS = {kind._FORMAT: kind for kind in (Calibrator, Rule, ConformalPredictor)}


def load(path: StrPath) -> Any:
    """Opens a run folder as a `Classifier`, or a JSON file as a `Calibrator`, `Rule` or `ConformalPredictor`."""
    if os.path.isdir(path):
        return Classifier(path)
    name = os.fspath(path)
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        kind = KINDS[json.loads(text)["format"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{name} is not a calibrator, a rule or a conformal predictor that vwci saved") from error
    try:
        return kind(_native.Fitted(kind._FORMAT, text, name))
    except ValueError as error:
        raise ValueError(f"cannot read {name}: {error}") from None
