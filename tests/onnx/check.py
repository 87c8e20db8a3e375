"""Checks that ONNX Runtime gives vwci's probabilities for every network that vwci exports.

    pip install -r tests/onnx/requirements.txt
    python tests/onnx/check.py target/debug/vwci

Each network is trained briefly on generated images, so that its batch norms have statistics of their own.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

TOLERANCE = 1e-4
CLASSES = ["=1+1", "cat", "é 猫"]
BATCHES = [1, 5, 64]
# 33 stays odd through every halving, and 22 is even, odd, even and odd.
SIDES = [33, 22]
TRAINING = ["--width", "0.125", "--loss", "ce", "--batch", "8", "--epochs", "4", "--lr", "0.02"]
TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial-photos.md"


@dataclass
class Vwci:
    """The binary under test."""

    binary: Path

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"VWCI_DATA_DIR": "data"}
        command = [str(self.binary), *arguments]
        return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)

    def json(self, *arguments: str) -> Any:
        done = self.run(*arguments, "--json")
        if done.returncode != 0:
            sys.exit(f"vwci {' '.join(arguments)} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def models(self) -> list[str]:
        """The names that it offers in place of a wrong one, so that no new network is left out."""
        return self.run("bench", "--model", "?").stderr.split("choose ")[1].splitlines()[0].split(", ")

    def predict(self, run: str, images: str, *flags: str) -> tuple[list[str], list[dict[str, float]]]:
        """The files, and each one's probabilities by class."""
        rows = self.json("predict", run, images, "--top-k", "1000", *flags)["predictions"]
        return [row["file"] for row in rows], [{top["class"]: top["probability"] for top in row["top"]} for row in rows]


def write_images(folder: str, height: int, width: int, grey: bool = False) -> None:
    """Noisy images whose colour and brightness hint at their class."""
    generator = np.random.default_rng(height)
    for label, name in enumerate(CLASSES):
        Path(folder, name).mkdir(parents=True)
        for index in range(50):
            colour = generator.normal(90 + 20 * label + 40 * (np.arange(3) == label), 30)
            pixels = generator.normal(colour, 40, (height, width, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).convert("L" if grey else "RGB").save(Path(folder, name, f"{index}.png"))


def as_input(file: str) -> NDArray[np.float32]:
    pixels = np.atleast_3d(np.asarray(Image.open(file), dtype=np.float32))
    return pixels.transpose(2, 0, 1) / np.float32(255)


def report(name: str, gap: float, spread: float) -> bool:
    # A network that ignored its input would agree too easily.
    passed = gap <= TOLERANCE and spread > 100 * TOLERANCE
    print(f"{name:44} gap {gap:.1e}  spread over images {spread:.2f}  {'ok' if passed else 'FAILED'}", flush=True)
    return passed


def compare(vwci: Vwci, run: str, images: str, *flags: str) -> bool:
    """Exports a run, and gives both sides images that already have its size."""
    vwci.json("export", run, "--onnx", "model.onnx", *flags)
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    files, ours = vwci.predict(run, images, *flags)
    want = np.array([[row[name] for name in names] for row in ours])
    inputs = np.stack([as_input(file) for file in files])
    gaps = []
    for batch in BATCHES:
        parts = np.split(inputs, range(batch, len(inputs), batch))
        got = np.concatenate([session.run(["probabilities"], {"image": part})[0] for part in parts])
        gaps.append(np.abs(got - want).max())
    return report(" ".join([run, *flags]), float(np.max(gaps)), float(np.ptp(want, axis=0).max()))


def compare_answers(vwci: Vwci, run: str, images: str) -> bool:
    """Exports a rule whose threshold is moved to the images' median confidence, so that it has both answers."""
    vwci.json("threshold", run, "--max-error", "90%", "--calibrator", "vector.json", "--out", "rule.json")
    rule = json.loads(Path("rule.json").read_text(encoding="utf-8"))
    rows = vwci.json("predict", run, images, "--rule", "rule.json")["predictions"]
    rule["threshold"] = float(np.median([row["confidence"] for row in rows]))
    Path("rule.json").write_text(json.dumps(rule), encoding="utf-8")
    agrees = compare(vwci, run, images, "--rule", "rule.json")
    rows = vwci.json("predict", run, images, "--rule", "rule.json")["predictions"]
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    got = session.run(["answer"], {"image": np.stack([as_input(row["file"]) for row in rows])})[0]
    want = np.array([row["class"] is not None for row in rows])
    return report("the rule's answers", float(np.mean(got != want)), float(want.std())) and agrees


def follow_tutorial(vwci: Vwci) -> bool:
    """Runs the tutorial's Python, which frames pictures of other sizes by the model's metadata."""
    write_images("wide", 41, 70)
    # Pillow 13 would scale a picture over twice as tall as wide downwards first, and round otherwise.
    write_images("tall", 70, 37)
    vwci.json("train", "--data", "wide", "--model", "resnet18", "--crop-fraction", "0.875", *TRAINING, "--out", "pets")
    vwci.json("threshold", "pets", "--max-error", "90%", "--out", "rule.json")
    vwci.json("export", "pets", "--onnx", "pets.onnx", "--rule", "rule.json")
    page: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL)[0], page)  # noqa: S102
    got, want = [], []
    for folder in ["wide", "tall"]:
        for file, ours in zip(*vwci.predict("pets", folder), strict=True):
            theirs, _ = page["classify"](file)
            got.append([theirs[name] for name in CLASSES])
            want.append([ours[name] for name in CLASSES])
    gap = np.abs(np.array(got) - np.array(want)).max()
    return report("the tutorial's Python", float(gap), float(np.ptp(want, axis=0).max()))


def check(vwci: Vwci) -> list[bool]:
    results = []
    networks = {model: ["--model", model] for model in vwci.models()}
    for model in [model for model in networks if model.startswith("resnet")]:
        networks[f"{model}-imagenet"] = ["--model", model, "--stem", "imagenet"]
    networks["resnet18-heads"] = ["--model", "resnet18", "--heads", "3"]
    for side in SIDES:
        images = f"images-{side}"
        write_images(images, side, side)
        for name, flags in networks.items():
            run = f"{name}-{side}px"
            vwci.json("train", "--data", images, "--image-size", str(side), *flags, *TRAINING, "--out", run)
            results.append(compare(vwci, run, images, "--temperature", "0.7"))

    write_images("grey", 32, 32, grey=True)
    sample = ["--data", "sample", "--train-size", "400", "--test-size", "20", "--val-fraction", "0.5"]
    vwci.json("train", *sample, "--model", "resnet18", *TRAINING, "--out", "sample")
    results.append(compare(vwci, "sample", "grey"))
    for method in ["temperature", "vector", "matrix", "platt", "structured"]:
        vwci.json("calibrate", "sample", "--method", method, "--out", f"{method}.json")
        results.append(compare(vwci, "sample", "grey", "--calibrator", f"{method}.json"))
    return [*results, compare_answers(vwci, "sample", "grey"), follow_tutorial(vwci)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the vwci to check")
    vwci = Vwci(parser.parse_args().binary.resolve())
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        results = check(vwci)
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()
