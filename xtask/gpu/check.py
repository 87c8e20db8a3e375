#!/usr/bin/env python3
"""Prove the vwci binary beside this file on this machine's GPU, in under eight minutes.

It compares every layer and a whole step of each network with the CPU, trains on the embedded sample, moves a
checkpoint between devices, times a VWCI step beside PyTorch, profiles it, and times any backbone in data/. The figures
go to results.json.
It exits with 1 if a check fails; a slow step is only reported. A binary without CUDA is checked on the CPU.

It needs NVIDIA's driver, and CUDA 13 and cuDNN 9 in the system or among this Python's packages.
"""

import argparse
import importlib.util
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

Json = dict[str, Any]

NETWORKS = ["resnet34", "vgg16", "wrn16-8", "densenet40-12"]
TARGET_RATIO = 1.2
PASSES = 5
PEERS_STEP = ["--loss=vwci", "--alpha=hellinger", "--masks-from=start", f"--passes={PASSES}"]
# No timing starts after this many seconds, which leaves one time to end within eight minutes.
LAST_START = 420
# Chance is 0.1. The CPU reaches about 0.7 with the same recipe.
LEAST_ACCURACY = 0.5


@dataclass(frozen=True)
class Scale:
    """The size of a timing."""

    width: float
    batch: int
    untimed: int
    steps: int


ON_GPU = Scale(width=1.0, batch=64, untimed=20, steps=60)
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


def time_pytorch(model: str, precision: str, device: str, scale: Scale) -> float | None:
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
        loss="vwci",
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


def check_speed(vwci: Vwci, results: Json, deadline: float) -> None:
    scale = ON_CPU if vwci.device == "cpu" else ON_GPU
    flags = [f"--{name}={value}" for name, value in vars(scale).items()]
    print(f"Images per second, {PASSES} passes, {' '.join(flags)}")
    # f32 goes last, as the least likely to be used.
    for precision in reversed(vwci.precisions):
        for model in NETWORKS:
            if time.monotonic() > deadline:
                print(f"{precision:5}{model:15}skipped for lack of time")
                continue
            step = ["--model", model, *PEERS_STEP, "--precision", precision]
            ours = vwci.json("bench", *step, *flags, "--device", vwci.device)
            theirs = time_pytorch(model, precision, vwci.device, scale)
            results.setdefault("speed", []).append(ours | {"pytorch_images_per_second": theirs})
            beside = "no PyTorch for this device"
            if theirs:
                ratio = ours["images_per_second"] / theirs
                beside = f"PyTorch {theirs:8.0f}  {ratio:.2f}x"
                if vwci.device != "cpu" and ratio < TARGET_RATIO:
                    beside += f", below the target of {TARGET_RATIO}x"
            print(f"{precision:5}{model:15}{ours['kernels']:9}{ours['images_per_second']:8.0f}  {beside}", flush=True)


def profile_steps(vwci: Vwci, results: Json, deadline: float) -> None:
    """A GPU is waited for after each layer, so the shares mean more than the sum."""
    scale = ON_CPU if vwci.device == "cpu" else ON_GPU
    flags = [f"--{name}={value}" for name, value in vars(scale).items()]
    for model in (model for model in NETWORKS if time.monotonic() < deadline):
        step = ["--model", model, *PEERS_STEP, "--precision", vwci.precisions[-1]]
        found = vwci.json("bench", *step, *flags, "--profile", "--device", vwci.device)
        results.setdefault("profiles", []).append(found)
        for kind, seconds in sorted(found["profile"].items(), key=lambda entry: -entry[1]):
            print(f"{model:15}{kind:42}{seconds / found['seconds']:4.0%}")


def time_backbones(vwci: Vwci, results: Json) -> None:
    files = sorted(vwci.binary.parent.glob("data/*/model.safetensors"))
    size = ["--batch=4", "--steps=1"] if vwci.device == "cpu" else ["--batch=64", "--steps=10"]
    for file in files:
        found = vwci.json("bench", "--inference", "--backbone", file, *size, "--device", vwci.device)
        results.setdefault("backbones", []).append(found)
        print(f"{file.parent.name}: {found['images_per_second']:.0f} images per second")
    if not files:
        print("skipped: no folder in data/ has a model.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", type=int, default=0, metavar="N", help="the GPU's number (default: 0)")
    parser.add_argument("--out", type=Path, default=Path("results.json"), metavar="FILE")
    args = parser.parse_args()
    start = time.monotonic()
    try:
        vwci = Vwci(Path(__file__).resolve().with_name("vwci"), f"cuda:{args.gpu}")
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")

    results: Json = {"version": 1, "machine": vwci.about, "device": vwci.device, "failures": []}
    print(f"Checking {vwci.device}", *(f"{gpu['device']}: {gpu['name']}" for gpu in vwci.about["gpus"]), sep="\n")
    parts: dict[str, Callable[[Vwci, Json], None]] = {
        "Parity with the CPU": check_parity,
        "Training on the sample": check_training,
        "Moving a checkpoint": check_checkpoints,
        "Backbones": time_backbones,
        "Speed": lambda vwci, results: check_speed(vwci, results, start + LAST_START),
        "Profiles": lambda vwci, results: profile_steps(vwci, results, start + LAST_START),
    }
    for title, part in parts.items():
        print(f"\n== {title} (at {time.monotonic() - start:.0f} s)", flush=True)
        try:
            part(vwci, results)
        except Failure as failure:
            print(f"FAILED: {failure}")
            results["failures"].append(f"{title}: {failure}")
        results["seconds"] = time.monotonic() - start
        args.out.write_text(json.dumps(results, indent=1))
    print(f"\n== {'Failed' if results['failures'] else 'Passed'} in {results['seconds']:.0f} s; see {args.out}")
    sys.exit(1 if results["failures"] else 0)


if __name__ == "__main__":
    main()
