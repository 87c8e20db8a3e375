"""Trains ResNet-34 with `vwci train` and in PyTorch from the same weights, batches and masks, and compares them.

    python xtask/peer/lockstep.py target/release/vwci

Each step takes all of a few random images, so that their order doesn't matter. The masks are a function of the seed and
the step, which is written out again here. Training magnifies rounding, so vwci's distance from PyTorch in float64 is
shown beside that of PyTorch in float32. The check fails if vwci is much the further.
"""

import argparse
import copy
import itertools
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from networks import ResidualBlock, build
from parity import named_state
from repeat import WARMUP, Normalise, loss_of

MODEL, WIDTH, CLASSES, ROWS, RATE = "resnet34", 0.125, 10, 10, 0.001
# One ReLU that rounding opens or shuts moves a step by about this share of its length.
ONE_KINK = 0.01


def mix(word: int) -> int:
    """One round of SplitMix64."""
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def draws(step: int, passes: int, blocks: int) -> Iterator[float]:
    """What `random.random` must give each block of each pass, for it to be dropped when vwci drops it."""
    for index in range(passes):
        for site in range(1, blocks + 1):
            key = int.from_bytes(b"vwcimask", "little")
            for word in [0, step, index, site]:
                key = mix(key ^ word)
            low, high = key % 2**32, key >> 32
            value = (low ^ low >> 16) * 0x7FEB352D % 2**32 ^ high
            yield 1 - (value ^ value >> 15) * 0x846CA68B % 2**32 / 2**32


def in_pytorch(start: nn.Sequential, images: Tensor, labels: Tensor, passes: int, steps: int) -> dict[str, Tensor]:
    network = copy.deepcopy(start).to(images.dtype).train()
    blocks = sum(isinstance(layer, ResidualBlock) for layer in network.modules())
    optimiser = torch.optim.SGD(network.parameters(), lr=RATE, momentum=0.9, nesterov=True, weight_decay=5e-4)
    rising = math.floor(WARMUP * steps + 0.5)
    for step in range(steps):
        fall = (1 + math.cos(math.pi * max(0, step - rising) / (steps - rising))) / 2
        optimiser.param_groups[0]["lr"] = RATE * min(1, (step + 1) / max(1, rising)) * fall
        with mock.patch.object(random, "random", draws(step, passes, blocks).__next__):
            shared = network[0](images)
            logits = torch.stack([network[1](shared) for _ in range(passes)])
        # A dropped block has a gradient of 0, not none, so weight decay moves it.
        for parameter in network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        torch.autograd.backward(loss_of({"loss": "vwci" if passes > 1 else "ce"}, logits, labels))
        optimiser.step()
    return named_state(MODEL, network)


def in_vwci(binary: str, folder: Path, passes: int, steps: int) -> dict[str, Tensor]:
    out = folder / f"run-{passes}-{steps}"
    flags = f"--model={MODEL} --width={WIDTH} --batch={ROWS} --epochs={steps} --lr={RATE} --crop-padding=0 --flip=false"
    flags += " --average=0 --masks-from=start"
    loss = f"--loss=vwci --alpha=hellinger --passes={passes}" if passes > 1 else "--loss=ce"
    files = [f"--data={folder / 'data'}", f"--init={folder / 'start.safetensors'}", f"--out={out}"]
    command = [binary, "train", *flags.split(), *loss.split(), *files]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    weights: dict[str, Tensor] = load_file(out / "model.safetensors")
    return weights


def write_cifar10(folder: Path, pixels: Tensor, labels: Tensor) -> None:
    folder.mkdir()
    (folder / "batches.meta.txt").write_text("".join(f"class {label}\n" for label in range(CLASSES)))
    rows = torch.cat([labels.byte()[:, None], pixels.flatten(1)], 1)
    for number, part in enumerate(rows.chunk(5), 1):
        (folder / f"data_batch_{number}.bin").write_bytes(part.numpy().tobytes())
    (folder / "test_batch.bin").write_bytes(rows.numpy().tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="the vwci to check")
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 10], help="the lengths of the runs")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    pixels, labels = torch.randint(256, (ROWS, 3, 32, 32), dtype=torch.uint8), torch.arange(ROWS) % CLASSES
    images, network = Normalise(pixels)(pixels).contiguous(), build(MODEL, WIDTH, CLASSES)
    # With its branches at full strength, a fresh network magnifies rounding to a tenth within four steps.
    for block in network.modules():
        if isinstance(block, ResidualBlock):
            nn.init.constant_(block.branch.get_parameter("4.weight"), 0.2)
    start = {name: tensor.detach() for name, tensor in named_state(MODEL, network).items()}

    def distance(found: dict[str, Tensor], exact: dict[str, Tensor], names: list[str]) -> float:
        """As a share of how far training has moved these tensors."""
        gap, moved = (
            sum((other[name] - exact[name]).square().sum().item() for name in names) for other in (found, start)
        )
        return math.sqrt(gap / moved)

    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_cifar10(folder / "data", pixels, labels)
        save_file(start, folder / "start.safetensors")
        for passes, steps in itertools.product([1, 3], arguments.steps):
            exact, single = (in_pytorch(network, x, labels, passes, steps) for x in (images.double(), images))
            found = in_vwci(arguments.binary, folder, passes, steps)
            # PyTorch moves the running statistics in every pass, and vwci once in a step.
            for kind in ["weights", "statistics"] if passes == 1 else ["weights"]:
                names = [name for name in start if ("running" in name) == (kind == "statistics")]
                ours, theirs = distance(found, exact, names), distance(single, exact, names)
                print(f"{passes} passes, {steps} steps, {kind}: vwci {ours:.1e}, PyTorch in float32 {theirs:.1e}")
                failed |= not ours <= 3 * theirs + ONE_KINK
    sys.exit("vwci parts from PyTorch by more than rounding explains" if failed else 0)


if __name__ == "__main__":
    main()
