"""Every example runs as written."""

import doctest
import re

import pytest

import vwci
import vwci.sklearn
import vwci.torch
from conftest import ROOT


def run_examples(text):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)  # noqa: S102
    return names


def test_the_page():
    names = run_examples((ROOT / "docs/python.md").read_text(encoding="utf-8"))
    assert names["calibrator"].temperature == pytest.approx(2, abs=0.1)


def test_the_page_on_pytorch():
    names = run_examples((ROOT / "docs/pytorch.md").read_text(encoding="utf-8"))
    # Plain cross-entropy ends this loop with an ECE near 0.3.
    assert names["result"].ece < 0.06
    assert names["repaired"].nll <= names["repaired"].temperature_nll


def test_the_crates_example():
    source = (ROOT / "crates/vwci-python/src/lib.rs").read_text(encoding="utf-8")
    assert run_examples(re.sub(r"(?m)^//! ?", "", source))["result"].rows == 200


@pytest.mark.parametrize("module", [vwci, vwci.sklearn, vwci.torch], ids=lambda module: module.__name__)
def test_docstrings(module):
    found = doctest.testmod(module)
    assert found.attempted > 0 and found.failed == 0
