"""The `vwci` command that pip installs."""

import shutil
import signal
import sys
from pathlib import Path

from . import _native


def main() -> int:
    """Runs the command line, and gives its exit code."""
    # Python's handler only sets a flag, which nothing would read until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A sweep starts this script again. On Windows its name lacks the ending, which `which` adds.
    script = Path(shutil.which(sys.argv[0]) or sys.argv[0]).absolute()
    return _native.command(script, ["vwci", *sys.argv[1:]])
