"""Times vwci-metrics against torchmetrics and PyTorch's L-BFGS, in one run.

Both sides start from f32 logits in memory and use the same number of threads. They take
turns, and each side's best time counts. Needs numpy, torch and torchmetrics.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import (
    multiclass_accuracy,
    multiclass_calibration_error,
)

from driver import build_example, simulate

CLASSES = 1000
TEMPERATURE_TOLERANCE = 1e-4


def peer_figures(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """One shared softmax, no validation, and plain torch for what torchmetrics lacks."""
    probabilities = logits.softmax(1)
    arguments = (probabilities, labels, CLASSES)
    error = partial(multiclass_calibration_error, *arguments, validate_args=False)
    true = probabilities.gather(1, labels[:, None])[:, 0]
    squares = torch.linalg.vector_norm(probabilities, dim=1).square()
    figures = {
        "accuracy": multiclass_accuracy(*arguments, "micro", validate_args=False),
        "ece": error(norm="l1"),
        "mce": error(norm="max"),
        "nll": -true.log().mean(),
        "brier": (squares - 2 * true + 1).mean(),
    }
    return {name: float(value) for name, value in figures.items()}


class Arrived(Exception):
    """L-BFGS has proposed the optimum."""


def peer_fit(logits: Tensor, labels: Tensor, optimum: float) -> int:
    """Counts L-BFGS's evaluations up to `optimum`. It pays for no test of convergence."""
    log_temperature = torch.zeros(1, requires_grad=True)
    optimiser = torch.optim.LBFGS([log_temperature], max_iter=100, line_search_fn="strong_wolfe")
    evaluations = 0

    def closure() -> Tensor:
        nonlocal evaluations
        if abs(log_temperature.exp().item() / optimum - 1) <= TEMPERATURE_TOLERANCE:
            raise Arrived
        evaluations += 1
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits / log_temperature.exp(), labels)
        torch.autograd.backward(loss)
        return loss

    step: Callable[..., object] = optimiser.step
    try:
        step(closure)
    except Arrived:
        return evaluations
    sys.exit(f"L-BFGS stopped at {log_temperature.exp().item()}, not {optimum}")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--features", default="", help="of the crate, such as simd")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    example = build_example("speed", options.features)
    logits, labels = simulate(options.rows, CLASSES, seed=0, sharpness=1.8)
    tensors = torch.from_numpy(logits), torch.from_numpy(labels)

    def ours(folder: Path) -> Any:
        command = [example, folder / "logits", folder / "labels"]
        environment = os.environ | {"RAYON_NUM_THREADS": str(options.threads)}
        return json.loads(subprocess.check_output([*command, str(CLASSES)], env=environment))

    def append(folder: Path, copies: int) -> None:
        for name, array in [("logits", logits), ("labels", labels.astype(np.int32))]:
            with open(folder / name, "ab") as file:
                for _ in range(copies):
                    array.tofile(file)

    small = []
    peer: dict[str, list[float]] = {"figures": [], "fit": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        append(folder, 1)
        for _ in range(options.repeats):
            small.append(ours(folder))
            seconds, figures = timed(partial(peer_figures, *tensors))
            peer["figures"].append(seconds)
            optimum = small[0]["temperature"]
            seconds, evaluations = timed(partial(peer_fit, *tensors, optimum))
            peer["fit"].append(seconds)
        append(folder, 9)
        large = [ours(folder) for _ in range(options.repeats)]

    for figure, value in figures.items():
        if not abs(small[0]["summary"][figure] - value) <= 1e-3:
            sys.exit(f"{figure} is {small[0]['summary'][figure]}, the peer's {value}")
    print(f"{options.rows} x {CLASSES} f32 logits, {options.threads} threads")
    print(f"temperature {optimum:.6f}, after {evaluations} evaluations of L-BFGS")
    for job, times in peer.items():
        best, tenfold = (min(run[f"{job}_seconds"] for run in runs) for runs in (small, large))
        print(
            f"{job:8} ours {best:.3f} s, peer {min(times):.3f} s:",
            f"{min(times) / best:.1f}x as fast;",
            f"ten times the rows take {tenfold / best:.1f}x the time",
        )
    for runs, size in [(small, logits.nbytes), (large, 10 * logits.nbytes)]:
        if peak := runs[0]["peak_bytes"]:
            print(f"peak memory {peak / size:.2f}x a file of {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
