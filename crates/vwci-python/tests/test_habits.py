"""What Python's users expect of any library."""

import base64
import copy
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch

import vwci
from conftest import COMMAND, command, simulate

GIVEN = dict(zip(["logits", "labels"], simulate()))


def test_results_are_records():
    result = vwci.evaluate(**GIVEN)
    assert result.intervals.ece.upper == result["intervals"]["ece"]["upper"]
    assert "smooth_ece" in dir(result)
    assert pd.DataFrame(result.per_class).rows.sum() == 600
    with pytest.raises(AttributeError, match="no 'eec' among rows, accuracy"):
        _ = result.eec
    for twin in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert (twin, repr(twin), twin.intervals.ece) == (result, repr(result), result.intervals.ece)
        with pytest.raises(ValueError, match="pickling"):
            twin.to_html()


def test_a_result_does_not_follow_its_array():
    logits = GIVEN["logits"].copy()
    result = vwci.evaluate(logits=logits, labels=GIVEN["labels"])
    logits[:] = 0
    assert result.plots() == vwci.evaluate(**GIVEN).plots()


def test_names_stay_text_in_a_notebook():
    names = ["<script>a</script>", '"><img src=x>', "b & c"]
    result = vwci.evaluate(**GIVEN, class_names=names, name="<script>b</script>")
    shown = result._repr_html_()
    assert set(re.findall(r"</?(\w+)", shown)) == {"pre", "div", "img"}
    assert "&lt;script&gt;b" in shown
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', shown)]
    assert len(images) == shown.count("<img") == 4
    assert "b & c" in "".join(images[-1].itertext())
    assert "<script" not in result.to_html()


def test_files_that_cannot_be_used():
    with pytest.raises(FileNotFoundError):
        vwci.load("absent.json")
    with pytest.raises(FileNotFoundError, match="absent"):
        vwci.Calibrator.fit(**GIVEN).save("absent/calibrator.json")
    with pytest.raises(ValueError, match="run"):
        vwci.load(".")
    for contents, cause in [
        (b"\x93NUMPY", "is not a calibrator"),
        (b"[1]", "is not a calibrator"),
        (b'{"format": "vwci-rule", "version": 99}', "cannot read file: .* version 99"),
        (b'{"format": "vwci-calibrator", "version": 1, "method": "temperature", "temperature": 0}', "temperature is 0"),
    ]:
        Path("file").write_bytes(contents)
        with pytest.raises(ValueError, match=cause):
            vwci.load("file")


@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, torch.from_numpy])
def test_only_the_native_part_copies_float32(view):
    logits, labels = simulate(rows=2000, classes=500)
    scores = view(logits)
    tracemalloc.start()
    vwci.Calibrator.fit(logits=scores, labels=labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 10


def test_importing_needs_only_numpy():
    script = "import sys, vwci; print(*{'pandas', 'polars', 'sklearn', 'torch', 'typing_extensions'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_ctrl_c_from_another_thread_ends_a_long_fit():
    """The timer's thread can send the signal only if the fit has let go of the GIL."""
    logits, labels = simulate(rows=20_000, classes=100)
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        vwci.calibrate(logits=logits, labels=labels, method="matrix", folds=100)
    # Left to run, the hundred fits would keep a core busy for many minutes.
    for _ in range(600):
        start = time.process_time()
        time.sleep(0.2)
        if time.process_time() - start < 0.005:
            break
    else:
        pytest.fail("the abandoned fit went on")
    assert vwci.summary(**GIVEN).rows == 600


def ece():
    return vwci.evaluate(**GIVEN).ece


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_work():
    expected = ece()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(ece).get(timeout=120) == expected


def test_the_command_gives_its_exit_codes():
    assert command("--version").split() == ["vwci", vwci.__version__]
    for words, code in [(["evaluate", "--logits", "absent.npy"], 1), (["evaluate"], 2), (["evaluate", COMMAND], 2)]:
        done = subprocess.run([COMMAND, *words], capture_output=True, check=False)
        assert (done.returncode, done.stderr[:6]) == (code, b"error:")


def test_ctrl_c_ends_the_command():
    for name, array in zip(["logits", "labels"], simulate(rows=20_000, classes=100)):
        np.save(name, array)
    words = ["calibrate", "--logits=logits.npy", "--labels=labels.npy", "--method=matrix", "--folds=100"]
    with subprocess.Popen([COMMAND, *words], stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"note:")
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == -signal.SIGINT
        finally:
            process.kill()


CAPPED = """
import resource
import numpy as np
import vwci

logits = np.random.default_rng(0).standard_normal((5_000_000, 10), dtype=np.float32)
labels = logits.argmax(axis=1)
labels[::5] = 0
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
try:
    sets = vwci.conformal(logits=logits, labels=labels).apply(logits=logits).sets
    assert sets.shape == logits.shape
except ValueError as error:
    assert "MB of memory" in str(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's limit")
def test_answers_that_would_not_fit_in_memory_are_refused():
    assert subprocess.run([sys.executable, "-c", CAPPED], check=False).returncode == 0
