"""Predictions, probabilities and scores equal scikit-learn's. A little noise keeps ties from deciding."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import confusion_matrix, r2_score
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from knnd.engine.database import Database
from knnd.engine.writes import Write
from knnd.learning import evaluation
from knnd.learning.experiment import Experiment
from knnd.model.packed import pack
from knnd.model.predictions import Evaluate
from knnd.model.settings import NewIndex
from tests.api.answers import ok


def load(name):
    vectors, targets = getattr(datasets, f"load_{name}")(return_X_y=True)
    return vectors + np.random.default_rng(0).normal(0, 1e-4, vectors.shape), targets


@pytest.fixture
def trained(http, create_index):
    def train(vectors, targets):
        index = create_index(vectors.shape[1])
        ok(http.post(f"{index}/vectors", json={"vectors": pack(vectors), "labels": targets.tolist()}))
        return lambda path, **body: ok(http.post(f"{index}/{path}", json=body))

    return train


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
def test_classify(trained, name, weights):
    known, asked, labels, _ = train_test_split(*load(name), random_state=0)
    post, peer = trained(known, labels), KNeighborsClassifier(7, weights=weights).fit(known, labels)
    answer = post("classify/batch", vectors=pack(asked), k=7, weights=weights, include=["probabilities"])
    expected = peer.predict_proba(asked)
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-7)
    np.testing.assert_allclose(answer["confidence"], expected.max(axis=1), atol=1e-7)
    untied = (expected == expected.max(axis=1, keepdims=True)).sum(axis=1) == 1
    assert untied.mean() > 0.8
    assert (answer["labels"] == peer.predict(asked))[untied].all()
    singles = [post("classify", vector=vector, k=7, weights=weights)["label"] for vector in asked[:40].tolist()]
    assert singles == answer["labels"][:40]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_regress(trained, weights):
    known, asked, values, truth = train_test_split(*load("diabetes"), random_state=0)
    post, expected = trained(known, values), KNeighborsRegressor(weights=weights).fit(known, values).predict(asked)
    np.testing.assert_allclose(post("regress/batch", vectors=pack(asked), weights=weights)["values"], expected)
    held_out = {"vectors": pack(asked), "labels": truth.tolist()}
    answer = post("evaluate", task="regress", k=[5], weights=[weights], scale=["none"], **held_out)
    assert answer["best"]["score"] == pytest.approx(r2_score(truth, expected))


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_scores(trained, name):
    vectors, targets = load(name)
    post = trained(vectors, targets)
    task, model = ("regress", KNeighborsRegressor) if name == "diabetes" else ("classify", KNeighborsClassifier)
    scalers = {"standard": StandardScaler(), "minmax": MinMaxScaler()}
    scaled = {"none": vectors} | {scale: scaler.fit_transform(vectors) for scale, scaler in scalers.items()}
    weights = ["uniform", "distance"] if name in ("diabetes", "breast_cancer") else ["distance"]  # No tied votes.
    by_folds = post("evaluate", task=task, k=[1, 9], weights=weights, folds=3, seed=7)["results"]
    left_out = post("evaluate", task=task, k=[1, 9], weights=weights)["results"]
    assert len(left_out) == 6 * len(weights)
    for folded, single in zip(by_folds, left_out, strict=True):
        peer, points = model(single["k"], weights=single["weights"]), scaled[single["scale"]]
        folds = KFold(3, shuffle=True, random_state=7)
        assert folded["score"] == pytest.approx(cross_val_score(peer, points, targets, cv=folds).mean())
        assert single["score"] == pytest.approx(peer.fit(points, targets).score(None, targets))


def test_the_worked_example(trained):
    shape = {"n_informative": 2, "n_redundant": 0, "n_clusters_per_class": 1}
    data = datasets.make_classification(200, 2, **shape, random_state=42)
    known, asked, labels, truth = train_test_split(*data, test_size=0.2, random_state=42)
    settings = {"k": [3], "weights": ["uniform"], "scale": ["none"]}
    answer = trained(known, labels)("evaluate", vectors=pack(asked), labels=truth.tolist(), **settings)
    assert answer["best"]["score"] == 0.925
    predicted = KNeighborsClassifier(3).fit(known, labels).predict(asked)
    assert answer["confusion"]["matrix"] == confusion_matrix(truth, predicted).tolist()


def test_slices_and_many_classes_change_nothing(tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).random((900, 2))
    labels = (vectors * 17).astype(int) @ [17, 1]
    catalog = Database(tmp_path)
    view = catalog.create(NewIndex(name="grid", dimension=2), Write(vectors=vectors, labels=labels.tolist())).view
    monkeypatch.setattr(evaluation, "_NEIGHBORS_PER_SEARCH", 100)
    outcome = evaluation.evaluate(
        view, Experiment(Evaluate(task="classify", k=[5], weights=["distance"], scale=["none"]))
    )
    catalog.close()
    predicted = KNeighborsClassifier(5, weights="distance").fit(vectors, labels).predict(None)
    assert outcome.best.score == (predicted == labels).mean()
    assert (outcome.confusion.matrix == confusion_matrix(labels, predicted)).all()
