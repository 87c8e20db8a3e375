#!/usr/bin/env python3
"""Train the baseline and VWCI with the preset beside this file, for a stretch of under nine minutes.

Run it again to go on, until it says that all runs are finished. Each finished run leaves a record in the folder that
--out names. Copy those into data/results/gpu, and run `cargo xtask results`.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from check import library_path

HERE = Path(__file__).resolve().parent
# Parts of the runs' names. Whatever they leave out is trained last.
ORDER = ["vgg16-vwci", "vgg16-ce", "resnet34-vwci", "resnet34-ce"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--seconds", type=float, default=500, help="when the runs are told to save and stop (default: 500)"
    )
    parser.add_argument("--out", type=Path, default=Path("records"), metavar="DIR")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    environment = os.environ | {
        "LD_LIBRARY_PATH": library_path(),
        "VWCI_ROOT": str(HERE),
        "VWCI_BIN": str(HERE / "vwci"),
    }
    command: list[str | Path] = [
        HERE / "xtask",
        "reproduce",
        "pair",
        "--preset",
        HERE / "preset.toml",
        "--data-dir",
        HERE / "data",
    ]
    command += ["--out", HERE / "runs", "--results", args.out]
    preset = (HERE / "preset.toml").read_text()
    choices: list[list[str]] = [["--only", name] for name in ORDER if name.partition("-")[0] in preset]
    choices.append([])
    for only in choices:
        # Its own group, so that one signal reaches the trainings too.
        process = subprocess.Popen(
            [*command, *only], env=environment, start_new_session=True, stdout=subprocess.PIPE, text=True
        )
        try:
            table, _ = process.communicate(timeout=max(0, deadline - time.monotonic()))
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            stop(process)
            print("Stopped. Run this again to go on.")
            return
        if process.returncode:
            sys.exit(process.returncode)
    print(table, f"All runs are finished, and their records are in {args.out}.", sep="\n")


def stop(process: subprocess.Popen[str]) -> None:
    """Gives the trainings half a minute to save."""
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
    for _ in range(300):
        try:
            os.killpg(process.pid, 0)
        except ProcessLookupError:
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main()
