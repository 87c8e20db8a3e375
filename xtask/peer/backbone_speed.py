"""Times a backbone in vwci beside OpenVINO, ONNX Runtime and PyTorch, in alternating rounds.

    python xtask/peer/backbone_speed.py target/release/vwci facebook/dinov2-base

vwci and OpenVINO choose their own precision. OpenVINO's int8 comes from NNCF. Beside the other peers' packages, it needs
`pip install --no-deps openvino nncf natsort pydot tabulate`, which leaves out their telemetry.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nncf
import onnxruntime
import openvino
import timm
import torch
from onnxruntime import quantization

from backbone import SIDE, Tokens, vwci

BATCH = 8
ROUNDS = 3


class OneBatch(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, given: dict[str, Any]) -> None:
        self.batches = iter([given])

    def get_next(self) -> dict[str, Any] | None:
        return next(self.batches, None)


def peers(name: str, folder: Path) -> dict[str, Callable[[], object]]:
    """Each takes one batch."""
    images = torch.randn(BATCH, 3, SIDE, SIDE)
    given = {"image": images.numpy()}
    is_resnet = name.startswith("timm/")
    network = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0) if is_resnet else Tokens(name)
    exact = folder / "exact.onnx"
    rounded = folder / "rounded.onnx"
    torch.onnx.export(network.eval(), (images,), exact, input_names=["image"], verbose=False)
    # Scales from random pixels serve for timing.
    if is_resnet:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(exact, rounded, OneBatch(given), per_channel=True, activation_type=unsigned)
    else:
        quantization.quantize_dynamic(exact, rounded, op_types_to_quantize=["MatMul"], per_channel=True)
    core = openvino.Core()
    kind = None if is_resnet else nncf.ModelType.TRANSFORMER
    compressed = nncf.quantize(
        core.read_model(exact),
        nncf.Dataset([given]),
        model_type=kind,
        subset_size=1,
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(rounded, options)
    by_default = core.compile_model(exact, "CPU")
    in_int8 = core.compile_model(compressed, "CPU")
    return {
        "OpenVINO": lambda: by_default(given),
        "PyTorch": lambda: network(images),
        "ONNX Runtime, int8": lambda: session.run(None, given),
        "OpenVINO, int8": lambda: in_int8(given),
    }


def speed(run: Callable[[], object], steps: int) -> float:
    with torch.inference_mode():
        start = time.perf_counter()
        for _ in range(steps):
            run()
    return steps * BATCH / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vwci", type=Path)
    parser.add_argument("model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runs = peers(args.model, Path(folder))
    # Warms each up, and gives it about two seconds a round.
    steps = {name: 1 + int(2 * speed(run, 1) / BATCH) for name, run in runs.items()}
    bench = ["bench", "--inference", "--backbone", f"hf:{args.model}", "--batch", BATCH, "--steps", max(steps.values())]
    ours = []
    theirs: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        # The peers' threads spin for a while after their work.
        time.sleep(0.5)
        ours.append(vwci(args.vwci, *bench)["images_per_second"])
        for name, run in runs.items():
            time.sleep(0.5)
            theirs[name].append(speed(run, steps[name]))
    print(f"vwci: {statistics.median(ours):.1f} images per second")
    for name, speeds in theirs.items():
        ratio = statistics.median(own / other for own, other in zip(ours, speeds, strict=True))
        print(f"{name}: {statistics.median(speeds):.1f}, of which vwci has {ratio:.2f} times")


if __name__ == "__main__":
    main()
