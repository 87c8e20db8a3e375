#!/usr/bin/env python3
"""Prove the vwci binary beside this file on this machine's GPU, in under eight minutes.

It compares every layer and a whole step of each network with the CPU, trains on the embedded sample, moves a
checkpoint between devices, and times a step beside PyTorch. Given backbones and a folder `photos` in data/, it times
the backbones, and compares `embed`, `fit` and `predict` with the CPU's. The figures go to results.json.
It exits with 1 if a check fails; a slow step is only reported. A binary without CUDA is checked on the CPU.

It needs NVIDIA's driver, and CUDA 13 and cuDNN 9 in the system or among this Python's packages. It also
needs NumPy.
"""

import argparse
import importlib.util
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

NETWORKS = ["resnet34", "vgg16", "wrn16-8", "densenet40-12"]
PASSES = 5
# The steps that the PyTorch peer takes too.
PEERS_STEPS = {
    "ce": ["--loss=ce", "--masks-from=start"],
    "vwci": ["--loss=vwci", "--alpha=hellinger", "--masks-from=start", f"--passes={PASSES}"],
}
# No timing starts after this many seconds, which leaves one time to end within eight minutes.
LAST_START = 420
# Chance is 0.1. The CPU reaches about 0.7 with the same recipe.
LEAST_ACCURACY = 0.5
# f32 rounding through a backbone, as a share of the features' length; and what a head makes of that.
FEATURE_TOLERANCE = 1e-3
CONFIDENCE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Scale:
    """The size of a timing."""

    width: float
    batch: int
    untimed: int
    steps: int


ON_GPU = {
    "ce": Scale(width=1.0, batch=512, untimed=5, steps=30),
    "vwci": Scale(width=1.0, batch=64, untimed=10, steps=30),
}
ON_CPU = Scale(width=0.25, batch=8, untimed=1, steps=2)


class Failure(Exception):
    """A check that did not pass."""


def library_path() -> str:
    """The user's folders of libraries, then those of NVIDIA's Python packages, then a toolkit's."""
    packages = importlib.util.find_spec("nvidia")
    roots = (packages.submodule_search_locations or []) if packages else []
    folders = [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    folders += sorted(Path("/usr/local").glob("cuda*/lib64"), reverse=True)
    return os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)]))


class Vwci:
    """The binary, on the device that it is checked on."""

    def __init__(self, binary: Path, device: str) -> None:
        self.binary = binary
        self.environment = os.environ | {"LD_LIBRARY_PATH": library_path()}
        self.about = self.json("doctor", "--list")
        on_gpu = bool(self.about["features"])
        self.device = device if on_gpu else "cpu"
        self.precisions = ["f32"]
        if on_gpu:
            gpu = next((gpu for gpu in self.about["gpus"] if gpu["device"] == device), None)
            if gpu is None:
                raise Failure(self.about["gpu_error"] or f"there is no {device}")
            if float(gpu["capability"]) >= 8:
                self.precisions += ["tf32", "bf16"]

    def start(self, *arguments: object) -> subprocess.Popen[str]:
        command = [str(self.binary), *map(str, arguments), "--json"]
        return subprocess.Popen(
            command, env=self.environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def json(self, *arguments: object, may_fail: bool = False) -> Json:
        process = self.start(*arguments)
        output, messages = process.communicate()
        for warning in (line for line in messages.splitlines() if line.startswith("warning: ")):
            print(warning)
        if process.returncode != 0 and not (may_fail and output):
            reason = (messages.strip() or f"exit status {process.returncode}").splitlines()[-1]
            if "shared libraries" in reason:
                reason += "; add that library's folder to LD_LIBRARY_PATH"
            raise Failure(reason)
        result: Json = json.loads(output)
        return result


def check_parity(vwci: Vwci, results: Json) -> None:
    checks = results["parity"] = vwci.json("doctor", "--networks", "--device", vwci.device, may_fail=True)["checks"]
    for check in checks:
        error = check["failure"] or ("not finite" if check["error"] is None else f"{check['error']:.1e}")
        verdict = "ok" if check["passed"] else "FAILED"
        print(f"{verdict:7}{check['kernels']:9}{check['precision']:5}{check['name']:38}{error}")
    if not all(check["passed"] for check in checks):
        raise Failure("the device doesn't agree with the CPU")


def check_training(vwci: Vwci, results: Json) -> None:
    recipe = ["train", "--data=sample", "--model=vgg16", "--width=0.25", "--loss=vwci", "--epochs=4"]
    for precision in vwci.precisions:
        with tempfile.TemporaryDirectory() as folder:
            run = vwci.json(*recipe, "--precision", precision, "--device", vwci.device, "--out", folder)
        results.setdefault("training", {})[precision] = run
        print(f"{precision:5}accuracy {run['accuracy']:.3f}, ECE {run['ece']:.3f}, NLL {run['nll']}")
        if run["accuracy"] < LEAST_ACCURACY:
            raise Failure(f"accuracy in {precision} is below {LEAST_ACCURACY}")


def check_checkpoints(vwci: Vwci, results: Json) -> None:
    """One run, begun on the CPU, continued on the device and finished on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        train = ["train", "--data=sample", "--width=0.125", "--loss=ce", "--epochs=12", "--out", folder, "--device"]
        history = Path(folder, "history.csv")

        def epochs() -> int:
            return len(history.read_text().splitlines()) - 1 if history.exists() else 0

        for device in ["cpu", vwci.device]:
            before, process = epochs(), vwci.start(*train, device)
            while process.poll() is None and epochs() == before:
                time.sleep(0.005)
            process.send_signal(signal.SIGINT)
            _, messages = process.communicate()
            if epochs() == before or Path(folder, "metrics.json").exists():
                raise Failure(f"the run on {device} did not stop partway: {messages.strip()}")
            print(f"stopped on {device} after epoch {epochs()}")
        run = results["moved"] = vwci.json(*train, "cpu")
    print(f"finished on cpu: accuracy {run['accuracy']:.3f}")
    if run["accuracy"] < LEAST_ACCURACY:
        raise Failure(f"the moved run's accuracy is below {LEAST_ACCURACY}")


def time_pytorch(model: str, loss: str, precision: str, device: str, scale: Scale) -> float | None:
    """Images per second in eager mode, with the layers before the first mask shared as vwci's are."""
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    from torch_step import Settings, Timer

    if device != "cpu":
        if not torch.cuda.is_available():
            return None
        torch.cuda.set_device(device)
    settings = Settings(
        model=model,
        width=scale.width,
        loss=loss,
        passes=PASSES,
        batch=scale.batch,
        threads=torch.get_num_threads(),
        inference=False,
        bf16=precision == "bf16",
        share=True,
        device=device.partition(":")[0],
        tf32=precision == "tf32",
    )
    rate: float | None = Timer(settings, scale.untimed).measure(scale.steps)["images_per_second"]
    torch.cuda.empty_cache()
    return rate


def check_speed(vwci: Vwci, results: Json, precisions: list[str], deadline: float) -> None:
    print("Images per second")
    for precision, (loss, step), model in itertools.product(precisions, PEERS_STEPS.items(), NETWORKS):
        case = f"{precision:5}{loss:5}{model:15}"
        if time.monotonic() > deadline:
            print(f"{case}skipped for lack of time")
            continue
        scale = ON_CPU if vwci.device == "cpu" else ON_GPU[loss]
        flags = [f"--{name}={value}" for name, value in vars(scale).items()]
        ours = vwci.json("bench", "--model", model, *step, *flags, "--precision", precision, "--device", vwci.device)
        theirs = time_pytorch(model, loss, precision, vwci.device, scale)
        results.setdefault("speed", []).append(ours | {"pytorch_images_per_second": theirs})
        beside = "no PyTorch for this device"
        if theirs:
            beside = f"PyTorch {theirs:8.0f}  {ours['images_per_second'] / theirs:.2f}x"
        print(f"{case}{ours['kernels']:9}{ours['images_per_second']:8.0f}  {beside}", flush=True)


def backbone_files(vwci: Vwci) -> list[Path]:
    files = sorted(vwci.binary.parent.glob("data/*/model.safetensors"))
    if not files:
        print("skipped: no folder in data/ has a model.safetensors")
    return files


def time_backbones(vwci: Vwci, results: Json) -> None:
    size = ["--batch=4", "--steps=1"] if vwci.device == "cpu" else ["--batch=64", "--steps=10"]
    for file in backbone_files(vwci):
        found = vwci.json("bench", "--inference", "--backbone", file, *size, "--device", vwci.device)
        results.setdefault("backbones", []).append(found)
        print(f"{file.parent.name}: {found['images_per_second']:.0f} images per second")


def check_fitting(vwci: Vwci, results: Json) -> None:
    photos = vwci.binary.parent / "data/photos"
    if not photos.is_dir():
        print("skipped: there is no folder data/photos")
        return
    backbones = [f"--backbone={file}" for file in backbone_files(vwci)]
    if not backbones:
        return
    features = []
    confidences = []
    for device in ["cpu", vwci.device]:
        # A data folder of its own, so that no features come from the other's cache.
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--device", device, "--data-dir", folder]
            vwci.json("embed", photos, *backbones, "--precision=f32", "--out", f"{folder}/rows.npz", *flags)
            vwci.json("fit", photos, *backbones, "--precision=f32", "--out", f"{folder}/run", *flags)
            answers = vwci.json("predict", f"{folder}/run", photos, *flags)["predictions"]
            features.append(np.load(f"{folder}/rows.npz")["features"])
            confidences.append(np.array([answer["confidence"] for answer in answers]))
    by_features = float(np.linalg.norm(features[1] - features[0]) / np.linalg.norm(features[0]))
    by_confidence = float(np.abs(confidences[1] - confidences[0]).max())
    results["fitting"] = {"photos": len(features[0]), "features": by_features, "confidence": by_confidence}
    print(f"features differ by {by_features:.1e}, and confidences by at most {by_confidence:.1e}")
    if not (by_features <= FEATURE_TOLERANCE and by_confidence <= CONFIDENCE_TOLERANCE):
        raise Failure("the device doesn't agree with the CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", type=int, default=0, metavar="N", help="the GPU's number (default: 0)")
    parser.add_argument("--out", type=Path, default=Path("results.json"), metavar="FILE")
    parser.add_argument("--precision", choices=["bf16", "tf32", "f32"], help="time only this one")
    parser.add_argument("--only", action="append", metavar="PART", help="such as parity or speed; may be repeated")
    args = parser.parse_args()
    start = time.monotonic()
    try:
        vwci = Vwci(Path(__file__).resolve().with_name("vwci"), f"cuda:{args.gpu}")
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")

    results: Json = {"version": 1, "machine": vwci.about, "device": vwci.device, "failures": []}
    print(f"Checking {vwci.device}", *(f"{gpu['device']}: {gpu['name']}" for gpu in vwci.about["gpus"]), sep="\n")
    # f32 goes last, as the least likely to be used.
    precisions = [args.precision] if args.precision else vwci.precisions[::-1]
    parts: dict[str, Callable[[Vwci, Json], None]] = {
        "parity": check_parity,
        "training": check_training,
        "checkpoints": check_checkpoints,
        "fitting": check_fitting,
        "backbones": time_backbones,
        "speed": lambda vwci, results: check_speed(vwci, results, precisions, start + LAST_START),
    }
    if not set(args.only or []) <= set(parts):
        parser.error(f"--only takes {', '.join(parts)}")
    for title in args.only or parts:
        print(f"\n== {title} (at {time.monotonic() - start:.0f} s)", flush=True)
        try:
            parts[title](vwci, results)
        except Failure as failure:
            print(f"FAILED: {failure}")
            results["failures"].append(f"{title}: {failure}")
        results["seconds"] = time.monotonic() - start
        args.out.write_text(json.dumps(results, indent=1))
    print(f"\n== {'Failed' if results['failures'] else 'Passed'} in {results['seconds']:.0f} s; see {args.out}")
    sys.exit(1 if results["failures"] else 0)


if __name__ == "__main__":
    main()
