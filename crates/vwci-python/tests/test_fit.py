"""`vwci.fit` gives what the command does."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

import vwci
from conftest import command_json

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.choice(["cat", "dog"], 400)
FEATURES = (RANDOM.normal(size=(400, 3)) + 3 * (LABELS == "dog")[:, None]).astype(np.float32)
FRAME = pd.DataFrame(FEATURES, columns=["a", "b", "c"]).assign(animal=LABELS, site=np.arange(400) // 4)
FIGURES = ["accuracy", "ece", "nll", "held_out", "rule", "folds", "heads"]


def check_same(ours, theirs):
    assert [ours[key] for key in FIGURES] == [theirs[key] for key in FIGURES]


def test_features_in_every_form():
    FRAME.to_csv("rows.csv", index=False)
    flags = ["--labels", "animal", "--groups", "site", "--max-error", "5%"]
    expected = command_json("fit", "--features", "rows.csv", *flags, "--out", "theirs")
    vectors = pd.DataFrame({"embedding": list(FEATURES), "animal": LABELS})
    for features, labels, groups in [
        (torch.from_numpy(FEATURES), list(LABELS), FRAME.site),
        (vectors, "animal", FRAME.site),
        (pl.DataFrame(FRAME.to_dict("list")), "animal", "site"),
        (FRAME, "animal", "site"),
    ]:
        result = vwci.fit(features=features, labels=labels, groups=groups, max_error=0.05, out="ours")
        check_same(result, expected)
    assert "reliability" in result.plots()

    # By heading, whatever else the frame holds.
    found = pickle.loads(pickle.dumps(result)).load().predict_features(FRAME[["animal", "c", "a", "b"]])
    assert found.predictions == command_json("predict", "theirs", "--features", "rows.csv")["predictions"]
    rows = vwci.load("ours").predict_features([[0, 0, 0], [3, 3, 3], [50, -50, 0]]).predictions
    assert [row["class"] for row in rows] == ["cat", "dog", None] and rows[2].reason == "stranger"
    with pytest.raises(ValueError, match="features is .b."):
        result.load().predict_features(FRAME[["a", "c"]])
    with pytest.warns(vwci.VWCIWarning, match="own rule"):
        vwci.Classifier("ours", calibrator=vwci.Calibrator.fit(logits=found.logits, labels=LABELS == "dog"))


def test_predictions_are_whole_however_they_are_first_read():
    classifier = vwci.fit(features=FEATURES, labels=LABELS, out="ours", progress=False).load()
    rows = classifier.predict_features(FEATURES[:5]).predictions
    assert len(rows) == 5
    want = {"abstained": sum(row["class"] is None for row in rows), "predictions": rows, "rows": 5}
    for read in [
        dict,
        copy.copy,
        lambda found: {**found},
        lambda found: {} | found,
        lambda found: found | {},
        lambda found: dict(found.items()),
        lambda found: json.loads(json.dumps(found)),
        lambda found: dict(pickle.loads(pickle.dumps(found))),
        lambda found: found,
    ]:
        assert want == read(classifier.predict_features(FEATURES[:5]))
    assert "Likeliest" in str(classifier.predict_features(FEATURES[:5]))
    changed = classifier.predict_features(FEATURES[:5])
    changed.update(rows=0)
    assert changed == {**want, "rows": 0}


def test_photos(capfd):
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(hidden_size=64, num_attention_heads=1, num_hidden_layers=4)).save_pretrained("saved")
    Path("saved/model.safetensors").rename("dino")
    capfd.readouterr()
    for number, pixels in enumerate(RANDOM.integers(128, size=(24, 20, 20, 3), dtype=np.uint8)):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        pixels[..., number % 2] += 64
        Image.fromarray(pixels).save(f"photos/{number % 2}/{number}.png")
    with pytest.warns(vwci.VWCIWarning, match="only 24 examples"):
        result = vwci.fit(Path("photos"), backbone="dino", out="ours", data_dir="cache", progress=False)
    assert capfd.readouterr().err == "" and "max_error=" in str(result)
    check_same(result, command_json("fit", "photos", "--backbone", "dino", "--out", "theirs", "--data-dir", "other"))
    assert result.load().predict("photos").predictions == command_json("predict", "theirs", "photos")["predictions"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either a path"),
        ({"photos": FEATURES, "labels": LABELS}, "go in features="),
        ({"photos": "absent"}, "no folder or table absent"),
        ({"photos": ".", "groups": [1, 2]}, "headings of columns"),
        ({"features": FEATURES}, "labels is None"),
        ({"features": FEATURES, "labels": LABELS[1:]}, "399 labels for 400 rows"),
        ({"features": FEATURES[:, 0], "labels": LABELS}, "rows × features"),
        ({"features": FEATURES[:, :0], "labels": LABELS}, "no rows"),
        ({"features": FEATURES * np.nan, "labels": LABELS}, "row 0"),
        ({"features": FRAME[["a"]].assign(price="1,200.50"), "labels": LABELS}, 'column "price"'),
        ({"features": FRAME[["a"]], "labels": np.where(LABELS == "dog", "", "cat")}, "has no label"),
        ({"features": FEATURES, "labels": LABELS, "like": FEATURES[:, :2]}, "2 features"),
        ({"features": FEATURES, "labels": LABELS, "skip_unreadable": True}, "for photos"),
        ({"features": FEATURES, "labels": LABELS, "max_error": 5}, "0.05 for 5%"),
    ],
)
def test_bad_input(given, cause):
    with pytest.raises(ValueError, match=cause):
        vwci.fit(**given, out="run")


@pytest.mark.parametrize(
    "column",
    [
        {"ID": 7 * np.arange(400)},
        {"n": np.arange(1, 401)},
        {"Label": (LABELS == "dog").astype(int)},
        {"species": 3 * (LABELS == "dog")},
        {"start_time": np.arange(400) % 7 * 2.5},
        {"note": "text"},
    ],
)
@pytest.mark.filterwarnings("ignore:left out of the features")
def test_a_column_that_gives_the_answer_away_is_left_out(column):
    clean = vwci.fit(features=FRAME, labels="animal", out="clean")
    found = vwci.fit(features=FRAME.assign(**column), labels="animal", out="run")
    assert (found.parameters, found.nll) == (clean.parameters, clean.nll)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:left out of the features")
def test_a_frame_gives_what_its_file_does(seed):
    random = np.random.default_rng(seed)
    sets = np.where(np.arange(400) % 5 == 0, "test", "train")
    clean = vwci.fit(features=FRAME[sets == "train"].drop(columns="site"), labels="animal", out="clean")
    extras = {
        "id": random.permutation(400) + 2**40,
        "label_code": (LABELS == "dog") + 4,
        "text": [f"note {row}" for row in range(400)],
        "end_time": random.random(400),
    }
    frame = FRAME.assign(Split=sets, **{name: cells for name, cells in extras.items() if random.random() < 0.5})
    frame = frame.drop(columns="site")
    frame["animal"] = [name + " " * random.integers(2) for name in LABELS]
    if seed % 2:
        frame = frame.assign(embedding=list(FRAME[["a", "b", "c"]].to_numpy())).drop(columns=["a", "b", "c"])
    ours = vwci.fit(features=frame, labels="animal", out="ours")
    frame.to_json("rows.jsonl.gz", orient="records", lines=True)
    theirs = command_json("fit", "--features", "rows.jsonl.gz", "--labels", "animal", "--out", "theirs")
    assert (ours.rows, ours.parameters, ours.held_out.nll) == (80, clean.parameters, clean.nll)
    assert theirs["nll"] == pytest.approx(ours.nll, abs=1e-5)
