"""A run folder is safe to serve from: through refits, pickles and forks."""

import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import vwci
from conftest import ROOT, command_json

RANDOM = np.random.default_rng(0)
LABELS = np.arange(300) % 3
ROWS = RANDOM.normal(size=(300, 8)) + 3 * np.eye(3, 8)[LABELS]
NAMES = np.array(["x", "y", "z"])[LABELS]


def fit(features=ROWS, labels=LABELS, **settings):
    return vwci.fit(features=features, labels=labels, out="run", progress=False, **settings)


def test_a_pickle_never_turns_into_another_model():
    result = fit()
    classifier = result.load()
    saved = pickle.dumps(classifier)
    fit()
    assert pickle.loads(saved).class_names == ["0", "1", "2"]
    for change in {"labels": NAMES}, {"features": -ROWS}, {"max_error": 0.2}:
        fit(**change)
        with pytest.raises(ValueError, match="holds another model"):
            pickle.loads(saved)
        with pytest.raises(ValueError, match="holds another model"):
            result.load()
    assert classifier.predict_features(ROWS[:1]).predictions[0]["class"] == "0"


def test_a_pickle_without_a_digest_opens_until_its_folder_is_fitted_again():
    shutil.copytree(ROOT / "tests/stored/probe-1-features", "run")
    classifier = vwci.Classifier.__new__(vwci.Classifier)
    classifier.__setstate__(("run", []))
    assert classifier.class_names == ["x", "y", "z"]
    with pytest.warns(vwci.VWCIWarning, match="drops that promise"):
        fit()
    with pytest.raises(ValueError, match="holds another model"):
        classifier.__setstate__(("run", []))


def test_an_empty_rule_replaces_a_sound_one_only_when_asked():
    fit(max_error=0.2)
    with pytest.raises(ValueError, match="answers nothing.*replace=True"):
        fit(labels=NAMES, max_error=0.001)
    assert vwci.load("run").class_names == ["0", "1", "2"]
    fit(labels=NAMES, max_error=0.001, replace=True)
    with pytest.warns(vwci.VWCIWarning, match="answers nothing"):
        assert vwci.load("run").class_names == ["x", "y", "z"]


def test_the_model_holds_a_tenth_as_many_summaries_and_no_row():
    fit()
    saved = load_file("run/model.safetensors")
    summaries = saved["neighbours.summaries"] / saved["scaler.factor"] + saved["scaler.centre"]
    assert len(summaries) <= 30
    assert np.abs(summaries[:, None] - ROWS).max(axis=2).min() > 0.1


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
def test_a_server_can_fork_after_it_has_predicted(monkeypatch):
    # In a process of its own, with rows enough for candle to want its threads, and as if on a large host.
    script = """
import multiprocessing, os
import numpy as np, vwci
labels = np.arange(600) % 3
rows = np.random.default_rng(0).normal(size=(600, 384)) + np.eye(3, 384)[labels]
classifier = vwci.fit(features=rows, labels=labels, out="run", progress=False).load()
classifier.predict_features(rows)
child = multiprocessing.get_context("fork").Process(target=classifier.predict_features, args=[rows], daemon=True)
child.start()
child.join(60)
assert child.exitcode == 0, child.exitcode
assert os.popen("echo $CANDLE_NUM_THREADS").read() == "4\\n"
"""
    monkeypatch.setenv("CANDLE_NUM_THREADS", "4")
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_installed_command_runs_a_sweep():
    recipe = {"train-size": 80, "test-size": 40, "image-size": 8, "width": 0.05, "epochs": 1, "seed": [0, 1]}
    Path("grid.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in recipe.items()))
    runs = command_json("sweep", "grid.toml", "--out", "grid")["runs"]
    assert [run["state"] for run in runs] == ["finished"] * 2
