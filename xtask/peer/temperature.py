"""Compares the default VWCI with cross-entropy and the best temperature for the test rows, in eight small settings.

    python xtask/peer/temperature.py target/release/vwci runs/temperature

Both train on the same rows. It resumes, and prints means of three seeds, which it computes from the saved logits.
"""

import argparse
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

BINS = 15
SEEDS = range(3)
SHARED = "--precision bf16 --threads 1 --image-size 16 --batch 32"
PLAIN = "--crop-padding 0 --flip false"
CROPPED = "--crop-padding 1"
CIFAR = "--data cifar100 --classes"
TINY = "--data tiny-imagenet --classes 20"
VGG = "--model vgg16 --width 0.25 --lr 0.015"
RESNET = "--model resnet34 --width 0.125 --lr 0.05"
WRN = "--model wrn16-8 --width 0.125 --lr 0.05"
DENSENET = "--model densenet40-12"

# The rule was designed on validation rows of densenet-cifar and the first two of each kind.
MEMORISING = {
    "vgg-cifar": f"{VGG} {CIFAR} 20 --train-size 3000 --epochs 60 {PLAIN}",
    "wrn-tiny": f"{WRN} {TINY} --train-size 3200 --epochs 35 {PLAIN}",
    "resnet-fashion": f"{RESNET} --data sample --train-size 3200 --epochs 50 {PLAIN}",
    "densenet-cifar": f"{DENSENET} --width 0.34 --lr 0.1 {CIFAR} 10 --train-size 2000 --epochs 30 {PLAIN}",
}
SETTINGS = MEMORISING | {
    "resnet-cifar": f"{RESNET} {CIFAR} 20 --train-size 6000 --epochs 22 {CROPPED}",
    "densenet-tiny": f"{DENSENET} --width 0.25 --lr 0.05 {TINY} --train-size 4000 --epochs 10 {CROPPED}",
    "vgg-fashion": f"{VGG} --data sample --train-size 3200 --epochs 15 {CROPPED}",
    "wrn-cifar": f"{WRN} {CIFAR} 40 --train-size 10000 --epochs 10 {CROPPED}",
}

# These are the rows that VWCI holds out.
RIVAL = "--loss ce --val-fraction 0.1"
METHODS = {
    "rival": RIVAL,
    "vwci": "--loss vwci",
    "plain-recipe": f"{RIVAL} --masks-from start --average 0",
    "repair": "--loss vwci",
    "flat": "--loss vwci --alpha flat",
    "passes": f"{RIVAL} --passes 5",
}


def folder(out: Path, setting: str, method: str, seed: int) -> Path:
    return out / f"{setting}-{method}-{seed}"


def settings_of(method: str) -> dict[str, str]:
    return MEMORISING if method == "repair" else SETTINGS


def train(vwci: str, out: Path, setting: str, method: str, seed: int) -> None:
    run = folder(out, setting, method, seed)
    flags = f"{SHARED} {METHODS[method]} --seed {seed}".split()
    if method == "repair":
        flags += ["--init", str(folder(out, setting, "rival", seed))]
    else:
        flags += SETTINGS[setting].split()
    if not (run / "metrics.json").exists():
        subprocess.run([vwci, "train", *flags, "--out", run], check=True, stdout=subprocess.DEVNULL)


def measure(logits: Array, labels: NDArray[np.int64]) -> Array:
    """The accuracy, ECE, NLL and AURC."""
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    confidence = np.exp(logs.max(axis=1))
    right = logs.argmax(axis=1) == labels
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    ece = np.abs(np.bincount(bins, confidence - right)).sum() / len(labels)
    nll = -logs[np.arange(len(labels)), labels].mean()
    risks = np.cumsum(~right[np.argsort(-confidence)]) / np.arange(1, len(labels) + 1)
    return np.array([100 * right.mean(), ece, nll, risks.mean()])


def figures(out: Path, setting: str, method: str) -> Array:
    """One row of figures for each seed. Cross-entropy gets the temperature with the lowest NLL."""
    temperatures = np.geomspace(0.5, 8, 200) if METHODS[method].startswith(RIVAL) else np.ones(1)
    rows = []
    for seed in SEEDS:
        run = folder(out, setting, method, seed)
        logits = np.load(run / "test-logits.npy").astype(np.float64)
        labels = np.load(run / "test-labels.npy")
        tried = np.array([measure(logits / temperature, labels) for temperature in temperatures])
        rows.append(tried[tried[:, 2].argmin()])
    return np.array(rows)


def report(out: Path, method: str) -> None:
    print(f"\n{method}: accuracy, ECE, NLL; against the rival: accuracy (standard error), NLL, AURC", flush=True)
    for setting in settings_of(method):
        own = figures(out, setting, method)
        rival = figures(out, setting, "rival")
        accuracy, ece, nll, _ = own.mean(axis=0)
        gains = own[:, 0] - rival[:, 0]
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        ratios = own.mean(axis=0) / rival.mean(axis=0)
        print(f"{setting:15} {accuracy:.1f}%, {ece:.3f}, {nll:.3f}", end="; ")
        print(f"{gains.mean():+.1f} ({error:.1f}), {ratios[2]:.3f}, {ratios[3]:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vwci")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for method in METHODS:
            runs = [(setting, method, seed) for setting in settings_of(method) for seed in SEEDS]
            for job in [pool.submit(train, args.vwci, args.out, *run) for run in runs]:
                job.result()
            report(args.out, method)


if __name__ == "__main__":
    main()
