"""The estimator and the scorers, against scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import vwci
from vwci.sklearn import CalibratedClassifier, Scorer, scorers


def data(classes=3, rows=600):
    X, y = make_classification(rows, n_informative=6, n_redundant=10, n_classes=classes, flip_y=0.1, random_state=0)
    return X, np.array(["dog", "cat", "emu"])[y]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [LogisticRegression(tol=1e-10, max_iter=10_000), GaussianNB()], ids=repr)
def test_check_estimator(estimator):
    statuses = [check["status"] for check in check_estimator(CalibratedClassifier(estimator))]
    assert statuses.count("passed") > 50


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_temperature_is_scikit_learns(classes, weighted, frozen):
    (X, y), weights = data(classes), np.linspace(0.1, 3, 600) if weighted else None
    estimator = FrozenEstimator(LinearSVC().fit(X[:100], y[:100])) if frozen else LinearSVC()
    theirs = CalibratedClassifierCV(estimator, method="temperature", ensemble=False).fit(X, y, sample_weight=weights)
    ours = CalibratedClassifier(estimator, method="temperature").fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_prefit_leaves_the_estimator_alone():
    X, y = data()
    fitted = GaussianNB().fit(X[:300], y[:300])
    rest = (np.arange(600) >= 300) & (y != "cat")
    model = CalibratedClassifier(fitted, method="temperature", cv="prefit").fit(X[rest], y[rest])
    assert (fitted.class_count_.sum(), list(model.classes_)) == (300, ["cat", "dog", "emu"])
    np.testing.assert_array_equal(model.predict(X), fitted.predict(X))
    with pytest.raises(ValueError, match="the class 'fox'"):
        model.fit(X, np.where(y == "cat", "fox", y))


def test_groups_keep_copies_of_a_row_from_flattering_the_model():
    X, y = (np.repeat(part[:200], 5, axis=0) for part in data())
    order = np.random.default_rng(0).permutation(1000)
    X, y, groups = X[order], y[order], order // 5
    model = CalibratedClassifier(KNeighborsClassifier(1), method="temperature")
    with pytest.warns(vwci.VWCIWarning, match="every prediction is correct.*left uncalibrated"):
        assert model.fit(X, y).calibrator_.temperature == 1
    new, truth = (part[200:] for part in data())
    confidence = model.fit(X, y, groups=groups).predict_proba(new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(new, truth), abs=0.1)


@pytest.mark.parametrize("method", ["temperature", "auto", "isotonic"])
def test_a_forest_with_zeros_is_improved(method):
    X, y = data(rows=2000)
    forest = RandomForestClassifier(5, random_state=0)
    calibrated = CalibratedClassifier(forest, method=method)
    before, after = (
        log_loss(y[1000:], m.fit(X[:1000], y[:1000]).predict_proba(X[1000:])) for m in (forest, calibrated)
    )
    assert after < before / 2


def test_pipelines_frames_and_precomputed_kernels():
    (X, y), weights = data(), np.linspace(0.1, 3, 600)
    frame = pd.DataFrame(X).add_prefix("x")
    model = CalibratedClassifier(make_pipeline(StandardScaler(), LogisticRegression()), n_jobs=2)
    with pytest.warns(vwci.VWCIWarning, match="only the calibrator is weighted"):
        model.fit(frame, pd.Series(y), sample_weight=weights)
    model.fit(frame, y, sample_weight=weights, logisticregression__sample_weight=weights)
    assert list(model.feature_names_in_) == list(frame.columns)
    kernel = CalibratedClassifier(SVC(kernel="precomputed", C=0.01)).fit(X @ X.T, y).predict_proba(X @ X.T)
    plain = CalibratedClassifier(SVC(kernel="linear", C=0.01)).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(kernel, plain, atol=1e-2)
    pairs = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")).fit(X, y)
    for estimator in pairs, FrozenEstimator(pairs), FrozenEstimator(pairs[-1]):
        with pytest.raises(ValueError, match="pairs of classes"):
            CalibratedClassifier(estimator).fit(X, y)


def test_the_default_repairs_balanced_class_weights():
    random = np.random.default_rng(7)
    X = random.normal(size=(3000, 4))
    y = X[:, 0] + random.logistic(size=3000) > 2.8
    model = CalibratedClassifier(LogisticRegression(class_weight="balanced")).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("estimator", [LogisticRegression(C=0.02), GaussianNB(), LinearSVC()], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rare", ["ant", "fox"])
@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_class_that_a_fold_lacks_changes_little(estimator, classes, rare):
    X, y = data(classes)
    without = CalibratedClassifier(estimator, method="temperature").fit(X[1:], y[1:])
    y[0] = rare
    assert CalibratedClassifier(estimator).fit(X, y).score(X, y) > without.score(X, y) - 0.02
    model = CalibratedClassifier(estimator, method="temperature").fit(X, y)
    # Not the probabilities themselves: an SVM scores the rare class -1, which the one temperature must also suppress.
    nll = Scorer("neg_nll")
    assert nll(model, X[1:], y[1:]) > nll(without, X[1:], y[1:]) - 0.03


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(4),
        ShuffleSplit(3, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        PredefinedSplit([-1] * 60 + [0] * 60),
        LeaveOneOut(),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter_gives_the_temperature_of_its_test_rows(cv):
    X, y = data(rows=120)
    parts = [(LogisticRegression().fit(X[a], y[a]).decision_function(X[b]), y[b]) for a, b in cv.split(X)]
    logits, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
    truth = logits[np.arange(len(labels)), np.unique(labels, return_inverse=True)[1]]
    right = min(np.geomspace(0.2, 9, 999), key=lambda t: np.mean(np.logaddexp.reduce(logits / t, axis=1) - truth / t))
    model = CalibratedClassifier(LogisticRegression(), method="temperature", cv=cv).fit(X, y)
    assert model.calibrator_.temperature == pytest.approx(right, rel=0.01)


def test_metadata_is_routed():
    (X, y), weights, groups = data(), np.linspace(0.1, 3, 600), np.arange(600) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        for alias, given in [(True, "sample_weight"), ("days", "days")]:
            steps = StandardScaler().set_fit_request(sample_weight=False), LogisticRegression()
            steps[1].set_fit_request(sample_weight=alias)
            model = CalibratedClassifier(make_pipeline(*steps), cv=GroupKFold(3))
            model.fit(X, y, groups=groups, **{given: weights})
            want = make_pipeline(*steps).fit(X, y, **{given: weights})[-1].intercept_
            np.testing.assert_allclose(model.estimator_[-1].intercept_, want)
        assert CalibratedClassifier(GaussianNB()).fit(X, y, groups=groups).score(X, y) > 0.5

        theirs = sklearn.metrics.get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        estimator = LogisticRegression().set_fit_request(sample_weight=False)
        found = cross_validate(estimator, X, y, scoring=scorers() | {"log": theirs}, params={"sample_weight": weights})
        np.testing.assert_allclose(found["test_neg_nll"], found["test_log"], rtol=1e-9)


def test_scorers_agree_with_scikit_learns():
    X, y = data()
    theirs = {"log": "neg_log_loss", "brier": "neg_brier_score", "right": "accuracy"}
    found = cross_validate(LogisticRegression(), X, y, scoring=scorers() | theirs, n_jobs=2)
    for ours, peer in [("neg_nll", "log"), ("neg_brier", "brier"), ("accuracy", "right")]:
        np.testing.assert_allclose(found[f"test_{ours}"], found[f"test_{peer}"], rtol=1e-9)

    # With one bin, ECE is the gap between mean confidence and accuracy. These rows lack a class.
    model, X, y = GaussianNB().fit(X, y), X[y != "cat"], y[y != "cat"]
    gap = abs(model.predict_proba(X).max(axis=1).mean() - model.score(X, y))
    assert Scorer("neg_ece", bins=1)(model, X, y) == pytest.approx(-gap)
    assert Scorer("neg_nll")(KNeighborsClassifier(1).fit(X[:50], y[:50]), X, y) == -np.inf
    with pytest.raises(ValueError, match="choose from"):
        Scorer("ece")


@pytest.mark.parametrize("scoring", [scorers(), Scorer("neg_nll")], ids=["several", "one"])
def test_a_weighted_search(scoring):
    (X, y), weights = data(), np.linspace(0.1, 3, 600)
    ours, theirs = (
        GridSearchCV(LogisticRegression(), {"C": [1e-4, 0.1]}, scoring=by, refit="neg_nll").fit(
            X, y, sample_weight=weights
        )
        for by in (scoring, "neg_log_loss")
    )
    assert (ours.best_params_, ours.best_score_) == ({"C": 0.1}, pytest.approx(theirs.best_score_))
