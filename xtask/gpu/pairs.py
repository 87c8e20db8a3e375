#!/usr/bin/env python3
"""Train the runs of the preset beside this file, for a stretch of time.

Run it again to go on, until it prints the tables. Each finished run leaves a record in the folder that --out names.
Copy those into data/results/whole, and run `cargo xtask results`. Other flags, such as --only and --jobs, are those of
`cargo xtask reproduce`.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--seconds", type=float, default=500, help="when the runs are told to save and stop (default: 500)"
    )
    parser.add_argument("--out", type=Path, default=Path("records"), metavar="DIR")
    parser.add_argument("--runs", type=Path, default=HERE / "runs", metavar="DIR", help="where the runs are kept")
    args, others = parser.parse_known_args()
    environment = os.environ | {
        "LD_LIBRARY_PATH": library_path(),
        "VWCI_ROOT": str(HERE),
        "VWCI_BIN": str(HERE / "vwci"),
    }
    command: list[str | Path] = [HERE / "xtask", "reproduce", "all", "--preset", HERE / "preset.toml"]
    command += ["--data-dir", HERE / "data", "--out", args.runs, "--results", args.out, *others]
    # Its own group, so that one signal reaches the trainings too.
    process = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        sys.exit(process.wait(timeout=args.seconds))
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        stop(process)
        print("Stopped. Run this again to go on.")


def stop(process: subprocess.Popen[bytes]) -> None:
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
