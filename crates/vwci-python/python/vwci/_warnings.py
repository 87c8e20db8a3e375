"""Warnings that point at the caller's own line."""

import os
import sys
import warnings
from collections.abc import Iterable


class VWCIWarning(UserWarning):
    """Something that makes a result less sure than it looks."""


def warn_all(messages: Iterable[str]) -> None:
    """Raises a `VWCIWarning` for each message."""
    package = os.path.dirname(__file__) + os.sep
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, VWCIWarning, stacklevel=level)
