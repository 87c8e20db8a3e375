"""Simulated predictions, and the command that the wheel installed."""

import json
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
import torch

ROOT = Path(__file__).parents[3]
RUN = ROOT / "tests/stored/network-1"
COMMAND = shutil.which("vwci", path=sysconfig.get_path("scripts"))

# On small arrays their threads only wait for each other, which on a busy machine takes minutes.
torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1)
# A shell starts a background job with Ctrl-C ignored, and the tests that send it would then wait for hours.
signal.signal(signal.SIGINT, signal.default_int_handler)


def simulate(rows=600, classes=3, seed=0):
    """Logits that a temperature of 2 calibrates, and their labels."""
    random = np.random.default_rng(seed)
    honest = 3 * random.normal(size=(rows, classes))
    return (2 * honest).astype(np.float32), (honest + random.gumbel(size=honest.shape)).argmax(axis=1)


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True).astype(np.float64))
    return weights / weights.sum(axis=1, keepdims=True)


def command(*words):
    """What the command prints."""
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command_json(*words):
    return json.loads(command(*words, "--json"))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
