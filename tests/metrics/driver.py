"""What the comparison and the benchmark share: the Rust examples and simulated logits."""

import json
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]


def build_example(name: str, features: str = "") -> Path:
    """Builds one of vwci-metrics' examples for release and returns its path."""
    command = ["cargo", "build", "--release", "-p", "vwci-metrics", "--example", name]
    command += ["--features", features, "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE)
    messages = [json.loads(line) for line in output.stdout.splitlines()]
    return Path(next(m["executable"] for m in messages if m.get("executable")))


def simulate(rows: int, classes: int, seed: int, sharpness: float) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Logits of a model whose right temperature is `sharpness`, and its labels."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=rows)
    # Given unit normals with the label's shifted by d, the posterior is softmax(d x).
    shift = 0.6 + np.sqrt(2 * np.log(classes))
    logits = generator.standard_normal((rows, classes), dtype=np.float32)
    logits[np.arange(rows), labels] += shift
    logits *= np.float32(shift * sharpness)
    return logits, labels
