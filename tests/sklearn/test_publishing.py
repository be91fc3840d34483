"""A published estimator gives the same answers as an index."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knnd
import knnd.sklearn as ours
from knnd.errors import ConflictError, InvalidInputError, NotFoundError

rng = np.random.default_rng(0)
ROWS, QUERIES, NUMBERS = rng.random((300, 2)), rng.random((40, 2)), rng.normal(size=(300, 2))
LABELS = rng.choice(["ash", "elm", "oak"], 300)


@pytest.fixture(params=["http", "embedded"])
def client(request, server):
    with knnd.Client(server.url) if request.param == "http" else knnd.open() as door:
        yield door


@pytest.fixture
def name(new_name):
    return new_name()


@pytest.mark.parametrize(
    "metric", [{}, {"p": 3}, {"metric": "cosine"}, {"metric": "seuclidean", "metric_params": {"V": [1, 9]}}], ids=str
)
def test_classifier(client, name, metric):
    model = ours.KNeighborsClassifier(7, weights="distance", **metric).fit(ROWS, LABELS)
    assert model.publish(client, name)["count"] == len(ROWS)
    answer = client.classify_batch(name, QUERIES, include=["probabilities"])
    assert_array_equal(answer["labels"], model.predict(QUERIES))
    assert_allclose(answer["probabilities"], model.predict_proba(QUERIES))


def test_regressor_with_feature_names_and_several_outputs(client, name):
    queries = pd.DataFrame(QUERIES, columns=["a", "b"])
    model = ours.KNeighborsRegressor(3).fit(pd.DataFrame(ROWS, columns=["a", "b"]), NUMBERS)
    model.publish(client, name)
    answer = client.regress_batch(name, queries[["b", "a"]], target=["label_0", "label_1"])
    assert_allclose(answer["values"], model.predict(queries))


def test_radius_regressor(client, name):
    model = ours.RadiusNeighborsRegressor(0.3, weights="distance").fit(ROWS, NUMBERS[:, 0])
    model.publish(client, name)
    assert_allclose(client.regress_batch(name, QUERIES, radius=0.3)["values"], model.predict(QUERIES))


def test_places_are_served_in_degrees_and_metres(client, name):
    model = ours.NearestNeighbors(metric="haversine").fit(ROWS)
    model.publish(client, name)
    answer, (distances, rows) = client.query_batch(name, np.degrees(QUERIES), k=5), model.kneighbors(QUERIES)
    assert_array_equal(answer["ids"], rows)
    assert_allclose(answer["distances"], distances * 6_371_008.8)


def test_outlier_factors(client, name):
    model = ours.LocalOutlierFactor(novelty=True).fit(ROWS)
    model.publish(client, name)
    assert_allclose(client.outliers(name, vectors=QUERIES, k=20)["scores"], -model.score_samples(QUERIES))


def test_an_existing_index_is_left_alone(client, name):
    client.create(name, 7)
    with pytest.raises(ConflictError):
        ours.NearestNeighbors().fit(ROWS).publish(client, name)
    assert client.describe(name)["dimension"] == 7


@pytest.mark.parametrize(
    ("weights", "labels"), [(np.exp, LABELS), ("uniform", np.array(["y", "x" * 70_000], object)[np.arange(300) // 299])]
)
def test_a_refusal_leaves_no_index(client, name, weights, labels):
    with pytest.raises(InvalidInputError):
        ours.KNeighborsClassifier(weights=weights).fit(ROWS, labels).publish(client, name)
    with pytest.raises(NotFoundError):
        client.describe(name)
