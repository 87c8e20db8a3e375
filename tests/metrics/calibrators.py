"""Compares `auto` with probmetrics' `logistic` calibrator, on rows that neither was fitted on.

A case is one set of predictions and a number of fitting rows, with figures that are means
over seeded splits. Exits with 1 unless, on the real sets, `auto` has the lower NLL in two
thirds of the cases and is never worse by more than 2% plus 0.002. Where only the top label
is known, both sides calibrate the two classes "wrong" and "right".

It first checks weighted fits against scikit-learn.
"""

import argparse
import csv
import hashlib
import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from driver import ROOT, build_example, simulate

BINS = 15
FITTING_ROWS = (250, 5000)
SIMULATED_ROWS = 25_000
# The design was tuned on seeds below this one.
FIRST_SEED = 100
CACHE = ROOT / "target" / "probmetrics"

Array = NDArray[Any]


@dataclass
class Model:
    """One model's outputs, as log-probabilities."""

    name: str
    logits: Array
    labels: Array
    is_real: bool = True
    is_top_label: bool = False

    def __post_init__(self) -> None:
        # JSON has no infinity, and the exponential of this is 0 too.
        self.logits = special.log_softmax(self.logits.astype(np.float64), axis=1).clip(-1000)
        self.labels = self.labels.astype(np.int64)

    def split(self, rows: int, seed: int) -> tuple[Array, Array]:
        order = np.random.default_rng(seed).permutation(len(self.labels))
        return order[:rows], order[rows:]

    def figures(self, probabilities: Array, rows: Array) -> list[float]:
        """Accuracy, ECE and NLL. A probability of 0 counts as 1e-15, so that means stay finite."""
        labels = self.labels[rows]
        predicted = np.ones_like(labels) if self.is_top_label else probabilities.argmax(1)
        confidences, correct = probabilities[np.arange(len(rows)), predicted], predicted == labels
        gaps = np.bincount(np.ceil(confidences * BINS).astype(int), correct - confidences)
        nll = -np.log(probabilities[np.arange(len(rows)), labels].clip(1e-15)).mean()
        return [float(correct.mean()), float(np.abs(gaps).sum() / len(rows)), float(nll)]


def real_models(folder: Path) -> Iterator[Model]:
    for name in ["agnews_gpt2", "cifar10_resnet-20", "cifar100_vgg19_bn", "pneumoniamnist_resnet50"]:
        yield Model(name, np.load(folder / f"{name}.logits.npy"), np.load(folder / f"{name}.labels.npy"))
    archive = np.load(folder / "cifar10_wrn-16-4.npz")
    yield Model("cifar10_wrn-16-4", np.log(archive["predictions"]), archive["ground_truth"])
    yield Model("imdb", np.log(np.load(folder / "imdb.probabilities.npy")), np.load(folder / "imdb.labels.npy"))
    labels, predicted, confidences = np.loadtxt(folder / "cifar10_resnet-110.csv", delimiter=",", skiprows=1).T
    logits = np.log(np.stack([1 - confidences, confidences], axis=1))
    yield Model("cifar10_resnet-110", logits, labels == predicted, is_top_label=True)


def simulated_models() -> Iterator[Model]:
    generator = np.random.default_rng(0)
    # Unit normals this far apart overlap in 0.6% and 0.02% of the rows.
    for name, distance, scale, offset in [
        ("nearly_separable", 5, 5, 0),
        ("nearly_separable_shifted", 5, 0.5, 1),
        ("separable", 7, 1, 0),
        ("separable_shifted", 7, 3, 6),
    ]:
        labels = generator.integers(2, size=SIMULATED_ROWS)
        odds = scale * (generator.standard_normal(SIMULATED_ROWS) + distance * (labels - 0.5)) + offset
        yield Model(name, np.stack([np.zeros_like(odds), odds], axis=1), labels, is_real=False)
    for name, leak in [("nine_confused", 0.8), ("nine_slightly_confused", 0.3)]:
        logits, labels = simulate(SIMULATED_ROWS, 9, seed=9, sharpness=1.5)
        mixing = np.eye(9)
        mixing[[1, 4, 7, 5], [0, 2, 5, 7]] = leak
        yield Model(name, logits @ mixing.T + 3 * leak * generator.standard_normal(9), labels, is_real=False)


def ours(example: Path, model: Model, fitted: Array, new: Array, **settings: Any) -> tuple[str, Array]:
    """The method that was fitted, and its probabilities for the new rows."""
    request = {
        "logits": model.logits[fitted].tolist(),
        "labels": model.labels[fitted].tolist(),
        "new": model.logits[new].tolist(),
        "is_top_label": model.is_top_label,
    }
    answer = json.loads(subprocess.check_output(example, input=json.dumps(request | settings), text=True))
    return answer["method"], np.reshape(answer["probabilities"], (len(new), -1))


def peer() -> Any:
    # probmetrics' optimiser compiles a few functions with TorchScript, which PyTorch 2.16 lacks.
    vars(import_module("torch.jit")).setdefault("script", lambda function: function)
    return import_module("probmetrics.calibrators").get_calibrator("logistic")


def peer_figures(model: Model, fitted: Array, new: Array) -> list[float]:
    digest = hashlib.sha256(b"".join(part.tobytes() for part in [model.logits, model.labels, fitted, new]))
    file = CACHE / f"{version('probmetrics')}-{len(fitted)}-{digest.hexdigest()[:16]}.json"
    if not file.exists():
        calibrator = peer()
        calibrator.fit(np.exp(model.logits[fitted]), model.labels[fitted])
        CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(model.figures(calibrator.predict_proba(np.exp(model.logits[new])), new)))
    return list(json.loads(file.read_text()))


def check_weights(example: Path) -> None:
    model = Model("weighted", *simulate(2000, 2, seed=2, sharpness=1.5))
    fitted, new = model.split(1000, seed=0)
    weights = np.random.default_rng(0).integers(4, size=1000) * (1 + model.labels[fitted]) / 3
    logits, labels = model.logits, model.labels[fitted]
    odds = logits[:, 1:] - logits[:, :1]

    def regression(inputs: Array, intercept: bool = True) -> Any:
        regressor = LogisticRegression(C=1e12, fit_intercept=intercept, solver="newton-cg", tol=1e-12)
        return regressor.fit(inputs[fitted], labels, weights).predict_proba(inputs[new])[:, 1]

    isotonic = IsotonicRegression(out_of_bounds="clip").fit(np.exp(logits[fitted, 1]), labels, weights)
    for method, theirs in {
        "temperature": regression(odds, intercept=False),
        "platt": regression(odds),
        "beta": regression(logits),
        "vector": regression(logits),
        "matrix": regression(logits),
        "isotonic": isotonic.predict(np.exp(logits[new, 1])),
    }.items():
        _, probabilities = ours(example, model, fitted, new, method=method, weights=weights.tolist(), penalty=1e-9)
        difference = np.abs(probabilities[:, 1] - theirs).max()
        print(f"weighted {method:12} differs from scikit-learn by {difference:.0e}")
        # A search stops within 1e-7 or 1e-12 of the least NLL, which leaves about the root of that here.
        assert difference <= (1e-3 if method in ("platt", "beta") else 1e-5)


def is_close_enough(nll: Any, peer_nll: Any) -> Any:
    return nll <= 1.02 * peer_nll + 0.002


def compare(example: Path, model: Model, rows: int, splits: int) -> dict[str, Any]:
    methods, figures = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + splits):
        fitted, new = model.split(rows, seed)
        method, probabilities = ours(example, model, fitted, new, method="auto")
        methods.append(method)
        figures.append(model.figures(probabilities, new) + peer_figures(model, fitted, new))
    names = [f"{side}_{figure}" for side in ["auto", "probmetrics"] for figure in ["accuracy", "ece", "nll"]]
    columns = dict(zip(names, np.transpose(figures), strict=True))
    nlls = columns["auto_nll"], columns["probmetrics_nll"]
    return {
        "set": model.name,
        "kind": "real" if model.is_real else "simulated",
        "fitting_rows": rows,
        "splits": splits,
        **{name: round(float(column.mean()), 5) for name, column in columns.items()},
        "splits_won": int(np.less(*nlls).sum()),
        "splits_clearly_lost": int((~is_close_enough(*nlls)).sum()),
        "chosen": " ".join(f"{method}:{methods.count(method)}" for method in sorted(set(methods))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path, help="the folder of real models' outputs")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--out", type=Path, default=ROOT / "data" / "results" / "calibrators.csv")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    example = build_example("calibrate")
    check_weights(example)

    cases = []
    for model in [*real_models(arguments.predictions), *simulated_models()]:
        for rows in FITTING_ROWS:
            cases.append(compare(example, model, min(rows, 2 * len(model.labels) // 3), arguments.splits))
            print(*cases[-1].values(), flush=True)
    with arguments.out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(cases[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(cases)

    real = [(case["auto_nll"], case["probmetrics_nll"]) for case in cases if case["kind"] == "real"]
    won, lost = sum(nll < theirs for nll, theirs in real), sum(not is_close_enough(*nlls) for nlls in real)
    print(f"\nOf {len(real)} real cases, auto has the lower NLL in {won}, and is clearly worse in {lost}")
    sys.exit(0 if 3 * won >= 2 * len(real) and lost == 0 else 1)


if __name__ == "__main__":
    main()
