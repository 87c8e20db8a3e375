"""Measure and repair the calibration of a classifier.

>>> import vwci
>>> probabilities, labels = [[0.9, 0.1]] * 200, [0, 0, 0, 1] * 50  # 90% sure, and right three times in four
>>> round(vwci.evaluate(probabilities=probabilities, labels=labels).ece, 6)
0.15
>>> round(vwci.calibrate(probabilities=probabilities, labels=labels).temperature, 6)
2.0

`vwci.sklearn`, `vwci.torch`, `vwci.transformers` and `vwci.lightning` need those libraries, and are imported by name.
"""

from . import _native
from ._classifier import Classified, Classifier
from ._fit import FitResult, fit
from ._fitted import Applied, Calibrator, ConformalPredictor, Rule
from ._load import load
from ._questions import (
    Calibration,
    Comparison,
    ConformalResult,
    Evaluation,
    Monitoring,
    Summary,
    ThresholdResult,
    calibrate,
    compare,
    conformal,
    evaluate,
    monitor,
    summary,
    threshold,
)
from ._reading import Reading
from ._results import Record, Result
from ._warnings import VWCIWarning

__version__: str = _native.VERSION

__all__ = [
    "Applied",
    "Calibration",
    "Calibrator",
    "Classified",
    "Classifier",
    "Comparison",
    "ConformalPredictor",
    "ConformalResult",
    "Evaluation",
    "FitResult",
    "Monitoring",
    "Reading",
    "Record",
    "Result",
    "Rule",
    "Summary",
    "ThresholdResult",
    "VWCIWarning",
    "calibrate",
    "compare",
    "conformal",
    "evaluate",
    "fit",
    "load",
    "monitor",
    "summary",
    "threshold",
]
