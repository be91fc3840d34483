"""The estimators behave as scikit-learn's tools expect."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_wine, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from threadpoolctl import threadpool_limits

import knnd.sklearn as ours
from knnd.resources import threads
from knnd.sklearn import points
from tests.programs import python

EVERY_KIND = [getattr(ours, name)() for name in ours.__all__] + [ours.LocalOutlierFactor(novelty=True)]
ROWS, LABELS = make_blobs(300, 3, centers=4, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", EVERY_KIND, ids=repr)
def test_check_estimator(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_scikit_learns_own_tests_fail_only_for_the_documented_reasons():
    assert "passed" in python("-m", "tests.sklearn.upstream")


def test_importing_loads_no_server_and_no_importer():
    assert python("-c", "import sys, knnd.sklearn; print({'fastapi', 'duckdb'} & set(sys.modules))") == "set()\n"


def test_grid_search_over_a_pipeline():
    def scores(library):
        grid = {
            "kneighborsclassifier__n_neighbors": [1, 4, 9],
            "kneighborsclassifier__weights": ["uniform", "distance"],
        }
        pipeline = make_pipeline(StandardScaler(), library.KNeighborsClassifier())
        return GridSearchCV(pipeline, grid).fit(*load_wine(return_X_y=True)).cv_results_["mean_test_score"]

    np.testing.assert_array_equal(scores(ours), scores(neighbors))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "parameters", "last_step"),
    [
        ("RadiusNeighborsTransformer", {"radius": 1.0}, DBSCAN(1.0, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 100},
            Isomap(n_neighbors=100, metric="precomputed", eigen_solver="dense"),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 16},
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
    ],
    ids=["DBSCAN", "Isomap", "t-SNE"],
)
def test_a_transformer_feeds_the_same_graph_to(name, parameters, last_step):
    def result(library):
        pipeline = make_pipeline(getattr(library, name)(**parameters), last_step)
        return pipeline.fit_predict(ROWS) if isinstance(last_step, DBSCAN) else pipeline.fit_transform(ROWS)

    np.testing.assert_allclose(result(ours), result(neighbors), atol=1e-6)


def test_a_pickle_gives_the_same_answers_also_from_a_memory_map(tmp_path):
    model = ours.KNeighborsClassifier(weights="distance").fit(ROWS, LABELS)
    joblib.dump(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")):
        np.testing.assert_array_equal(copy.predict_proba(ROWS + 1), model.predict_proba(ROWS + 1))


def test_changing_the_input_after_a_fit_changes_nothing():
    rows, targets = ROWS.copy(), ROWS[:, 0].copy()
    model = ours.KNeighborsRegressor(1).fit(rows, targets)
    rows[:], targets[:] = 0, 0
    np.testing.assert_array_equal(model.predict(ROWS), ROWS[:, 0])


def test_each_estimator_has_its_own_threads(monkeypatch):
    search, seen, before = points.search, {}, threads.thread_count()

    def noting(*arguments):
        seen[arguments[-1].k] = threads.thread_count()
        return search(*arguments)

    monkeypatch.setattr(points, "search", noting)
    queries = np.tile(ROWS, (10, 1))
    models = [ours.NearestNeighbors(n_neighbors=count, n_jobs=count).fit(ROWS) for count in (1, 3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda model: model.kneighbors(queries), models))
    ours.NearestNeighbors(n_neighbors=7, n_jobs=-1).fit(ROWS).kneighbors(queries)
    with threadpool_limits(1):
        ours.NearestNeighbors(n_neighbors=9).fit(ROWS).kneighbors(queries)
    assert seen == {1: 1, 3: 3, 7: joblib.cpu_count(), 9: 1}
    assert threads.thread_count() == before


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({"metric": "jaccard"}, ROWS, "does not support metric='jaccard'. Its metrics are chebyshev"),
        ({"metric": "precomputed"}, ROWS, "does not support metric='precomputed'"),
        ({"metric": lambda a, b: 0}, ROWS, "does not support metric=<function"),
        ({"p": 0.5}, ROWS, "at least 1"),
        ({"metric_params": {"VI": 1}}, ROWS, "does not support 'VI'"),
        ({"metric": "seuclidean"}, ROWS, "a positive number for each of 3 features"),
        ({"metric": "dot", "algorithm": "kd_tree"}, ROWS, "dot product"),
        ({"metric": "haversine"}, [[0, 0], [48.1, 11.6]], r"in radians, and X\[1\] is \[48.1, 11.6\]"),
        ({"metric": "cosine"}, [[1, 0], [0, 0]], r"X\[1\] is a zero vector"),
        ({}, np.array([[1e200]]), r"X\[0\] has a value"),
        ({}, np.array([[np.nan]]), "Input X contains NaN"),
        ({"n_neighbors": 5.0}, ROWS, "The 'n_neighbors' parameter of NearestNeighbors must be an int"),
    ],
)
def test_a_refused_fit_names_its_cause(parameters, rows, message):
    model = ours.NearestNeighbors(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(rows)
    with pytest.raises(NotFittedError):
        model.kneighbors(rows)


def test_sparse_input_is_refused():
    with pytest.raises(TypeError, match="sparse input"):
        ours.NearestNeighbors().fit(sparse.csr_array(ROWS))
    with pytest.raises(TypeError, match="sparse input"):
        ours.NearestNeighbors().fit(ROWS).kneighbors(sparse.csr_array(ROWS))
