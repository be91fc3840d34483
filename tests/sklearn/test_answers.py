"""The estimators give scikit-learn's answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

import knnd.sklearn as ours
from knnd.model import limits

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.uniform(-1.5, 1.5, (600, 2)), rng.uniform(-1.5, 1.5, (80, 2))
LABELS, NUMBERS = rng.integers(0, 4, (600, 2)), rng.normal(size=(600, 2))
METRICS = [
    *({"metric": name} for name in ("euclidean", "l2", "l1", "cityblock", "chebyshev", "cosine", "haversine")),
    *({"p": p} for p in (1, 2, 3.5, np.inf)),
    {"metric": "seuclidean", "metric_params": {"V": np.array([0.5, 3])}},
    {"p": 3, "metric_params": {"w": np.array([0.5, 3])}},
]


def both(name, *data, **parameters):
    return [getattr(library, name)(**parameters).fit(*data) for library in (ours, neighbors)]


def decaying(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["new", "fitted"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_neighbors_under_each_metric(metric, queries):
    own, peer = both("NearestNeighbors", ROWS, radius=0.2, **metric)
    assert own.effective_metric_ == peer.effective_metric_
    for found, expected in zip(own.kneighbors(queries), peer.kneighbors(queries), strict=True):
        assert_allclose(found, expected, atol=1e-12)
    found, expected = (
        model.radius_neighbors_graph(queries, mode="distance", sort_results=True) for model in (own, peer)
    )
    assert type(found) is type(expected)
    assert_array_equal(found.indptr, expected.indptr)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, atol=1e-12)


def test_dot_is_the_negative_inner_product():
    distances, _ = ours.NearestNeighbors(metric="dot").fit(ROWS).kneighbors(QUERIES)
    assert_allclose(distances, np.sort(-QUERIES @ ROWS.T)[:, :5])


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_a_radius_for_each_query_includes_its_boundary(metric):
    model = ours.NearestNeighbors(metric=metric).fit(ROWS)
    distances, rows = model.kneighbors(QUERIES)
    assert_array_equal(np.stack(model.radius_neighbors(QUERIES, distances[:, -1], False)), rows)
    assert_array_equal(np.stack(model.radius_neighbors(QUERIES, np.nextafter(distances[:, -1], 0), False)), rows[:, :4])
    assert len(model.radius_neighbors(QUERIES[:1], np.inf, False)[0]) == len(ROWS)


@pytest.mark.parametrize("weights", ["uniform", "distance", decaying])
@pytest.mark.parametrize("outputs", [0, slice(None)], ids=["one", "several"])
@pytest.mark.parametrize(("kind", "reach"), [("K", {"n_neighbors": 4}), ("Radius", {"radius": 0.4})])
def test_predictions_with_tied_votes_and_exact_matches(kind, reach, outputs, weights):
    queries = np.vstack([QUERIES, ROWS[:5]])
    labels = np.array(["d", "b", "a", "c"])[LABELS[:, outputs]]
    own, peer = both(f"{kind}NeighborsClassifier", ROWS, labels, weights=weights, **reach)
    assert_array_equal(own.classes_, peer.classes_)
    assert_array_equal(own.predict(queries), peer.predict(queries))
    assert_array_equal(own.predict(None), peer.predict(None))
    assert_allclose(own.predict_proba(queries), peer.predict_proba(queries))
    own, peer = both(f"{kind}NeighborsRegressor", ROWS, NUMBERS[:, outputs], weights=weights, **reach)
    assert_allclose(own.predict(queries), peer.predict(queries), strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:, 0] * 7,
        LABELS[:, 0] - 2,
        LABELS[:, 0].astype(np.int8),
        LABELS[:, 0] > 1,
        LABELS[:, 0] * 1.0,
        np.array(["é", "", "zebra", "ze"])[LABELS][:, 1],
        np.array(["é", "", "zebra", "ze"])[LABELS[:, 0]],
        np.array(["é", "", "zebra", "ze"], object)[LABELS[:, 0]],
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type_and_order(labels):
    own, peer = both("KNeighborsClassifier", ROWS, labels)
    assert_array_equal(own.classes_, peer.classes_, strict=True)
    assert_array_equal(own.predict(QUERIES), peer.predict(QUERIES), strict=True)


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize("label", [-1, 2, "most_frequent"])
def test_outlier_label(label):
    own, peer = both("RadiusNeighborsClassifier", ROWS, LABELS[:, 0], radius=0.05, outlier_label=label)
    assert_array_equal(own.predict(QUERIES), peer.predict(QUERIES))
    assert_allclose(own.predict_proba(QUERIES), peer.predict_proba(QUERIES))


@pytest.mark.parametrize("label_type", ["str", "category", "int64", "Int64", "float64", "bool"])
@pytest.mark.parametrize("column_type", ["float64", "float32", "int64", "Float64", "bool", "object"])
def test_pandas_input(column_type, label_type):
    frame = pd.DataFrame({"a": ROWS[:, 0], "b": pd.Series(LABELS[:, 1]).astype(column_type)})
    own, peer = both("KNeighborsClassifier", frame, pd.Series(LABELS[:, 0]).astype(label_type))
    assert_array_equal(own.feature_names_in_, peer.feature_names_in_, strict=True)
    assert_array_equal(own.predict(frame[:50]), peer.predict(frame[:50]), strict=True)
    with pytest.raises(ValueError, match="same order"):
        own.predict(frame[["b", "a"]])
    assert not hasattr(own.fit(ROWS, LABELS[:, 0]), "feature_names_in_")


def test_missing_values_in_pandas_are_refused():
    frame, labels = pd.DataFrame({"a": [1.0, 2, 3]}), pd.Series(["x", "y", "x"])
    for rows, y in [(frame.shift(), labels), (frame.astype("Float64").shift(), labels), (frame, labels.shift())]:
        with pytest.raises(ValueError, match="NaN"):
            ours.KNeighborsClassifier(1).fit(rows, y)


def test_outlier_factors():
    own, peer = both("LocalOutlierFactor", ROWS, novelty=True, contamination=0.1)
    assert_allclose(own.negative_outlier_factor_, peer.negative_outlier_factor_)
    assert_allclose(own.decision_function(QUERIES * 2), peer.decision_function(QUERIES * 2))
    assert_array_equal(own.predict(QUERIES * 2), peer.predict(QUERIES * 2))


@pytest.mark.parametrize(("count", "dimension"), [(200, 3), (3_000, 3), (3_000, 12), (3_000, 40)])
def test_equal_distances_go_to_the_earlier_row_whatever_the_algorithm(count, dimension):
    rows = np.random.default_rng(1).integers(0, 2, (count, dimension))
    distances = cdist(rows[:100], rows)
    for algorithm in ("auto", "brute", "kd_tree", "ball_tree"):
        found = ours.NearestNeighbors(algorithm=algorithm).fit(rows).kneighbors(rows[:100], return_distance=False)
        assert_array_equal(found, distances.argsort(kind="stable")[:, :5])


def test_a_row_with_twins_is_not_its_own_neighbor():
    own, peer = both("NearestNeighbors", np.array([[1], [5], [1], [1], [1], [5.5]]), n_neighbors=2, algorithm="brute")
    assert_array_equal(own.kneighbors()[1][[0, 2, 3, 4]], [[2, 3], [0, 3], [0, 2], [2, 3]])
    assert_array_equal(own.kneighbors()[0], peer.kneighbors()[0])


def test_float32_rows_do_not_round_float64_queries():
    model = ours.NearestNeighbors(n_neighbors=1).fit(np.array([[0], [1]], np.float32))
    assert model.kneighbors([[0.5 + 1e-12]], return_distance=False).item() == 1


def test_more_neighbors_than_the_api_allows():
    rows, k = np.random.default_rng(2).random((25_000, 2)), 2 * limits.K + 500
    distances, _ = ours.NearestNeighbors(n_neighbors=k).fit(rows).kneighbors(QUERIES[:3])
    assert_allclose(distances, np.sort(cdist(QUERIES[:3], rows))[:, :k])
