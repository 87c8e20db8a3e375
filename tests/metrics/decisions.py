"""Compares `vwci evaluate` with scikit-learn, and `vwci threshold` with MAPIE, on real predictions.

    python tests/metrics/decisions.py target/release/vwci FOLDER

FOLDER holds the predictions and their `expected.json`. Exits with 1 if a figure, weighted or not, differs
by more than 1e-9, or if MAPIE's risk control answers more rows on average.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from mapie.risk_control import BinaryClassificationController
from numpy.typing import NDArray
from scipy import special
from sklearn import calibration, metrics

SPLITS = 30
Array = NDArray[Any]


def vwci(binary: Path, arguments: str) -> Any:
    return json.loads(subprocess.run([binary, *arguments.split(), "--json"], check=True, capture_output=True).stdout)


def real_sets(folder: Path) -> Iterator[tuple[str, Array, Array]]:
    """The name, the probabilities and the labels of each set that has every score."""

    def load(given: str) -> Array:
        file, _, key = given.partition(":")
        return np.asarray(np.load(folder / file)[key] if key else np.load(folder / file))

    for entry in json.loads((folder / "expected.json").read_text()):
        if given := entry.get("logits") or entry.get("probabilities"):
            scores = load(given).astype(np.float64)
            scores = special.softmax(scores, 1) if "logits" in entry else scores / scores.sum(1, keepdims=True)
            yield given.split(".")[0], scores, load(entry["labels"]).astype(np.int64)


def pairs(ours: Any, scores: Array, labels: Array, groups: Array, weights: Array | None) -> Iterator[tuple[Any, Any]]:
    """Each of our figures with scikit-learn's."""
    predicted, weighted = scores.argmax(1), {"sample_weight": weights}
    yield ours["accuracy"], metrics.accuracy_score(labels, predicted, **weighted)
    yield ours["brier"], metrics.brier_score_loss(labels, scores, scale_by_half=False, **weighted)
    # scikit-learn clips smaller probabilities, and we don't.
    if scores[np.arange(len(labels)), labels].min() > 1e-15:
        yield ours["nll"], metrics.log_loss(labels, scores, **weighted)
    precision, recall, _, _ = metrics.precision_recall_fscore_support(labels, predicted, **weighted)
    yield [one["precision"] for one in ours["per_class"]], precision
    yield [one["recall"] for one in ours["per_class"]], recall
    shares = metrics.confusion_matrix(labels, predicted, normalize="true", **weighted)
    for confusion in ours["confusions"]:
        yield confusion["share"], shares[int(confusion["label"]), int(confusion["predicted"])]
    for group in ours["groups"]:
        own = groups == int(group["name"])
        own_weights = None if weights is None else weights[own]
        yield group["accuracy"], metrics.accuracy_score(labels[own], predicted[own], sample_weight=own_weights)
    if scores.shape[1] == 2:
        yield [ours["specificity"], ours["sensitivity"]], recall
        yield ours["auroc"], metrics.roc_auc_score(labels, scores[:, 1], **weighted)
    if scores.shape[1] == 2 and weights is None:
        filled = [one for one in ours["positive_class"]["reliability"] if one["rows"]]
        curve = [[one[key] for one in filled] for key in ["accuracy", "confidence"]]
        yield curve, calibration.calibration_curve(labels, scores[:, 1], n_bins=15)


def check_figures(binary: Path, name: str, scores: Array, labels: Array) -> bool:
    generator = np.random.default_rng(0)
    groups, weights = generator.integers(5, size=len(labels)), generator.exponential(size=len(labels))
    for file, values in {"scores": scores, "labels": labels, "groups": groups, "weights": weights}.items():
        np.save(file, values)
    command = "evaluate --probabilities scores.npy --labels labels.npy --groups groups.npy --quick"
    found = [
        *pairs(vwci(binary, command), scores, labels, groups, None),
        *pairs(vwci(binary, f"{command} --weights weights.npy"), scores, labels, groups, weights),
    ]
    gap = max(np.abs(np.array(ours) - np.array(theirs)).max() for ours, theirs in found)
    print(f"{name:24} {len(found)} figures are within {gap:.0e} of scikit-learn's", flush=True)
    return bool(gap <= 1e-9)


def mapie_threshold(confidences: Array, is_right: Array, limit: float) -> float:
    """Answering is a binary decision, and its precision is the share of the answers that are right."""
    controller = BinaryClassificationController(lambda rows: np.c_[1 - rows, rows], "precision", 1 - limit)
    return float(min(controller.calibrate(confidences, is_right.astype(int)).valid_predict_params, default=np.inf))


def check_rules(binary: Path, name: str, scores: Array, labels: Array) -> Iterator[bool]:
    confidences, is_right = scores.max(1), scores.argmax(1) == labels
    generator = np.random.default_rng(1)
    for rows in [rows for rows in [300, 3000] if rows < len(labels)]:
        answered: dict[float, list[Array]] = {0.02: [], 0.05: [], 0.1: []}
        for _ in range(SPLITS):
            held_out, unseen = np.split(generator.permutation(len(labels)), [rows])
            np.save("scores", scores[held_out])
            np.save("labels", labels[held_out])
            for limit, shares in answered.items():
                rule = vwci(binary, f"threshold --probabilities scores.npy --labels labels.npy --max-error {limit}")
                theirs = mapie_threshold(confidences[held_out], is_right[held_out], limit)
                thresholds = [np.inf if rule["threshold"] is None else rule["threshold"], theirs]
                shares.append((confidences[unseen, None] >= thresholds).mean(0))
        for limit, shares in answered.items():
            ours, peer = np.mean(shares, 0)
            print(f"{name:24} {rows:4} rows, {limit:4.0%} errors: we answer {ours:6.1%}, MAPIE {peer:6.1%}", flush=True)
            yield bool(ours >= peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the vwci to check")
    parser.add_argument("folder", type=Path, help="the real predictions")
    arguments = parser.parse_args()
    binary, sets = arguments.binary.resolve(), list(real_sets(arguments.folder))
    # MAPIE warns each time that it finds no threshold.
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        results = [check_figures(binary, *one) for one in sets]
        results += [result for one in sets for result in check_rules(binary, *one)]
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()
