"""Classify, regress and evaluate over HTTP, beside scikit-learn in process."""

from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.data import low_dimensional
from benchmarks.harness import Options, Table, race, ratio, using_threads
from knnd import Client
from knnd.model.arrays import Array, Floats
from knnd.model.packed import pack
from tests.learning import tables
from tests.servers import Server, temporary_server

K = 10
FOLDS = 5
SINGLE_QUERIES = 200
_WRITE_ROWS = 200_000
_SPLITS = 3
_KS = range(1, 31)
_SPLIT = KFold(FOLDS, shuffle=True, random_state=0)


def run(options: Options) -> None:
    for threads in options.threads:
        with (
            temporary_server("--threads", threads) as server,
            using_threads(threads),
        ):
            _predictions(server, threads, options)
            _agreement(server, options)
            _evaluations(server, threads, options)
            _tables(server, threads, options)


def _predictions(server: Server, threads: int, options: Options) -> None:
    table = Table(f"Prediction at k = {K}, {threads} threads", "Case", "knnd, us", "scikit-learn, us", "Lead")
    rng = np.random.default_rng(0)
    for count in (10_000, 1_000_000):
        points, queries = rng.random((count, 3)), rng.random((min(count, 50_000), 3))
        tasks = {
            "classify": (KNeighborsClassifier, (points * 10).astype(int) @ [100, 10, 1], "labels", "1,000 classes"),
            "regress": (KNeighborsRegressor, points @ [1.0, 2.0, 3.0], "values", "one target"),
        }
        for task, (model, targets, field, about) in tasks.items():
            case = f"{task}, {about}, {count:,} x 3"
            if not options.wants(case):
                continue
            post = _filled(server, f"{task}-{count}", points, targets)
            # Distance weights leave no tied votes, so the answers can be compared.
            peer, settings = model(K, weights="distance", n_jobs=threads).fit(points, targets), {"weights": "distance"}
            batch = partial(_batch, post, task, field, queries, settings)
            _compare(table, f"{case}, batch", len(queries), batch, partial(peer.predict, queries), options)
            few = queries[:SINGLE_QUERIES]
            peer.set_params(n_jobs=1)  # Its threads only slow a single query down.
            singles = partial(_singles, post, task, field[:-1], few, settings)
            _compare(table, f"{case}, single", len(few), singles, partial(_one_by_one, peer, few), options)


def _batch(post: Callable[..., Any], task: str, field: str, queries: Floats, settings: dict[str, Any]) -> Any:
    return post(f"{task}/batch", vectors=pack(queries), k=K, **settings)[field]


def _singles(post: Callable[..., Any], task: str, field: str, queries: Floats, settings: dict[str, Any]) -> Any:
    return [post(task, vector=query, k=K, **settings)[field] for query in queries.tolist()]


def _one_by_one(peer: Any, queries: Floats) -> Any:
    return [peer.predict(query[None])[0] for query in queries]


def _compare(
    table: Table, case: str, count: int, ours: Callable[[], Any], peer: Callable[[], Any], options: Options
) -> None:
    for warm_up in (ours, peer):
        warm_up()
    own, other = race({"knnd": ours, "peer": peer}, options.repeats).values()
    np.testing.assert_allclose(own.result, other.result, rtol=1e-9, err_msg=case)
    table.add(case, own.seconds / count * 1e6, other.seconds / count * 1e6, ratio(other.seconds / own.seconds))


def _agreement(server: Server, options: Options) -> None:
    """Shuttle's values are whole numbers, so many answers hang on a tie. All the others have to be equal."""
    if not options.wants("agreement, shuttle"):
        return
    table = Table(f"Agreement on shuttle, k = {K}", "Weights", "Queries", "Without a tie", "Equal")
    shuttle = low_dimensional.shuttle()
    labels = np.unique(shuttle.labels, return_inverse=True)[1]
    known, asked, labels, _ = train_test_split(shuttle.vectors, labels, test_size=10_000, random_state=0)
    post = _filled(server, "agreement", known, labels)
    for weights in ("uniform", "distance"):
        peer = KNeighborsClassifier(K, weights=weights).fit(known, labels)
        distances, expected = peer.kneighbors(asked, K + 1)[0], peer.predict_proba(asked)
        runner_up, winner = np.sort(expected)[:, -2:].T
        untied = (distances[:, -2] < distances[:, -1]) & (winner - runner_up > 1e-9)
        answer = post("classify/batch", vectors=pack(asked), k=K, weights=weights, include=["probabilities"])
        equal = np.isclose(answer["probabilities"], expected).all(axis=1) & (answer["labels"] == expected.argmax(1))
        table.add(weights, len(asked), int(untied.sum()), int(equal[untied].sum()))
        assert equal[untied].all()


def _evaluations(server: Server, threads: int, options: Options) -> None:
    title = f"k = 1 to 30, {FOLDS} folds, uniform weights, one scale, {threads} threads"
    table = Table(title, "Case", "knnd, s", "scikit-learn, s", "Lead", "Largest score difference", "Defaults, s")
    shuttle = low_dimensional.shuttle()
    peers = {"GridSearchCV": _plain_grid, "cached transformer": _cached_grid, "graphs by hand": _graphs_by_hand}
    for count in (5_800, 58_000):
        cases = {f"evaluate, shuttle, {count:,} rows, {name}": peer for name, peer in peers.items()}
        if not any(map(options.wants, cases)):
            continue
        points, labels = shuttle.vectors[:count], np.unique(shuttle.labels, return_inverse=True)[1][:count]
        post = _filled(server, f"shuttle-{count}", points, labels)
        ours = partial(post, "evaluate", folds=FOLDS, weights=["uniform"], scale=["none"])
        own = race({"knnd": ours}, options.repeats)["knnd"]
        defaults = race({"knnd": partial(post, "evaluate")}, options.repeats)["knnd"]
        scores = [result["score"] for result in own.result["results"]]
        _graphs_by_hand(points[:500], labels[:500], threads)  # Starts the peer's worker processes.
        for case in filter(options.wants, cases):
            peer = race({"peer": partial(cases[case], points, labels, threads)}, options.repeats)["peer"]
            difference = float(np.abs(scores - peer.result).max())
            assert difference < 0.005, "only ties, which the two break differently, may move a score"
            table.add(case, own.seconds, peer.seconds, ratio(peer.seconds / own.seconds), difference, defaults.seconds)


def _plain_grid(points: Floats, labels: Array, jobs: int) -> Any:
    grid = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": _KS}, cv=_SPLIT, n_jobs=jobs, refit=False)
    return grid.fit(points, labels).cv_results_["mean_test_score"]


def _cached_grid(points: Floats, labels: Array, jobs: int) -> Any:
    """The way of scikit-learn's example "Caching nearest neighbors"."""
    steps = [
        ("graph", KNeighborsTransformer(n_neighbors=_KS[-1])),
        ("vote", KNeighborsClassifier(metric="precomputed")),
    ]
    with TemporaryDirectory() as cache:
        grid = GridSearchCV(
            Pipeline(steps, memory=cache), {"vote__n_neighbors": _KS}, cv=_SPLIT, n_jobs=jobs, refit=False
        )
        return grid.fit(points, labels).cv_results_["mean_test_score"]


def _graphs_by_hand(points: Floats, labels: Array, jobs: int) -> Any:
    """A pipeline caches only the graph of the training rows. This also searches for the test rows just once."""
    folds = Parallel(jobs)(delayed(_score_fold)(points, labels, *fold) for fold in _SPLIT.split(points))
    return np.mean(folds, axis=0)


def _score_fold(points: Floats, labels: Array, train: Array, test: Array) -> list[float]:
    graphs = KNeighborsTransformer(n_neighbors=_KS[-1])
    model = KNeighborsClassifier(metric="precomputed").fit(graphs.fit_transform(points[train]), labels[train])
    asked = graphs.transform(points[test])
    return [model.set_params(n_neighbors=k).score(asked, labels[test]) for k in _KS]


def _tables(server: Server, threads: int, options: Options) -> None:
    """Each side tunes k, the weights and the scale, and is scored on rows that neither has seen."""
    table = Table("Held-out scores", "Case", "Scoring", "Pipeline", "knnd, same folds", "knnd, leave-one-out")
    for (name, make), seed in product(tables.PROBLEMS.items(), range(_SPLITS)):
        if not options.wants(case := f"table, {name}, split {seed}"):
            continue
        problem, index = make(), f"{name}-{seed}"
        known, held_out = problem.split(seed)
        predictions = [problem.grid_search(known, _KS, FOLDS, threads).predict(problem.features(held_out))]
        with Client(server.url) as client:
            reading = {"features": list(problem.features(known)), "categorical": problem.categorical}
            client.import_frame(index, known, label=problem.label, missing="impute", **reading)
            for folds in (FOLDS, None):
                client.evaluate(index, scoring=problem.scoring, folds=folds, apply=True)
                predictions.append(problem.predict(client, index, held_out))
        table.add(case, problem.scoring, *(f"{problem.score(held_out, each):.4f}" for each in predictions))


def _filled(server: Server, name: str, points: Floats, labels: Array) -> Callable[..., Any]:
    """Make an index, and return what posts to it."""
    connection = HTTPConnection("127.0.0.1", server.port)

    def post(path: str, **body: Any) -> Any:
        connection.request("POST", f"/indexes/{name}/{path}", orjson.dumps(body))
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return orjson.loads(response.read())

    server.http.post("/indexes", json={"name": name, "dimension": points.shape[1]}).raise_for_status()
    for start in range(0, len(points), _WRITE_ROWS):
        rows = slice(start, start + _WRITE_ROWS)
        post("vectors", vectors=pack(points[rows]), labels=labels[rows].tolist())
    server.wait_until_built(name)
    connection.close()  # It opens again by itself, and may have been idle for too long.
    return post
