"""Times `vwci fit --features` against scikit-learn's calibrated logistic regression, on Gaussian clusters.

The time of `fit` is that of its whole process. scikit-learn's leaves out its start and the reading of the files.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression

# Rows, features and classes.
SIZES = [(20_000, 16, 10), (200_000, 16, 10), (50_000, 384, 10), (50_000, 384, 100)]
# The length of a class's mean, in standard deviations. The classes then overlap.
REACH = 3.0


def compare(program: Path, rows: int, width: int, classes: int, folder: Path) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    means = random.normal(scale=REACH / width**0.5, size=(classes, width))
    features = (means[labels] + random.normal(size=(rows, width))).astype(np.float32)
    np.save(folder / "features.npy", features)
    np.save(folder / "labels.npy", labels)

    command = [str(program.resolve()), "fit", "--features=features.npy", "--labels=labels.npy", "--out=run"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    ours = time.perf_counter() - start

    start = time.perf_counter()
    CalibratedClassifierCV(LogisticRegression(max_iter=1000)).fit(features, labels)
    theirs = time.perf_counter() - start
    print(f"{rows:,} rows, {width} features, {classes} classes: vwci {ours:.1f} s, scikit-learn {theirs:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vwci", type=Path, help="the program, such as target/release/vwci")
    args = parser.parse_args()
    for rows, width, classes in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            compare(args.vwci, rows, width, classes, Path(folder))


if __name__ == "__main__":
    main()
