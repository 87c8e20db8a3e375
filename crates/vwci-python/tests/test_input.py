"""Every kind of input is read rightly, or refused with its cause."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import vwci
from conftest import simulate, softmax

# Quarters, which every kind of float holds exactly.
LOGITS, LABELS = np.round(4 * simulate()[0]) / 4, simulate()[1]
NAMES = ["dog", "cat", "emu"]
NAMED = np.array(NAMES)[LABELS]
FRAME = pd.DataFrame(LOGITS, columns=NAMES)
IDS = [f"row {number}" for number in range(600)]
ORDER = np.random.default_rng(0).permutation(600)


def check(result, probabilities=None, labels=LABELS, weights=None):
    """Against the definitions, in NumPy."""
    probabilities = softmax(LOGITS) if probabilities is None else probabilities
    true = probabilities[np.arange(len(labels)), labels]
    assert result.rows == len(labels)
    assert result.nll == pytest.approx(np.average(-np.log(true), weights=weights), abs=1e-9)
    assert result.brier == pytest.approx(np.average((probabilities**2).sum(1) - 2 * true + 1, weights=weights))


def changed(values, row, value):
    copy = np.array(values, dtype=object if value is None or isinstance(value, str) else float)
    copy[row] = value
    return copy


@pytest.fixture(params=["summary", "evaluate"])
def measure(request):
    """The scores are read in batches for the one, and whole for the other."""
    return getattr(vwci, request.param)


def test_by_hand(measure):
    result = measure(probabilities=[[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]], labels=[0, 1, 1, 1])
    assert (result.accuracy, result.ece, result.mce) == pytest.approx((0.75, (0.4 + 0.3) / 2, 0.4))
    assert result.nll == pytest.approx(-math.log(0.9 * 0.1 * 0.7 * 0.7) / 4)
    assert result.brier == pytest.approx((0.02 + 1.62 + 0.18 + 0.18) / 4)


SCORES = {
    "list": LOGITS.tolist(),
    "list of arrays": list(LOGITS),
    "float16": LOGITS.astype(np.float16),
    "long double": LOGITS.astype(np.longdouble),
    "big-endian": LOGITS.astype(">f4"),
    "objects": LOGITS.astype(object),
    "column-major": np.asfortranarray(LOGITS),
    "strided": np.repeat(LOGITS, 2, axis=1)[:, ::2],
    "reversed": LOGITS[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": np.frombuffer(b"\0" + LOGITS.tobytes(), np.float32, offset=1).reshape(600, 3),
    "field of records": np.array([(1, row) for row in LOGITS], dtype=[("a", "u1"), ("b", "f4", 3)])["b"],
    "nothing masked": np.ma.masked_array(LOGITS),
    "tensor with grad": torch.tensor(LOGITS, requires_grad=True) * 1,
    "bfloat16": torch.tensor(LOGITS).bfloat16(),
    "transposed tensor": torch.tensor(LOGITS.T.copy()).T,
    "pandas": pd.DataFrame(LOGITS),
    "pandas, reordered": pd.DataFrame(LOGITS)[[2, 0, 1]],
    "pandas, nullable": pd.DataFrame(LOGITS).astype("Float64"),
    "pandas, vectors": pd.Series(list(LOGITS), name="logits"),
    "polars": pl.DataFrame(LOGITS),
    "polars, vectors": pl.Series("logits", LOGITS.tolist()),
    "polars, arrays": pl.DataFrame({"logits": LOGITS}),
}


@pytest.mark.parametrize("kind", SCORES)
def test_kinds_of_scores(measure, kind):
    check(measure(logits=SCORES[kind], labels=LABELS))


KINDS_OF_LABELS = {
    "list": LABELS.tolist(),
    "uint8": LABELS.astype(np.uint8),
    "uint64": LABELS.astype(np.uint64),
    "floats": LABELS.astype(np.float16),
    "column": LABELS[:, None],
    "strided": np.repeat(LABELS, 2)[::2],
    "tensor": torch.tensor(LABELS),
    "nullable": pd.Series(LABELS, dtype="Int64"),
    "numbered categories": pd.Categorical(LABELS, categories=[2, 1, 0]),
    "names": NAMED,
    "list of names": NAMED.tolist(),
    "bytes": NAMED.astype("S"),
    "categories": pd.Series(pd.Categorical(NAMED, categories=["emu", "ant", "cat", "dog"])),
    "one-column frame": pd.DataFrame({"label": NAMED}),
    "polars": pl.Series(NAMED),
    "polars categories": pl.Series(NAMED, dtype=pl.Enum(sorted(NAMES))),
}


@pytest.mark.parametrize("kind", KINDS_OF_LABELS)
def test_kinds_of_labels(measure, kind):
    check(measure(logits=FRAME, labels=KINDS_OF_LABELS[kind]))
    check(measure(logits=LOGITS, labels=KINDS_OF_LABELS[kind], class_names=NAMES))


def test_classes_are_found_by_name(measure):
    check(measure(logits=FRAME[sorted(NAMES)].add_prefix("logit_"), labels=NAMED))
    check(measure(logits=LOGITS, labels=LABELS + 1, class_names=[1, 2, 3]))
    check(measure(logits=pd.DataFrame(LOGITS, columns=[30, 10, 20]), labels=np.array([30, 10, 20])[LABELS]))
    assert [row.name for row in vwci.evaluate(logits=FRAME.add_prefix("logit_"), labels=NAMED).per_class] == NAMES


def test_one_column_is_the_positive_class(measure):
    logits, labels = simulate(classes=2)
    both, words = softmax(logits.astype(float)), np.array(["well", "ill"])[labels]
    check(measure(logits=np.diff(logits.astype(float)), labels=labels), both, labels)
    check(measure(probabilities=both[:, 1], labels=labels == 1), both, labels)
    check(measure(probabilities=pd.Series(both[:, 1], name="p_ill"), labels=words), both, labels)
    check(measure(probabilities=pd.DataFrame(both[:, ::-1], columns=[True, False]), labels=labels == 1), both, labels)


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_with_other_roles(library):
    weights = np.linspace(0.5, 2, 600)
    frame = library.DataFrame({"y": NAMED, **dict(zip(NAMES, LOGITS.T)), "site": LABELS % 2, "w": weights})
    result = vwci.evaluate(logits=frame, labels="y", groups="site", weights="w")
    check(result, weights=weights)
    assert {group.name: group.rows for group in result.groups} == {"0": sum(LABELS != 1), "1": sum(LABELS == 1)}


def test_indexes(measure):
    frame, labels = FRAME.set_axis(IDS), pd.Series(NAMED, IDS)
    weights = pd.Series(np.linspace(0.5, 2, 600), IDS)
    check(measure(logits=frame, labels=labels.iloc[ORDER], weights=weights[::-1]), weights=weights)
    check(measure(logits=FRAME, labels=labels, weights=weights[::-1]), weights=weights)
    check(measure(logits=FRAME, labels=pd.Series(NAMED, 3 * ORDER)))
    pairs = pd.MultiIndex.from_product([range(300), ["a", "b"]])
    check(measure(logits=FRAME.set_axis(pairs), labels=labels.set_axis(pairs)[::-1]))
    compared = vwci.compare(logits={"a": frame, "b": frame.iloc[ORDER]}, labels=labels[::-1])
    check(compared.models[1])
    assert set(compared.models[1].difference.nll.values()) == {0}


def test_ignored_rows(measure):
    kept, weights = np.arange(600) % 3 > 0, np.linspace(0.5, 2, 600)
    given = {"logits": changed(LOGITS, 0, np.nan), "labels": np.where(kept, LABELS, -100), "ignore_label": -100}
    check(measure(**given), softmax(LOGITS)[kept], LABELS[kept])
    check(measure(**given, weights=weights), softmax(LOGITS)[kept], LABELS[kept], weights[kept])


def test_batches_change_no_bit_and_no_row_number():
    logits, labels = simulate(rows=40_000)
    labels[:12_000] = -1
    given = {"logits": logits, "labels": labels, "ignore_label": -1}
    assert vwci.summary(**given).items() <= vwci.evaluate(**given, quick=True).items()
    logits[[31_234, 39_000], 1] = np.nan
    with pytest.raises(ValueError, match="row index 31234 has the score NaN for class 1"):
        vwci.summary(**given)


def test_top_labels_alone():
    confidences, predicted = softmax(LOGITS).max(axis=1), np.array(NAMES)[LOGITS.argmax(axis=1)]
    given = {"confidences": confidences, "predicted": predicted}
    result = vwci.evaluate(**given, labels=NAMED)
    assert (result.accuracy, result.nll) == (np.mean(predicted == NAMED), None)
    assert result.ece == pytest.approx(vwci.summary(logits=LOGITS, labels=LABELS).ece)
    rule = vwci.threshold(**given, labels=NAMED, max_error=0.1)
    np.testing.assert_array_equal(rule.apply(**given).answered, confidences >= rule.threshold)
    with pytest.raises(ValueError, match="no predicted class is among the labels"):
        vwci.evaluate(**given, labels=LABELS)


def test_new_columns_in_another_order():
    with pytest.raises(ValueError, match="same order"):
        vwci.calibrate(logits=FRAME, labels=NAMED, method="vector").apply(logits=FRAME[sorted(NAMES)])
    watch = {"logits": FRAME, "labels": NAMED}
    assert vwci.monitor(**watch, new=FRAME[sorted(NAMES)]) == vwci.monitor(**watch, new=FRAME)


REFUSED = [
    ({"logits": None}, "give the scores once"),
    ({"probabilities": softmax(LOGITS)}, "give the scores once"),
    ({"predicted": LABELS}, "go together"),
    ({"labels": None}, "labels is None"),
    ({"logits": "logits.npy"}, "of type str"),
    ({"logits": dict(FRAME)}, "of type dict"),
    ({"logits": [[1.0, 2.0], [1.0]]}, "can't be made into an array"),
    ({"logits": LOGITS[None]}, r"shape \(1, 600, 3\)"),
    ({"logits": LOGITS.T}, "3 rows of logits but 600 of labels"),
    ({"logits": LOGITS[:0], "labels": []}, "no rows"),
    ({"logits": LOGITS[:, :0]}, "no rows"),
    ({"logits": LOGITS * 1j}, "real numbers"),
    ({"logits": LABELS}, "like labels"),
    ({"logits": changed(LOGITS, 5, np.nan)}, "row index 5 has the score NaN"),
    ({"logits": changed(LOGITS, 5, np.inf)}, "row index 5 has the score inf"),
    ({"logits": changed(LOGITS, 5, "high")}, "high"),
    ({"logits": np.ma.masked_less(LOGITS, 0)}, "masked"),
    ({"logits": torch.tensor(LOGITS).to_sparse()}, "can't be made into an array"),
    ({"logits": softmax(LOGITS)}, "look like probabilities.*insist=True"),
    ({"logits": None, "probabilities": LOGITS}, "give them as logits"),
    ({"logits": FRAME.assign(right=True)}, "column 'right' holds bool"),
    ({"logits": FRAME.assign(age=ORDER)}, 'column "age" holds only whole numbers'),
    ({"labels": (LABELS + 1) % 3}, "check that rows and classes are in the same order"),
    ({"labels": np.where(ORDER == ORDER[5], -(2**63), LABELS)}, "row index 5: .* what NaN becomes"),
    ({"logits": FRAME[["cat", "cat", "dog"]]}, "headings of their own"),
    ({"logits": FRAME, "class_names": sorted(NAMES)}, "another order"),
    ({"logits": FRAME, "labels": "y"}, "none of the frame's columns"),
    ({"logits": FRAME, "labels": pd.Series(NAMED).iloc[ORDER]}, "different indexes"),
    ({"logits": FRAME.set_axis(IDS), "labels": pd.Series(NAMED, ORDER + 1)}, "different indexes"),
    ({"logits": FRAME, "labels": changed(NAMED, 5, "fox")}, 'row index 5: the label "fox"'),
    ({"labels": "y"}, "no data frame"),
    ({"labels": pd.Categorical(NAMED)}, "class_names="),
    ({"labels": LABELS + 1}, "the label 3 is not a class's index"),
    ({"labels": changed(LABELS, 5, -100)}, "row index 5 has label -100.*ignore_label="),
    ({"labels": changed(LABELS, 5, 0.5)}, "row index 5: the label 0.5"),
    ({"labels": changed(LABELS, 5, np.nan)}, "row index 5 is missing"),
    ({"labels": changed(NAMED, 5, None)}, "row index 5 is missing"),
    ({"labels": [*NAMED[:599], math.nan]}, "row index 599 is missing"),
    ({"labels": pd.array(changed(NAMED, 5, None), dtype="string")}, "row index 5 is missing"),
    ({"labels": pl.Series(changed(LABELS, 5, None).tolist())}, "row index 5 is missing"),
    ({"labels": np.eye(3)[LABELS]}, "one-hot"),
    ({"labels": 0 * LABELS, "ignore_label": 0}, "no rows are left"),
    ({"class_names": NAMES[:2]}, "3 classes, but 2 names"),
    ({"class_names": ["a", "b", "a"]}, "more than once"),
    ({"class_names": dict(enumerate(NAMES))}, "of type dict"),
    ({"weights": -np.ones(600)}, "row index 0 has the weight -1"),
    ({"weights": np.ones(599)}, "599 of weights"),
    ({"bins": 0}, "bins is 0"),
    ({"bins": 2.5}, "bins is 2.5"),
    ({"bins": 10**12}, "bins is 1000000000000"),
    ({"ignore_label": 2**70}, "ignore_label is"),
]


@pytest.mark.parametrize(("change", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusals(measure, change, cause):
    with pytest.raises(ValueError, match=cause):
        measure(**{"logits": LOGITS, "labels": LABELS, **change})


@pytest.mark.parametrize("measure", [vwci.summary, vwci.evaluate], ids=lambda measure: measure.__name__)
@pytest.mark.parametrize(
    ("frame", "other"),
    [
        (FRAME.assign(id=np.arange(600)), "id"),
        (FRAME.assign(label=LABELS.astype(float)), "label"),
        (FRAME.assign(file=IDS), "file"),
        (pl.DataFrame(LOGITS).with_row_index(), "index"),
        (FRAME.add_prefix("logit_").assign(age=ORDER / 7), "age"),
        (FRAME.assign(confidence=ORDER / 600), "confidence"),
        (FRAME.assign(fold=1.0), "fold"),
    ],
)
def test_a_frames_other_columns_are_left_out_as_a_files_are(measure, frame, other):
    with pytest.warns(vwci.VWCIWarning, match=f"left out of the logits: column '{other}'"):
        check(measure(logits=frame, labels=LABELS))


def test_summary_refuses_what_evaluate_does_among_many_rows():
    random = np.random.default_rng(0)
    places = random.integers(0, 12, 50_000)
    logits = 3 * np.eye(12)[places] + random.normal(size=(50_000, 12))
    with pytest.raises(ValueError, match="same order"):
        vwci.summary(logits=logits, labels=np.sort(np.arange(12).astype(str))[places])


@pytest.mark.parametrize(
    ("question", "settings", "cause"),
    [
        ("evaluate", {"resamples": 10**12}, "resamples is"),
        ("evaluate", {"level": 95}, "level is 95"),
        ("evaluate", {"seed": -1}, "seed is -1"),
        ("evaluate", {"top_k": [2, 0]}, "top_k is 0"),
        ("evaluate", {"max_error": math.nan}, "max_error is nan"),
        ("evaluate", {"max_error": 5}, "is 5"),
        ("evaluate", {"calibrator": "calibrator.json"}, "vwci.load"),
        ("evaluate", {"groups": changed(NAMED, 5, None)}, "groups: row index 5 is missing"),
        ("evaluate", {"ood": LOGITS[:, :2]}, "ood has 2 classes"),
        ("calibrate", {"method": "magic"}, "choose from auto, temperature"),
        ("calibrate", {"penalty": 0}, "penalty is 0"),
        ("threshold", {"max_error": "5%"}, "max_error is '5%'"),
        ("conformal", {"method": "magic"}, "choose from"),
        ("conformal", {"rank_penalty": -1}, "penalty"),
        ("compare", {}, "each model's name and scores"),
        ("monitor", {"new": None}, "new is None"),
    ],
)
def test_bad_settings(question, settings, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(vwci, question)(logits=LOGITS, labels=LABELS, **settings)


def test_a_misspelt_keyword():
    with pytest.raises(TypeError, match="'weight'"):
        vwci.evaluate(logits=LOGITS, labels=LABELS, weight=1)


def test_doubts_can_be_overruled():
    swapped = {"logits": LOGITS[:, [1, 2, 0]], "labels": LABELS}
    with pytest.raises(ValueError, match="in the same order"):
        vwci.calibrate(**swapped)
    with pytest.warns(vwci.VWCIWarning) as caught:
        check(vwci.evaluate(**swapped, insist=True, quick=True), softmax(swapped["logits"]))
    assert "in the same order" in str(caught[0].message)
    assert {warning.filename for warning in caught} == {__file__}
    for labels in LABELS, NAMED:
        with pytest.warns(vwci.VWCIWarning, match='"age" is never a label'):
            vwci.evaluate(logits=FRAME.assign(age=ORDER / 600), labels=labels)


def test_a_shift_is_found_among_many_rows():
    logits, labels = simulate(rows=300_000)
    accuracy = np.mean(logits.argmax(axis=1) == labels)
    with pytest.raises(ValueError, match=f"would be {accuracy:.1%} if each row took the label of the next row"):
        vwci.Calibrator.fit(logits=logits, labels=np.roll(labels, 1))


def test_a_class_may_be_named_like_a_role():
    names = ["target", "file", "key"]
    frame = FRAME.set_axis(names, axis=1)
    for labels in LABELS, np.array(names)[LABELS]:
        assert vwci.calibrate(logits=frame, labels=labels).apply(logits=frame).class_names == names


@pytest.mark.parametrize("heading", ["patient", "ward"])
def test_a_frames_column_whose_rows_err_together_gives_the_groups(heading):
    random = np.random.default_rng(0)
    whose = np.repeat(np.arange(120), 10)
    p = random.uniform(size=1200)
    labels = (p > 0.5) ^ (random.uniform(size=120) < 0.1)[whose]
    frame = pd.DataFrame({heading: [f"p{at}" for at in whose], "p_0": 1 - p, "p_1": p, "label": labels.astype(int)})
    with pytest.warns(vwci.VWCIWarning):
        found, alone = (
            vwci.threshold(probabilities=frame, labels="label", max_error=0.3, groups=groups)
            for groups in (None, "none")
        )
    assert found["evidence"] == 120
    assert alone.get("evidence") is None
