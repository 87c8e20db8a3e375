"""Python's results, text, pages and files are the command's."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vwci
from conftest import RUN, command, command_json, simulate, softmax

REAL = Path(os.environ["VWCI_PREDICTIONS_DIR"]) if "VWCI_PREDICTIONS_DIR" in os.environ else None
REAL_SETS = json.loads((REAL / "expected.json").read_text()) if REAL else []
FILES = ["--logits", "model", "--labels", "labels.npy"]


@pytest.fixture
def given():
    """The file of logits has Python's default name, so that even the text must agree."""
    (logits, labels), (new, _) = simulate(), simulate(seed=1)
    for name, array in [("model", logits), ("labels.npy", labels), ("new", new)]:
        with open(name, "wb") as file:
            np.save(file, array)
    return {"logits": logits, "labels": labels}


@pytest.mark.parametrize(
    ("question", "settings"),
    [
        ("evaluate", {}),
        ("evaluate", {"bins": 7, "seed": 3, "resamples": 50, "level": 0.8, "top_k": 2, "max_error": 0.1}),
        ("evaluate", {"quick": True}),
        ("calibrate", {}),
        ("calibrate", {"method": "vector", "folds": 3, "penalty": 5, "bins": 9, "seed": 1}),
        ("calibrate", {"method": "auto"}),
        ("threshold", {"max_error": 0.1, "level": 0.8}),
        ("conformal", {}),
        ("conformal", {"method": "raps", "coverage": 0.8, "rank_penalty": 0.3, "free_ranks": 2, "seed": 4}),
        ("conformal", {"per_class": True, "allow_empty": True}),
    ],
)
def test_json_and_text(given, question, settings):
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in settings.items()]
    result = getattr(vwci, question)(**given, **settings)
    assert result == command_json(question, *FILES, *flags)
    assert f"{result}\n" == command(question, *FILES, *flags)


def test_further_scores_groups_and_weights(given):
    new, groups, weights = np.load("new"), np.arange(600) % 7, np.linspace(0, 2, 600)
    np.save("groups.npy", groups)
    np.save("weights.npy", weights)
    beside = ["--groups", "groups.npy", "--weights", "weights.npy"]
    assert vwci.evaluate(**given, groups=groups, weights=weights) == command_json("evaluate", *FILES, *beside)
    assert vwci.calibrate(**given, groups=groups, weights=weights) == command_json("calibrate", *FILES, *beside)
    assert vwci.evaluate(**given, ood=new) == command_json("evaluate", *FILES, "--ood", "new")
    assert vwci.monitor(**given, new=new) == command_json("monitor", *FILES, "--new", "new")
    np.save("half.npy", softmax(given["logits"] / 2))
    compared = vwci.compare(
        logits={"model": given["logits"]}, probabilities={"half.npy": np.load("half.npy")}, labels=given["labels"]
    )
    assert compared == command_json("compare", *FILES, "--probabilities", "half.npy")


def test_plots(given):
    command("evaluate", *FILES, "--plots", "plots")
    saved = {path.stem: path.read_text(encoding="utf-8") for path in Path("plots").iterdir()}
    assert vwci.evaluate(**given).plots() == saved
    command("calibrate", *FILES, "--report", "theirs.html")
    vwci.calibrate(**given).save_report("ours.html")
    assert Path("ours.html").read_bytes() == Path("theirs.html").read_bytes()


@pytest.mark.parametrize(
    ("question", "settings", "flag", "kind"),
    [
        ("calibrate", {"method": "matrix"}, "--calibrator", vwci.Calibrator),
        ("threshold", {"max_error": 0.1}, "--rule", vwci.Rule),
        ("conformal", {"method": "aps"}, "--conformal", vwci.ConformalPredictor),
    ],
)
def test_fitted_files(given, question, settings, flag, kind):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    command(question, *FILES, *flags, "--out", "theirs.json")
    fitted = getattr(vwci, question)(**given, **settings)
    fitted.save("ours.json")
    assert Path("ours.json").read_bytes() == Path("theirs.json").read_bytes()

    expected = command_json("apply", flag, "ours.json", "--logits", "new", "--out", "applied.csv")
    table = pd.read_csv("applied.csv")
    loaded = vwci.load("theirs.json")
    for copy in fitted, loaded, pickle.loads(pickle.dumps(fitted)), pickle.loads(pickle.dumps(loaded)):
        assert isinstance(copy, kind)
        applied = copy.apply(logits=np.load("new"))
        assert applied == expected | {"out": None}
        np.testing.assert_array_equal(applied.probabilities, table.filter(like="prob_"))
        np.testing.assert_array_equal(applied.predicted, applied.probabilities.argmax(axis=1))
        np.testing.assert_allclose(applied.confidences, applied.probabilities.max(axis=1), rtol=1e-14)
        if kind is vwci.Rule:
            np.testing.assert_array_equal(np.where(applied.answered, applied.predicted, np.nan), table.decision)
        if kind is vwci.ConformalPredictor:
            sets = [sorted(map(int, json.loads(names))) for names in table.set]
            assert [np.flatnonzero(flags).tolist() for flags in applied.sets] == sets


def test_fits_as_settings(given):
    calibrator = vwci.Calibrator.fit(**given)
    assert calibrator.temperature == vwci.calibrate(**given).temperature
    calibrator.save("calibrator.json")
    rule = vwci.threshold(**given, max_error=0.1, calibrator=calibrator)
    rule.save("rule.json")
    calibrated = [*FILES, "--calibrator", "calibrator.json"]
    assert rule == command_json("threshold", *calibrated, "--max-error", 0.1)
    assert vwci.load("rule.json").threshold == rule["threshold"]
    assert vwci.conformal(**given, calibrator=calibrator) == command_json("conformal", *calibrated)
    assert vwci.evaluate(**given, calibrator=calibrator) == command_json("evaluate", *calibrated)
    assert vwci.evaluate(**given, rule=rule) == command_json("evaluate", *FILES, "--rule", "rule.json")
    monitored = command_json("monitor", *FILES, "--new", "new", "--rule", "rule.json")
    assert vwci.monitor(**given, new=np.load("new"), rule=rule) == monitored


def test_a_run_folder():
    Path("photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(3, 40, 30, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    classified = vwci.load(RUN).predict("photos")
    assert classified | {"unreadable": []} == command_json("predict", RUN, "photos")
    np.testing.assert_allclose(classified.probabilities, softmax(classified.logits), rtol=1e-12)

    for question, out in [("calibrate", "calibrator"), ("conformal", "conformal"), ("threshold", "rule")]:
        command(question, RUN, *(["--max-error", 0.8] if out == "rule" else []), "--out", f"{out}.json")
        classifier = pickle.loads(pickle.dumps(vwci.Classifier(RUN, **{out: vwci.load(f"{out}.json")})))
        expected = command_json("predict", RUN, "photos/1.png", f"--{out}", f"{out}.json", "--top-k", 2)
        assert classifier.predict([Path("photos/1.png")], top_k=2).predictions == expected["predictions"]

    Path("photos/bad.png").write_text("no picture")
    for images, cause in [("photos", "bad.png"), ("absent.png", "absent.png"), (np.zeros((2, 8, 8)), "paths")]:
        with pytest.raises(ValueError, match=cause):
            classifier.predict(images)


def read(given):
    path, _, key = given.partition(":")
    return np.load(REAL / path)[key] if key else np.load(REAL / path)


@pytest.mark.filterwarnings("ignore::vwci.VWCIWarning")
@pytest.mark.parametrize("case", REAL_SETS, ids=lambda case: next(iter(case.values())))
def test_real_predictions(case):
    roles = [role for role in ("logits", "probabilities", "confidences", "labels") if role in case]
    flags = [f"--{role}={REAL / case[role]}" for role in roles]
    if "confidences" in case:
        table = pd.read_csv(REAL / case["confidences"])
        given = {"confidences": table.confidence, "predicted": table.pred_label, "labels": table.true_label}
    else:
        given = {role: read(case[role]) for role in roles}
        kind, new = roles[0], f"--new={REAL / case[roles[0]]}"
        assert vwci.conformal(**given) == command_json("conformal", *flags)
        assert vwci.monitor(**given, new=given[kind]) == command_json("monitor", *flags, new)
        compared = vwci.compare(**{kind: {"a": given[kind], "b": given[kind]}}, labels=given["labels"])
        assert compared == command_json("compare", *flags, flags[0], "--name=a", "--name=b")
    evaluation, calibration, summary = vwci.evaluate(**given), vwci.calibrate(**given), vwci.summary(**given)
    assert evaluation == command_json("evaluate", *flags)
    assert calibration == command_json("calibrate", *flags)
    assert vwci.threshold(**given, max_error=0.05) == command_json("threshold", *flags, "--max-error=0.05")
    assert summary.items() <= evaluation.items()
    found = dict(summary)
    if "temperature" in case["expect"]:
        found["temperature"] = vwci.Calibrator.fit(**given, method="temperature").temperature
    assert {name: found[name] for name in case["expect"]} == pytest.approx(case["expect"], abs=1e-6)
