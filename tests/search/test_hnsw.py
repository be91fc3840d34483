"""The graph reaches its recall on held-out queries, whatever is filtered, hidden or changed."""

import math
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.graph.calibration import calibrate
from knnd.search.graph.hnsw import Hnsw
from knnd.search.graph.walkers import walkers
from knnd.search.protocol import BuildCancelledError, Choice, SearchParams, Tuning
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.selector import approximate
from knnd.search.selector.exact import choose_exact
from knnd.search.space import Space
from tests.search.reference import assert_exact, table_of, true_distances

COUNT, DIMENSION = 6_000, 96
SPACE = Space(DIMENSION, "euclidean", "float32")
TUNING = Tuning("hnsw", 0.95)


@pytest.fixture(autouse=True)
def slow_scans(monkeypatch):
    """On so few points the scan would answer most requests, so make it look as it does on many."""
    seconds = QuantizedScan.seconds
    monkeypatch.setattr(QuantizedScan, "seconds", lambda scan, queries, k: 1_000 * seconds(scan, queries, k))


def points(count, seed=0, rank=20):
    random = np.random.default_rng(seed)
    directions = np.random.default_rng(99).standard_normal((rank, DIMENSION))
    vectors = random.standard_normal((count, rank)) @ directions + random.standard_normal((count, DIMENSION))
    return vectors.astype(np.float32)


VECTORS, QUERIES = points(COUNT), points(1_500, seed=1)


def built(vectors, space=SPACE, tuning=TUNING, rows=None, previous=None):
    return build.best(
        space, tuning, vectors, np.arange(len(vectors)) if rows is None else rows, previous, lambda: False
    )


@cache
def usual_graph():
    return built(VECTORS)


def recall_of(structure, vectors, k=10, space=SPACE, queries=QUERIES, candidates=None, hidden=None):
    """Also checks that every answer is full, and holds only candidates."""
    candidates = np.ones(len(vectors), bool) if candidates is None else candidates
    table = table_of(vectors, hidden)
    exact = build.quick(space, Tuning(), vectors, np.flatnonzero(candidates))
    found, true = (search(space, table, [part], queries, SearchParams(k)) for part in (structure, exact))
    assert found.offsets.tolist() == true.offsets.tolist()
    assert candidates[found.rows].all()
    return (found.distances.reshape(len(queries), -1) <= true.distances.reshape(len(queries), -1)[:, -1:]).mean()


@pytest.mark.parametrize(
    ("metric", "dtype", "target"),
    [("euclidean", "float64", 0.9), ("cosine", "float32", 0.99), ("dot", "float32", 0.95)],
)
def test_reaches_the_target_with_true_distances(metric, dtype, target):
    space = Space(DIMENSION, metric, dtype)
    vectors, queries = space.checked(VECTORS), space.checked(QUERIES)
    graph = built(vectors, space, Tuning("hnsw", target))
    assert graph.plan.algorithm == "hnsw"
    assert graph.plan.measured_recall >= target
    for k in (1, 7, 10, 100):
        assert target - 0.01 <= recall_of(graph, vectors, k, space, queries)
    found = search(space, table_of(vectors), [graph], queries[:500], SearchParams(10))
    assert not found.exact
    for query, rows, distances in zip(
        queries[:5], found.rows.reshape(-1, 10), found.distances.reshape(-1, 10), strict=False
    ):
        np.testing.assert_allclose(distances, true_distances(space, vectors, query)[0][rows], rtol=1e-9)


def test_a_lower_target_is_not_overshot():
    graph = built(VECTORS, tuning=Tuning("hnsw", 0.7, m=4))
    assert recall_of(graph, VECTORS, queries=points(4_000, seed=5)) >= 0.69
    assert 0.69 <= recall_of(graph, VECTORS) < 0.85


def test_exact_requests_and_radius_alone_are_exact():
    for request in (SearchParams(10, exact=True), SearchParams(radius=45.0), SearchParams(COUNT)):
        found = search(SPACE, table_of(VECTORS), [usual_graph()], QUERIES[:8], request)
        assert_exact(SPACE, VECTORS, QUERIES[:8], request, found)


def test_ef_sets_the_beam_and_a_radius_still_holds():
    table = table_of(VECTORS)
    narrow, wide = (search(SPACE, table, [usual_graph()], QUERIES, SearchParams(10, ef=ef)) for ef in (1, 300))
    assert not wide.exact
    assert wide.distances.sum() < narrow.distances.sum()
    radius = float(np.median(wide.distances))
    within = search(SPACE, table, [usual_graph()], QUERIES, SearchParams(10, radius, ef=300))
    assert within.distances.tolist() == wide.distances[wide.distances <= radius].tolist()


@pytest.mark.parametrize("share", [0.001, 0.01, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("follows_position", [False, True])
def test_filters(share, follows_position):
    values = VECTORS[:, 0] if follows_position else np.random.default_rng(2).random(COUNT)
    mask = values <= np.quantile(values, share)
    graph = usual_graph().restricted(mask)
    assert recall_of(graph, VECTORS, candidates=mask) >= 0.94
    assert recall_of(graph, VECTORS, candidates=mask) >= 0.94  # Now with what the first queries showed.


def test_a_filter_is_scanned_until_its_queries_have_been_checked():
    graph, table = usual_graph().restricted(np.arange(COUNT) % 2 == 0), table_of(VECTORS)
    exact = [search(SPACE, table, [graph], query, SearchParams(10)).exact for query in QUERIES[:, None]]
    assert all(exact[:96])
    assert np.mean(exact[-500:]) < 0.4


def test_a_filter_that_passes_only_distant_points_gives_full_answers():
    mask = np.zeros(COUNT, bool)
    mask[np.argsort(true_distances(SPACE, VECTORS, QUERIES[0])[0])[-40:]] = True
    graph = usual_graph().restricted(mask)
    for request, size in ((SearchParams(10), 10), (SearchParams(10, ef=10), 10), (SearchParams(100), 40)):
        found = search(SPACE, table_of(VECTORS), [graph], QUERIES[:1], request)
        assert mask[found.rows].sum() == len(found.rows) == size


def test_deleting_the_nearest_points_leaves_full_answers():
    hidden = np.zeros(COUNT, bool)
    hidden[np.argsort(true_distances(SPACE, VECTORS, QUERIES[0])[0])[:1_000]] = True
    for queries in (QUERIES[:1], QUERIES):
        assert recall_of(usual_graph(), VECTORS, queries=queries, candidates=~hidden, hidden=hidden) >= 0.9


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_duplicates_trap_no_walk(jitter):
    distinct = points(3_000, seed=3)
    copies = distinct[:1] / 2 + jitter * points(1_500, seed=4)
    vectors = SPACE.checked(np.concatenate([copies, distinct]))
    found = search(SPACE, table_of(vectors), [built(vectors)], distinct, SearchParams(1))
    assert (found.rows == np.arange(1_500, 4_500)).mean() >= 0.99


def test_grows_by_insertion_without_touching_the_graph_that_readers_use():
    first = graph = usual_graph()
    links, vectors, alive = first.graph.links.copy(), VECTORS, np.ones(COUNT, bool)
    for turn in range(4):
        alive[turn * 750 : (turn + 1) * 750] = False
        vectors = np.concatenate([vectors, points(750, seed=10 + turn) + 3 * turn])
        alive = np.concatenate([alive, np.ones(750, bool)])
        graph = built(vectors, rows=np.flatnonzero(alive), previous=graph)
        assert graph.deleted_share > 0
    assert (first.graph.links == links).all()
    for queries in (QUERIES, QUERIES + 9):
        assert recall_of(graph, vectors, queries=queries, candidates=alive) >= 0.94


def test_holes_after_compaction_survive_saving_and_are_mended():
    kept = np.arange(COUNT) % 4 > 0
    vectors, holed = VECTORS[kept], usual_graph().renumbered(np.where(kept, kept.cumsum() - 1, -1))
    restored = build.restore(SPACE, holed.arrays())
    assert restored.plan == Choice("hnsw", holed.plan.reason, holed.calibration.recall, 0)
    assert restored.query_seconds < math.inf
    assert recall_of(restored, vectors) >= TUNING.recall  # Holes are stand-ins.
    mended = built(vectors, previous=restored)
    assert len(mended.graph.links) == len(vectors)
    assert recall_of(mended, vectors) >= 0.94


def test_is_built_afresh_once_most_points_are_gone():
    assert built(VECTORS, rows=np.arange(1_000), previous=usual_graph()).deleted_share == 0


@pytest.mark.kernels
def test_the_graph_is_the_same_on_any_number_of_threads(set_threads):
    graphs = []
    for threads in (1, 3):
        set_threads(threads)
        first = built(VECTORS[:500])
        graphs.append(built(VECTORS[:700], rows=np.arange(50, 700), previous=first))
    assert (graphs[0].graph.links == graphs[1].graph.links).all()
    assert recall_of(graphs[0], VECTORS[:700], candidates=np.arange(700) >= 50) >= 0.94


def test_a_build_can_be_cancelled():
    answers = iter([False] * 30)
    with pytest.raises(BuildCancelledError):
        build.best(SPACE, TUNING, VECTORS, np.arange(COUNT), None, lambda: next(answers, True))


AWKWARD = {
    "one dimension 100x wider": lambda vectors: vectors * np.r_[100, np.ones(DIMENSION - 1)],
    "heavy tails in nine dimensions": lambda vectors: np.round(np.exp(vectors[:, :9] / 2)),
    "tight towns in two dimensions": lambda vectors: 20 * np.round(vectors[:, :2] / 5) + vectors[:, 2:4] / 500,
    "identical": np.ones_like,
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_data_that_codes_badly_still_gets_its_recall(shape):
    vectors, queries = (AWKWARD[shape](part).astype(np.float32, order="C") for part in (VECTORS, QUERIES))
    space = Space(vectors.shape[1], "euclidean", "float32")
    assert recall_of(built(vectors, space), vectors, space=space, queries=queries) >= 0.94


def test_haversine_and_tiny_indexes_are_answered_exactly():
    places = Space(2, "haversine").checked(VECTORS[:, :2])
    assert built(places, Space(2, "haversine")).plan.algorithm == "kd_tree"
    assert recall_of(built(VECTORS[:3]), VECTORS[:3]) == 1


def test_auto_takes_the_graph_only_below_recall_1_and_only_if_it_is_faster(monkeypatch):
    def with_times(exact_seconds, walk_seconds, recall):
        def timed_exact(*arguments):
            exact = choose_exact(*arguments)
            exact.query_seconds = exact_seconds
            return exact

        monkeypatch.setattr(approximate, "choose_exact", timed_exact)
        monkeypatch.setattr(approximate, "calibrate", lambda *given: calibrate(*given)._replace(seconds=walk_seconds))
        return built(VECTORS, tuning=Tuning("auto", recall))

    assert not isinstance(with_times(1e-3, 0.9e-3, 1.0), Hnsw)
    assert isinstance(with_times(1e-3, 0.9e-3, 0.9), Hnsw)
    assert not isinstance(with_times(1e-3, 1.1e-3, 0.9), Hnsw)
    assert not isinstance(with_times(1e-7, 1e-8, 0.9), Hnsw)


def test_a_failed_allocation_leaves_no_walker_that_is_too_small(monkeypatch):
    nodes = walkers.size + 1_000
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(np, "empty", Mock(side_effect=MemoryError))
        walkers.get(nodes)
    assert len(walkers.get(nodes).queue) > nodes
