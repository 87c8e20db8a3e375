#!/usr/bin/env python3
"""The speed to beat: time whole training steps (forward, loss, backward, SGD), or inference, in PyTorch.

Prints one JSON line with the parameter count, images per second and resident memory.
"""

import argparse
import itertools
import json
import math
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

# The optimiser imports this on first use. Importing it here makes it part of the idle process.
import torch._dynamo
from torch import Tensor, nn
from torch.nn import functional as F

from networks import MODELS, PHOTO_MODELS, SURVIVAL, build

CLASSES = 100
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Settings:
    model: str
    width: float
    loss: str
    passes: int
    batch: int
    threads: int
    inference: bool
    bf16: bool
    share: bool
    device: str = "cpu"
    tf32: bool = False
    compiled: bool = False
    onnx: bool = False


def vwci(logits: Tensor, labels: Tensor) -> Tensor:
    """logits: passes x batch x classes."""
    passes, _, classes = logits.shape
    logp = logits.float().log_softmax(2)
    p = logp.detach().exp()
    alpha = (1 - (p * p.mean(0)).sqrt().sum(2).mean(0)) / (1 - passes**-0.5)
    truth = -logp.gather(2, labels.expand(passes, -1)[..., None])[..., 0]
    loss: Tensor = ((1 - alpha) * truth + alpha * (-logp.mean(2) - math.log(classes))).mean()
    return loss


def training_step(args: Settings, model: nn.Sequential, images: Tensor) -> Callable[[], Tensor]:
    fixed, noisy = model
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)
    for parameter in model.parameters():  # Fused SGD needs every momentum buffer, even those of dropped blocks.
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    labels = torch.randint(CLASSES, (args.batch,), device=args.device)

    def step() -> Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            if args.loss == "ce":
                loss = F.cross_entropy(model(images), labels)
            else:
                shared = fixed(images) if args.share else None
                logits = [noisy(shared) if args.share else model(images) for _ in range(args.passes)]
                loss = vwci(torch.stack(logits), labels)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss

    return step


def inference_step(args: Settings, model: nn.Sequential, images: Tensor) -> Callable[[], Tensor]:
    model.eval()

    def step() -> Tensor:
        with torch.inference_mode(), torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            logits: Tensor = model(images)
            return logits[0, 0]

    return step


def onnx_step(args: Settings, model: nn.Sequential, images: Tensor) -> Callable[[], Tensor]:
    import onnxruntime

    options, images = onnxruntime.SessionOptions(), images.contiguous()
    options.intra_op_num_threads = args.threads
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model.eval(), (images,), f"{folder}/model.onnx", input_names=["image"], verbose=False)
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    return lambda: torch.from_numpy(session.run(None, {"image": images.numpy()})[0])[0, 0]


def resident_bytes(field: str) -> int | None:
    """Resident memory (VmRSS, or its peak VmHWM) without the pages of libraries. Linux only.

    A forked process starts with none of those pages, so counting them would overstate what a step needs.
    """
    path = Path("/proc/self/status")
    lines = path.read_text().splitlines() if path.exists() else []
    sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in lines if line.endswith(" kB")}
    return sizes[field] - sizes.get("RssFile", 0) if field in sizes else None


def typical_seed(passes: int) -> int:
    """A seed under which stochastic depth keeps the expected number of blocks over `passes` passes.

    Otherwise a short timing of ResNet-34 would mostly measure luck.
    """
    chances = SURVIVAL * passes
    expected = round(sum(chances))

    def kept(seed: int) -> int:
        draws = random.Random(seed)
        return sum(draws.random() < survival for survival in chances)

    return next(seed for seed in itertools.count() if kept(seed) == expected)


class Timer:
    """A warmed-up network that can be timed again and again."""

    def __init__(self, args: Settings, warmup: int) -> None:
        self.args = args
        self.idle = resident_bytes("VmRSS")
        random.seed(0)
        torch.set_num_threads(args.threads)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.tf32
        model = build(args.model, args.width, CLASSES)
        model.to(args.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        side = 224 if args.model in PHOTO_MODELS else 32
        images = torch.randn(args.batch, 3, side, side, device=args.device).contiguous(
            memory_format=torch.channels_last
        )
        self.parameters = sum(parameter.numel() for parameter in model.parameters())
        if args.compiled:
            model.compile()
        self.step = (onnx_step if args.onnx else inference_step if args.inference else training_step)(
            args, model, images
        )
        for _ in range(warmup + args.compiled):
            self.step().item()

    def measure(self, steps: int) -> Figures:
        if self.args.model == "resnet34" and not self.args.inference:
            random.seed(typical_seed(steps * (1 if self.args.loss == "ce" else self.args.passes)))
        start = time.perf_counter()
        for _ in range(steps):
            result = self.step()
        result.item()
        seconds = time.perf_counter() - start
        return {
            "parameters": self.parameters,
            "images_per_second": steps * self.args.batch / seconds,
            "peak_memory_bytes": resident_bytes("VmHWM"),
            "idle_memory_bytes": self.idle,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=[*MODELS, *PHOTO_MODELS], required=True)
    parser.add_argument("--width", type=float, default=1.0)
    parser.add_argument("--loss", choices=["ce", "vwci"], default="ce")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--tf32", action="store_true", help="let a GPU round the operands of f32 products")
    parser.add_argument("--share", action="store_true", help="run the layers before the first mask once per step")
    parser.add_argument("--inference", action="store_true", help="time single-shot prediction in eval mode")
    parser.add_argument("--compiled", action="store_true", help="use torch.compile")
    parser.add_argument("--onnx", action="store_true", help="time that prediction in ONNX Runtime")
    args = vars(parser.parse_args())
    if min(args["steps"], args["batch"], args["threads"]) < 1 or args["passes"] < 2:
        parser.error("--steps, --batch and --threads must be at least 1, and --passes at least 2")
    steps = args.pop("steps")
    print(json.dumps(Timer(Settings(**args), warmup=2).measure(steps)))


if __name__ == "__main__":
    main()
