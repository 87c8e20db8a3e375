"""Compares each metric and calibrator with the Python libraries that have it.

Runs on two simulated models, and on any pairs of logits and labels (.npy) that are
given. Exits with 1 if a figure differs by more than its tolerance: 1e-9, or 1e-5 where
the peer works in f32 or ranks near-ties. docs/metrics.md lists the conventions that
differ. These are converted, or allowed for:

- relplot's reflection loses half of what lies on its last grid point, so it is compared
  to 1e-3, and only where under 1% of the confidences exceed 0.999.
- TorchUncertainty's AURC takes trapezoids from coverage 1 / N and rescales. It
  interpolates the plain conformal quantile, so it is given the level of our rank.
- Vector and matrix scaling are compared with almost no penalty.
- Isotonic and histogram rows hold 1e-6 of the uniform distribution.
"""

import argparse
import json
import logging
import math
import subprocess
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import calibration.utils
import netcal.binning
import netcal.metrics
import numpy as np
import relplot
import torch
import torch_uncertainty.metrics.classification as tu_metrics
import torch_uncertainty.post_processing as tu_fits
import torchmetrics.functional.classification as torchmetrics
from numpy.typing import NDArray
from scipy import special, stats
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader, TensorDataset

from driver import build_example, simulate

BINS = 15
MISCOVERAGE = 0.1
UNIFORM_SHARE = 1e-6
FLOAT32 = 1e-5

Array = NDArray[Any]


@dataclass
class Check:
    figure: str
    peer: str
    ours: Any
    theirs: Any
    tolerance: float = 1e-9

    @property
    def difference(self) -> float:
        return float(np.abs(np.ravel(self.ours) - np.asarray(self.theirs).ravel()).max())


class Model:
    """One model's outputs, and the half of them that calibrators are fitted on."""

    def __init__(self, logits: Array, labels: Array) -> None:
        self.logits, self.labels = logits.astype(np.float64), labels.astype(np.int64)
        self.rows, self.classes = logits.shape
        self.probabilities = special.softmax(self.logits, axis=1)
        self.confidences = self.probabilities.max(1)
        self.correct = (self.logits.argmax(1) == self.labels).astype(np.int64)
        self.tensors = torch.tensor(self.probabilities), torch.tensor(self.labels)
        self.first, self.second = slice(self.rows // 2), slice(self.rows // 2, None)

    def measure(self, metric: Any) -> float:
        metric.update(*self.tensors)
        return float(metric.compute())

    def fit(self, method: Any, inputs: Array) -> Any:
        rows = torch.tensor(inputs[self.first]), self.tensors[1][self.first]
        method.fit(DataLoader(TensorDataset(*rows), batch_size=self.rows))
        return method


def basic_figures(model: Model, ours: Any) -> Iterator[Check]:
    summary, classes = ours["summary"], model.classes
    scored = model.labels, model.probabilities
    yield Check("accuracy", "NumPy", summary["accuracy"], model.correct.mean())
    top_2 = torchmetrics.multiclass_accuracy(*model.tensors, classes, "micro", top_k=2)
    yield Check("top-2", "torchmetrics", ours["top_2"], top_2, FLOAT32)
    nll = torch.nn.functional.cross_entropy(torch.tensor(model.logits), model.tensors[1])
    yield Check("NLL", "PyTorch", summary["nll"], nll)
    brier = metrics.brier_score_loss(*scored, labels=range(classes), scale_by_half=False)
    yield Check("Brier", "scikit-learn", summary["brier"], brier)


def smooth_ece(confidences: Array, correct: Array, bandwidth: float) -> float:
    """With no grid for the rows: the reflected Gaussian as its cosine series."""
    waves = np.pi * np.arange(8 / (np.pi * bandwidth) + 1)
    weights = np.exp(-0.5 * (waves * bandwidth) ** 2) * np.where(waves > 0, 2, 1)
    terms = weights * (np.cos(np.outer(waves, confidences)) @ (correct - confidences))
    places = (np.arange(10_000) + 0.5) / 10_000
    return float(np.abs(np.cos(np.outer(places, waves)) @ terms).mean() / len(correct))


def calibration_errors(model: Model, ours: Any) -> Iterator[Check]:
    summary, top = ours["summary"], (model.confidences, model.correct)
    yield Check("ECE", "netcal", summary["ece"], netcal.metrics.ECE(BINS).measure(*top))
    yield Check("MCE", "netcal", summary["mce"], netcal.metrics.MCE(BINS).measure(*top))

    def binned(probabilities: Array, labels: Array, norm: Any = "l1") -> Any:
        # torchmetrics gives a probability of exactly 1 a bin of its own.
        below_one = torch.tensor(probabilities).clamp(max=1 - 1e-15)
        error = torchmetrics.binary_calibration_error
        return error(below_one, torch.tensor(labels), BINS, norm)

    yield Check("ECE", "torchmetrics", summary["ece"], binned(*top))
    squared = binned(*top, "l2") ** 2
    yield Check("squared error", "torchmetrics", ours["squared_error"], squared)
    if model.classes == 2:
        positive = binned(model.probabilities[:, 1], model.labels)
        yield Check("positive ECE", "torchmetrics", ours["positive_class_ece"], positive)

    peer = "TorchUncertainty"
    adaptive = tu_metrics.AdaptiveCalibrationError(task="multiclass", num_bins=BINS, num_classes=model.classes)
    yield Check("adaptive ECE", peer, ours["adaptive_ece"], model.measure(adaptive), FLOAT32)
    classwise = model.measure(tu_metrics.ClasswiseCalibrationError(model.classes, BINS))
    yield Check("class-wise ECE", peer, ours["classwise_ece"], classwise, FLOAT32)
    smooth = ours["smooth_ece"]
    yield Check("smooth ECE", "its definition", smooth, smooth_ece(*top, smooth), 1e-5)
    # relplot's reflection loses half of what lies on its last grid point.
    if (model.confidences > 0.999).mean() < 0.01:
        yield Check("smooth ECE", "relplot", smooth, relplot.smECE(*top), 1e-3)
    debiased = calibration.utils.lower_bound_scaling_ce(*top, num_bins=BINS)
    yield Check(
        "debiased ECE",
        "uncertainty-calibration",
        ours["adaptive_debiased_ece"],
        debiased,
    )


def ranking_figures(model: Model, ours: Any) -> Iterator[Check]:
    rows, error, peer = model.rows, 1 - model.correct.mean(), "TorchUncertainty"
    # It takes trapezoids from coverage 1/N, which halves the two end points' weights.
    first = 1 - model.correct[model.confidences.argmax()]
    aurc = (rows * ours["aurc"] - (first + error) / 2) / (rows - 1)
    yield Check("AURC", peer, aurc, model.measure(tu_metrics.AURC()), FLOAT32)
    augrc = (rows * ours["augrc"] - first / rows / 2) / (rows - 1)
    yield Check("AUGRC", peer, augrc, model.measure(tu_metrics.AUGRC()), FLOAT32)
    coverage = np.nan_to_num(model.measure(tu_metrics.CovAt5Risk()))
    yield Check("coverage at 5% risk", peer, ours["coverage_at_5"] or 0, coverage, FLOAT32)

    logits = np.concatenate([model.logits[model.first], 0.75 * model.logits[model.second]])
    unfamiliar = np.arange(rows) >= rows // 2
    probabilities = special.softmax(logits, axis=1)
    for name, scores in {
        "max-probability": -probabilities.max(1),
        "entropy": stats.entropy(probabilities, axis=1),
        "energy": -special.logsumexp(logits, axis=1),
    }.items():
        false_rates, recalls, _ = metrics.roc_curve(unfamiliar, scores, drop_intermediate=False)
        for figure, theirs in {
            "auroc": metrics.roc_auc_score(unfamiliar, scores),
            "aupr": metrics.average_precision_score(unfamiliar, scores),
            "fpr95": false_rates[recalls >= 0.95][0],
        }.items():
            yield Check(
                f"{figure} of {name}",
                "scikit-learn",
                ours[name][figure],
                theirs,
                FLOAT32,
            )


def intervals(model: Model, ours: Any) -> Iterator[Check]:
    result = stats.bootstrap(
        [model.correct],
        np.mean,
        n_resamples=2000,
        batch=100,
        method="percentile",
        rng=0,
    )
    ends = [ours["intervals"]["accuracy"][end] for end in ("lower", "upper")]
    noise = 0.3 * result.standard_error + 1 / model.rows
    yield Check("accuracy interval", "SciPy", ends, result.confidence_interval, noise)


def vector_scaling_nll(inputs: Array, labels: Array) -> float:
    """TorchUncertainty's vector scaler has no biases, so this is plain PyTorch."""
    features, targets = torch.tensor(inputs), torch.tensor(labels)
    parameters = torch.zeros(2, inputs.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser: Any = torch.optim.LBFGS(
        [parameters],
        max_iter=2000,
        tolerance_change=1e-14,
        line_search_fn="strong_wolfe",
    )

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(features * parameters[0] + parameters[1], targets)
        torch.autograd.backward(loss)
        return loss

    optimiser.step(closure)
    return closure().item()


def scalings(model: Model, ours: Any) -> Iterator[Check]:
    scaler = model.fit(tu_fits.TemperatureScaler(torch.nn.Identity(), max_iter=1000), model.logits)
    ratio = ours["temperature"]["temperature"] / scaler.temperature[0].item()
    yield Check("temperature, as a ratio", "TorchUncertainty", ratio, 1, 1e-3)
    if "vector" not in ours:
        return
    inputs = np.maximum(special.log_softmax(model.logits, axis=1), -100)
    labels = model.labels[model.first]
    nll = vector_scaling_nll(inputs[model.first], labels)
    yield Check("vector scaling's NLL", "PyTorch", ours["vector"]["fitted_nll"], nll, 1e-8)
    regression = LogisticRegression(C=1e9, solver="newton-cg", tol=1e-10, max_iter=1000)
    regression.fit(inputs[model.first], labels)
    theirs = regression.predict_proba(inputs[model.second])
    yield Check("matrix scaling", "scikit-learn", ours["matrix"]["probabilities"], theirs, 1e-4)


def curves(model: Model, ours: Any) -> Iterator[Check]:
    fitted, new = model.probabilities[model.first], model.probabilities[model.second]
    labels, classes = model.labels[model.first], range(model.classes)

    def compare(method: str, peer: str, columns: list[Array], usable: Array) -> Check:
        theirs = np.stack(columns, axis=1)
        usable = usable & (theirs.sum(1) > 0)
        theirs = theirs[usable] / theirs[usable].sum(1, keepdims=True)
        theirs = (1 - UNIFORM_SHARE) * theirs + UNIFORM_SHARE / model.classes
        return Check(
            method,
            peer,
            np.reshape(ours[method]["probabilities"], new.shape)[usable],
            theirs,
            1e-6,
        )

    isotonic = IsotonicRegression(out_of_bounds="clip")
    # scikit-learn takes inputs within 1e-15 of each other for equal.
    columns = [isotonic.fit(1e30 * fitted[:, c], labels == c).predict(1e30 * new[:, c]) for c in classes]
    yield compare("isotonic", "scikit-learn", columns, new.max(1) < 1 - 1e-9)

    binning = netcal.binning.HistogramBinning(BINS, detection=True)
    columns = [binning.fit(fitted[:, c], (labels == c).astype(int)).transform(new[:, c]) for c in classes]
    # netcal fills an empty bin with its midpoint.
    reached = [np.isin(np.ceil(new[:, c] * BINS), np.ceil(fitted[:, c] * BINS)) for c in classes]
    yield compare("histogram", "netcal", columns, np.all(reached, axis=0))


def conformal_sets(model: Model, ours: Any) -> Iterator[Check]:
    # It interpolates a plain quantile, so it is given the level that lands on our rank.
    rows = model.rows // 2
    rank = math.ceil((rows + 1) * (1 - MISCOVERAGE))
    common = {
        "alpha": 1 - (rank - 1) / (rows - 1),
        "model": torch.nn.Identity(),
        "enable_ts": False,
    }
    for name, method in {
        "threshold": tu_fits.ConformalClsTHR(**common),
        "aps": tu_fits.ConformalClsAPS(randomized=False, **common),
        "raps": tu_fits.ConformalClsRAPS(randomized=False, **common),
    }.items():
        sets = model.fit(method, model.logits)(torch.tensor(model.logits[model.second])).numpy() > 0
        hits = sets[np.arange(len(sets)), model.labels[model.second]]
        peer, threshold = "TorchUncertainty", ours[name]["threshold"]["value"]
        yield Check(f"{name} sets' threshold", peer, threshold, method.quantile, 1e-6)
        # Every row's last class has this score, and there its rounding decides.
        if abs(threshold - 1 - (name == "raps") * 0.1 * (model.classes - 1)) < 1e-12:
            continue
        summary = ours[name]["summary"]
        yield Check(f"{name} sets' coverage", peer, summary["coverage"], hits.mean())
        yield Check(f"{name} sets' mean size", peer, summary["mean_size"], sets.sum(1).mean())


GROUPS = [
    basic_figures,
    calibration_errors,
    ranking_figures,
    intervals,
    scalings,
    curves,
    conformal_sets,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs=2, action="append", default=[], metavar=("LOGITS", "LABELS"))
    models = {
        f"{classes} simulated classes": simulate(4000, classes, seed=classes, sharpness=1.5)
        for classes, sharpness in [(2, 1.5), (6, 0.3)]
    }
    for logits, labels in parser.parse_args().model:
        models[logits] = np.load(logits), np.load(labels)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    example = build_example("figures")

    passed = []
    for name, arrays in models.items():
        model = Model(*arrays)
        request = {"logits": model.logits.tolist(), "labels": model.labels.tolist()}
        ours = json.loads(subprocess.check_output(example, input=json.dumps(request), text=True))
        print(f"\n{name:53} difference  tolerance")
        for check in (check for group in GROUPS for check in group(model, ours)):
            passed.append(check.difference <= check.tolerance)
            print(
                f"  {check.figure:26} {check.peer:24} {check.difference:10.1e}",
                f"{check.tolerance:10.0e}",
                "" if passed[-1] else "DIFFERS",
            )
    print(f"\n{sum(passed)} of {len(passed)} comparisons agree")
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
