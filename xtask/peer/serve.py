#!/usr/bin/env python3
"""Time PyTorch on request, for `cargo xtask bench`.

Prints a JSON line about PyTorch and the CPU, then answers each line {"settings", "warmup", "steps",
"timeout"} with a line of torch_step.py's figures.

Each distinct `settings` gets a process of its own, so that its peak memory is its own. The process is forked,
so PyTorch is imported once, and is kept until another network is asked for, so it warms up once.
"""

import faulthandler
import functools
import json
import multiprocessing
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import torch

from torch_step import Figures, Settings, Timer


@functools.cache
def timer(settings: Settings, warmup: int) -> Timer:
    return Timer(settings, warmup)


def measure(settings: Settings, warmup: int, steps: int, timeout: float) -> Figures:
    # PyTorch 2.16's backward pass never returns for ResNet-34 at width 0.0625 on AVX2.
    faulthandler.dump_traceback_later(timeout + 900 * (settings.compiled or settings.onnx), exit=True)
    figures = timer(settings, warmup).measure(steps)
    faulthandler.cancel_dump_traceback_later()
    return figures


def cpu_has_bf16() -> bool:
    path = Path("/proc/cpuinfo")
    return path.exists() and "avx512_bf16" in path.read_text().split()


def main() -> None:
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    workers: dict[Settings, ProcessPoolExecutor] = {}
    print(json.dumps({"version": torch.__version__, "bf16": cpu_has_bf16()}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        settings = Settings(**request.pop("settings"))
        for other in [other for other in workers if (other.model, other.width) != (settings.model, settings.width)]:
            workers.pop(other).shutdown()
        if settings not in workers:
            workers[settings] = ProcessPoolExecutor(1, context)
        print(json.dumps(workers[settings].submit(measure, settings, **request).result()), flush=True)


if __name__ == "__main__":
    try:
        main()
    except BrokenExecutor:
        sys.exit("PyTorch hung, crashed or ran out of memory; leave this network or width out")
