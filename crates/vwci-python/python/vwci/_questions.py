"""The questions that the command answers, each with the type of its result."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _frames, _native, _settings
from ._arrays import Values
from ._fitted import Calibrator, ConformalPredictor, Rule, parts
from ._reading import Reading, Source
from ._results import Record, Result
from ._settings import real, share, whole

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Summary(Result):
    """The basic figures. `nll` is `None` where it is infinite, and so is `brier` where only the top label is known."""

    rows: int
    accuracy: float
    ece: float
    mce: float
    nll: float | None
    brier: float | None
    mean_confidence: float


def summary(
    *,
    logits: Values = None,
    probabilities: Values = None,
    labels: Values,
    weights: Values = None,
    bins: int = 15,
    **reading: Unpack[Reading],
) -> Summary:
    """Gives only the accuracy, ECE, MCE, NLL and Brier score of `evaluate`, fast enough for every epoch.

    Unweighted scores are measured where they lie, without the search for swapped classes or shifted rows.
    """
    bins = whole("bins", bins, 1)
    return Summary(
        _native.summary(Source(logits, probabilities, reading, labels=labels, weights=weights).arrays(), bins)
    )


class Evaluation(Summary):
    """The JSON of `vwci evaluate`."""

    miscalibrated: bool
    verdict: str
    per_class: list[Record]
    confusions: list[Record]
    groups: list[Record]
    reliability: list[Record]


def evaluate(
    *,
    logits: Values = None,
    probabilities: Values = None,
    labels: Values,
    calibrator: Calibrator | None = None,
    rule: Rule | None = None,
    groups: Values = None,
    weights: Values = None,
    ood: Values = None,
    top_k: int | Iterable[int] = (),
    max_error: float | None = None,
    positive_class_ece: bool = False,
    quick: bool = False,
    bins: int = 15,
    resamples: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Measures how far a model's confidences can be believed.

    Args:
        logits: Rows × classes, or one column of the positive class's.
        probabilities: The same as probabilities. Give one or the other.
        labels: Each row's true class as a number or a name, or the heading of such a column beside the scores.
        calibrator: Measures the predictions after it.
        rule: Adds what it does, and measures the predictions after any calibrator that it holds.
        groups: Each row's group, such as its patient or site, given as the labels are.
        weights: How much each row counts, given in the same ways.
        ood: The model's scores on out-of-distribution rows, of the same kind.
        top_k: Adds the share of rows whose label is among so many of the likeliest classes.
        max_error: Finds the threshold that gives these very rows this error rate. `threshold` promises one.
        positive_class_ece: Adds the ECE of class 1's probability, for two classes.
        quick: Skips the bootstrap intervals and the trials of calibrators.
        bins: The number of equal-width bins for ECE, MCE and the plots.
        resamples: The number of bootstrap resamples; by default 1,000, falling to 100 for a million rows.
        level: The confidence level of the intervals.
        seed: Seeds the resamples and the folds.
        **reading: The keywords of `Reading`, such as `class_names`.
    """
    settings = {
        "top_k": [whole("top_k", k, 1) for k in (top_k if isinstance(top_k, Iterable) else [top_k])],
        "max_error": None if max_error is None else real("max_error", max_error),
        "positive_class_ece": bool(positive_class_ece),
        "quick": bool(quick),
        **_settings.measuring(bins, seed),
        **_settings.bootstrap(resamples, level),
    }
    source = Source(logits, probabilities, reading, labels=labels, groups=groups, weights=weights)
    fitted, rows = parts(calibrator=calibrator, rule=rule), source.read()
    unfamiliar = None if ood is None else source.read_further(ood, "ood", rows)
    return Evaluation(_native.evaluate(rows, json.dumps(settings), fitted, unfamiliar))


class _FitResult(Result):
    """A result that is also the thing that was fitted."""

    def __init__(self, answer: _native.Answer, fitted: _native.Fitted) -> None:
        super().__init__(answer)
        self._fitted = fitted


class Calibration(_FitResult, Calibrator):
    """A calibrator, with the JSON of `vwci calibrate`. `after` has the cross-validated figures."""

    before: Record | None
    after: Record | None
    candidates: list[Record]


def calibrate(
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
) -> Calibration:
    """Fits a calibrator on rows that the model was not trained on, and cross-validates its effect.

    Args:
        method: "temperature", "vector", "matrix", "isotonic", "histogram", "platt", "beta", "structured", or
            "auto" for the best that these rows support. That is the default.
        folds: The number of folds. A group's rows share a fold.
        penalty: How firmly all but isotonic and histogram calibrators are held near a temperature.

    The other arguments are as in `evaluate`.
    """
    settings = json.dumps(_settings.calibrating(folds, penalty, bins, seed))
    rows = Source(logits, probabilities, reading, labels=labels, groups=groups, weights=weights).read()
    return Calibration(*_native.calibrate(rows, settings, method))


class ThresholdResult(_FitResult, Rule):
    """A rule, with the JSON of `vwci threshold`."""

    coverage: float
    risk: float | None
    risk_bound: float | None
    rows: int


def threshold(
    *,
    logits: Values = None,
    probabilities: Values = None,
    labels: Values,
    max_error: float,
    level: float = 0.9,
    per_class: bool = False,
    groups: Values = None,
    calibrator: Calibrator | None = None,
    **reading: Unpack[Reading],
) -> ThresholdResult:
    """Fits the rule that answers the most rows while it keeps a promised error rate.

    Args:
        max_error: The share of the answers that may be wrong.
        level: How certain the promise must be.
        per_class: Makes the promise for each predicted class by itself, with a threshold of its own.
        groups: Each row's group, such as its patient. A group counts as one piece of evidence. By default it is
            any column of the frame whose rows err together, and "none" is none.
        calibrator: Judges the confidences after this calibrator, which becomes part of the rule.

    The other arguments are as in `evaluate`. The model must not have been trained on these rows.
    """
    settings = {
        "max_error": share("max_error", max_error),
        "level": share("level", level),
        "per_class": bool(per_class),
    }
    rows = Source(logits, probabilities, reading, labels=labels, groups=groups).read(seeks_groups=True)
    return ThresholdResult(*_native.threshold(rows, json.dumps(settings), parts(calibrator=calibrator)))


class ConformalResult(_FitResult, ConformalPredictor):
    """A conformal predictor, with the JSON of `vwci conformal`."""

    coverage: float
    mean_size: float
    per_class: list[Record]


def conformal(
    *,
    logits: Values = None,
    probabilities: Values = None,
    labels: Values,
    coverage: float = 0.9,
    method: str = "threshold",
    per_class: bool = False,
    groups: Values = None,
    calibrator: Calibrator | None = None,
    allow_empty: bool = False,
    rank_penalty: float = 0.1,
    free_ranks: int = 1,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> ConformalResult:
    """Fits a predictor of sets of classes that hold the label with a chosen probability.

    Args:
        coverage: How often a set must hold the label.
        method: "threshold" for the smallest sets, "aps" for larger ones on harder rows, or "raps" to keep those short.
        per_class: Makes the coverage hold for each class, and not only on average.
        groups: Each row's group, such as its patient. A group counts as one piece of evidence. By default it is
            any column of the frame whose rows err together, and "none" is none.
        calibrator: Makes the sets from the scores after this calibrator, which becomes part of the predictor.
        allow_empty: Lets a set be empty. Otherwise it holds at least the top label.
        rank_penalty: What "raps" adds to a class's score for each rank after the free ones.
        free_ranks: How many of the likeliest classes "raps" does not penalise.
        seed: Seeds the halves of cross-validation, and the random part of "aps" and "raps".

    The other arguments are as in `evaluate`. The model must not have been trained on these rows.
    """
    settings = {
        "coverage": share("coverage", coverage),
        "per_class": bool(per_class),
        "allow_empty": bool(allow_empty),
        "rank_penalty": real("rank_penalty", rank_penalty),
        "free_ranks": whole("free_ranks", free_ranks),
        "seed": whole("seed", seed),
    }
    rows = Source(logits, probabilities, reading, labels=labels, groups=groups).read(seeks_groups=True)
    return ConformalResult(*_native.conformal(rows, json.dumps(settings), method, parts(calibrator=calibrator)))


class Comparison(Result):
    """The JSON of `vwci compare`. Each of `models` has its basic figures, and its `difference` from the first."""

    models: list[Record]


def compare(
    *,
    logits: Mapping[Any, Values] | None = None,
    probabilities: Mapping[Any, Values] | None = None,
    labels: Values,
    bins: int = 15,
    resamples: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Comparison:
    """Compares each model with the first, row by row, and tests whether the differences are real.

    Args:
        logits: Each model's name and scores, such as `{"old": a, "new": b}`.
        probabilities: The same for models that give probabilities, which come after the others.

    The other arguments are as in `evaluate`.
    """
    settings = json.dumps({**_settings.measuring(bins, seed), **_settings.bootstrap(resamples, level)})
    kinds = [{} if kind is None else kind for kind in (logits, probabilities)]
    if not all(isinstance(kind, Mapping) for kind in kinds) or not any(kinds):
        raise ValueError('give each model\'s name and scores, such as logits={"old": a, "new": b}')
    named = {str(name): scores for kind in kinds for name, scores in kind.items()}
    if len(named) < sum(map(len, kinds)):
        raise ValueError("two models have the same name")
    models = []
    for place, (name, scores) in enumerate(_frames.aligned(named).items()):
        as_logits, as_probabilities = (scores, None) if place < len(kinds[0]) else (None, scores)
        models.append(Source(as_logits, as_probabilities, {**reading, "name": name}, labels=labels).read())
    return Comparison(_native.compare(models, settings))


class Monitoring(Result):
    """The JSON of `vwci monitor`."""

    estimated_accuracy: float
    shifted: bool


def monitor(
    *,
    logits: Values = None,
    probabilities: Values = None,
    labels: Values,
    new: Values,
    calibrator: Calibrator | None = None,
    rule: Rule | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Monitoring:
    """Estimates the accuracy of new rows without their labels, and says whether they have shifted.

    Args:
        new: The same model's scores on the new rows, of the same kind as the labelled ones.
        calibrator: Compares the predictions after it.
        rule: Adds how many rows it answers.
        seed: Seeds the permutations of the test.

    The other arguments are as in `evaluate`, and give rows that the model was not trained on.
    """
    settings, fitted = json.dumps({"seed": whole("seed", seed)}), parts(calibrator=calibrator, rule=rule)
    source = Source(logits, probabilities, reading, labels=labels)
    rows = source.read(seeks_groups=True)
    return Monitoring(_native.monitor(rows, source.read_further(new, "new", rows), settings, fitted))
