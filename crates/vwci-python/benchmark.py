"""Times the installed vwci against torchmetrics and scikit-learn, on the same cores and from the same arrays.

The sides take turns, and each one's best time counts. Their results must agree.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from torchmetrics.functional import classification as metrics

import vwci
from vwci.sklearn import CalibratedClassifier

SHAPES = [(50_000, 1_000), (1_000_000, 2)]
Array = NDArray[Any]


def simulate(rows: int, classes: int) -> tuple[Array, Array]:
    """float32 logits that a temperature of 1.8 calibrates, with about four rows in five right."""
    random = np.random.default_rng(0)
    logits = random.standard_normal((rows, classes), dtype=np.float32) * (1.5 if classes == 2 else 2)
    if classes > 2:
        logits[np.arange(rows), random.integers(classes, size=rows)] = random.normal(11, 2, rows)
    labels = np.array([(part + random.gumbel(size=part.shape)).argmax(1) for part in np.split(logits, 50)])
    return 1.8 * logits, labels.ravel()


def our_figures(logits: Array, labels: Array) -> list[float]:
    figures = vwci.summary(logits=logits, labels=labels)
    return [figures[name] for name in ("accuracy", "ece", "mce", "nll", "brier")]


def peer_figures(logits: Array, labels: Array) -> list[float]:
    """torchmetrics at its fastest: one shared softmax, no validation, and plain PyTorch for what it lacks."""
    probabilities, targets = torch.from_numpy(logits).softmax(1), torch.from_numpy(labels)
    arguments = (probabilities, targets, logits.shape[1])
    error = partial(metrics.multiclass_calibration_error, *arguments, validate_args=False)
    true = probabilities.gather(1, targets[:, None])[:, 0]
    brier = (torch.linalg.vector_norm(probabilities, dim=1).square() - 2 * true + 1).mean()
    accuracy = metrics.multiclass_accuracy(*arguments, "micro", validate_args=False)
    return [float(figure) for figure in (accuracy, error(norm="l1"), error(norm="max"), -true.log().mean(), brier)]


class Logits(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose features are its logits, so that only the calibration is timed."""

    def fit(self, X: Array, y: Array) -> "Logits":
        self.classes_ = np.arange(X.shape[1])
        return self

    def decision_function(self, X: Array) -> Array:
        return X if X.shape[1] > 2 else X[:, 1] - X[:, 0]

    def predict(self, X: Array) -> Array:
        return np.asarray(X.argmax(1))


def our_temperature(logits: Array, labels: Array) -> list[float]:
    return [vwci.Calibrator.fit(logits=logits, labels=labels, method="temperature").temperature or np.nan]


def our_estimator(logits: Array, labels: Array) -> list[float]:
    model = CalibratedClassifier(FrozenEstimator(Logits().fit(logits, labels)), method="temperature")
    return [model.fit(logits, labels).calibrator_.temperature or np.nan]


def peer_temperature(logits: Array, labels: Array) -> list[float]:
    model = CalibratedClassifierCV(FrozenEstimator(Logits().fit(logits, labels)), method="temperature")
    beta = model.fit(logits, labels).calibrated_classifiers_[0].calibrators[0].beta_
    # It takes one column z for the logits (−z, z), which are twice as far apart.
    return [1 / float(beta) / (2 if logits.shape[1] == 2 else 1)]


def race(job: str, sides: dict[str, Callable[[], list[float]]], repeats: int) -> None:
    """Prints each side's best time beside that of the first, which is the peer."""
    best, results = dict.fromkeys(sides, np.inf), {}
    for _ in range(repeats):
        for name, work in sides.items():
            start = time.perf_counter()
            results[name] = work()
            best[name] = min(best[name], time.perf_counter() - start)
    peer, *ours = sides
    for name in ours:
        # The peers sum in float32.
        np.testing.assert_allclose(results[name], results[peer], atol=5e-3)
        print(f"  {job:12} {name:21} {best[name]:.3f} s, {peer} {best[peer]:.3f} s: {best[peer] / best[name]:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    for shape in SHAPES:
        data = simulate(*shape)
        print(
            "{:,} x {:,} float32 logits: accuracy {:.3f}, ECE {:.3f}, NLL {:.3f}".format(
                *shape, *np.take(our_figures(*data), [0, 1, 3])
            )
        )
        figures = {"torchmetrics": peer_figures, "summary": our_figures}
        fits = {
            "scikit-learn": peer_temperature,
            "Calibrator.fit": our_temperature,
            "CalibratedClassifier": our_estimator,
        }
        for job, sides in [("figures", figures), ("temperature", fits)]:
            race(job, {name: partial(work, *data) for name, work in sides.items()}, repeats)
    timing = "import numpy, time; start = time.perf_counter(); import vwci; print(time.perf_counter() - start)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", timing])) for _ in range(repeats))
    print(f"import vwci takes {seconds:.3f} s beyond NumPy")


if __name__ == "__main__":
    main()
