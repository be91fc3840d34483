"""A graph keeps its recall for the queries that it is really sent, and says what they got."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from benchmarks.data import query_kinds
from knnd.search import build
from knnd.search.batch import search
from knnd.search.graph.costs import Costs
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from tests.search.reference import table_of

SCAN_SECONDS = 1.0


@pytest.fixture(autouse=True)
def slow_scans(monkeypatch):
    """The graph is then used wherever it is safe, however few the points and however busy the machine."""
    monkeypatch.setattr(QuantizedScan, "seconds", lambda scan, queries, k: SCAN_SECONDS)
    monkeypatch.setattr(Costs, "scanned", lambda *_: None)
    monkeypatch.setattr(Costs, "walked", lambda *_: None)


@cache
def prepared(make, target):
    metric, *arrays = make(8_000, 4_000)
    points, like, unlike = (array.astype(np.float32) for array in arrays)
    space = Space(points.shape[1], metric, "float32")
    graph = build.best(space, Tuning("hnsw", target), points, np.arange(len(points)), None, lambda: False)
    assert graph.plan.algorithm == "hnsw"
    return space, points, like, unlike, graph.arrays()


class Restarted:
    """A graph that has had no query."""

    def __init__(self, make, target):
        self.space, self.points, self.like, self.unlike, arrays = prepared(make, target)
        self.graph = build.restore(self.space, arrays)

    def search(self, queries, request):
        return search(self.space, table_of(self.points), [self.graph], queries, request)

    def recalls(self, queries, k=10, batch=1):
        """Each query's. `walked` is then the share of the requests that were not exact."""
        answers = [self.search(some, SearchParams(k)) for some in np.split(queries, len(queries) // batch)]
        self.walked = np.mean([not answer.exact for answer in answers])
        found, rows = (np.concatenate([answer[at] for answer in answers]).reshape(-1, k) for at in (2, 1))
        assert (np.diff(np.sort(rows)) > 0).all()
        true = self.search(queries, SearchParams(k, exact=True)).distances.reshape(-1, k)
        return (found <= true[:, -1:]).mean(axis=1)


ROWS = [
    (query_kinds.twins, 0.99, 1),
    (query_kinds.twins, 0.99, 10),
    (query_kinds.clusters, 0.95, 10),
    (query_kinds.clusters, 0.9, 100),
    (query_kinds.uneven_dot, 0.95, 10),
    (query_kinds.means, 0.99, 10),
]


@pytest.mark.parametrize("batch", [1, 500])
@pytest.mark.parametrize(("make", "target", "k"), ROWS)
def test_the_target_holds_from_the_start_and_as_queries_change(make, target, k, batch):
    index = Restarted(make, target)
    mixed = np.stack([index.like[-500:], index.unlike[-500:]], axis=1).reshape(1_000, -1)
    for queries in (index.unlike[:1_000], index.like[:2_000], index.unlike[1_000:2_000], mixed):
        recalls = index.recalls(queries, k, batch)
        assert min(recalls[:500].mean(), recalls.mean()) >= target - 0.01
        assert index.graph.plan.measured_recall == pytest.approx(recalls[-1_000:].mean(), abs=0.02)


def test_a_change_within_one_batch_is_noticed():
    index = Restarted(query_kinds.means, 0.95)
    index.recalls(index.like[:2_000], batch=500)
    recalls = index.recalls(np.concatenate([index.like[2_000:], index.unlike[:500]]), batch=2_500)
    assert recalls[-500:].mean() >= 0.94


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_each_of_two_mixed_kinds_gets_the_target(share):
    index = Restarted(query_kinds.clusters, 0.9)
    is_unlike = np.random.default_rng(0).random(4_000) < share
    recalls = index.recalls(np.where(is_unlike[:, None], index.unlike, index.like), batch=20)
    assert min(recalls[is_unlike].mean(), recalls[~is_unlike].mean()) >= 0.89


def test_a_filter_has_a_beam_of_its_own():
    index = Restarted(query_kinds.clusters, 0.95)
    index.recalls(index.like[:1_000], batch=500)
    index.graph = index.graph.restricted(index.points[:, 0] > 0)
    assert index.recalls(index.like[1_000:2_000]).mean() >= 0.94


def twelve_large_clusters(count, queries):
    random, count = np.random.default_rng(0), 12 * (count // 3)
    centres, plane = random.standard_normal((12, 96)), 0.4 * random.standard_normal((16, 96))
    vectors = centres[np.arange(count + queries) % 12] + random.standard_normal((count + queries, 16)) @ plane
    return query_kinds.QueryKinds("euclidean", vectors[:count], vectors[count:], vectors[:0])


def test_a_rare_filter_that_hides_only_the_querys_cluster_keeps_the_target():
    index = Restarted(twelve_large_clusters, 0.95)
    whole, recalls = index.graph, []
    filtered = whole.restricted(np.arange(len(index.points)) % 12 != 0)
    for start in range(0, 3_600, 12):
        index.graph = whole
        index.recalls(index.like[start : start + 60])
        index.graph = filtered
        recalls.append(index.recalls(index.like[start : start + 1]))
    assert np.mean(recalls) >= 0.94


@pytest.mark.parametrize("kind", ["like", "unlike"])
def test_checks_become_rare_and_the_graph_answers(kind):
    index, threads = Restarted(query_kinds.means, 0.95), threading.active_count()
    index.recalls(getattr(index, kind), k=50)
    checked = index.graph.plan.checked_queries
    assert checked >= 256
    assert index.recalls(getattr(index, kind)[:1_000], k=50).mean() >= 0.94
    assert index.walked > 0.95
    assert index.graph.plan.checked_queries - checked < 30
    assert threading.active_count() <= threads + 1  # The shared pool may have started.


def test_the_scan_answers_where_it_is_cheaper(monkeypatch):
    index = Restarted(query_kinds.clusters, 0.95)
    monkeypatch.setattr(Costs, "walk", lambda *_: 2 * SCAN_SECONDS)
    assert index.recalls(index.unlike[:1_000]).mean() == index.graph.plan.measured_recall == 1
    assert index.walked == 0


def test_every_scan_is_foretold():
    """Or it would run on the event loop."""
    index, foretold = Restarted(query_kinds.means, 0.95), []
    for k in (10, 50):
        for query in index.like[:1_500, None]:
            is_dear = build.next_query_seconds(index.graph, SearchParams(k)) * k / 10 >= SCAN_SECONDS
            foretold.append((is_dear, index.search(query, SearchParams(k)).exact))
    is_dear, exact = np.transpose(foretold)
    assert np.count_nonzero(exact & ~is_dear) <= 3  # A stray query, which only its walk can show to be one.
    assert is_dear[1_000:1_500].mean() < 0.3


def test_live_queries_are_neither_saved_nor_forgotten_by_a_rebuild():
    index = Restarted(query_kinds.means, 0.95)
    before = index.graph.arrays()
    index.recalls(index.unlike, k=50, batch=500)
    np.testing.assert_equal(index.graph.arrays(), before)
    checked, rows = index.graph.plan.checked_queries, np.arange(80, len(index.points))
    index.graph = build.best(index.space, Tuning("hnsw", 0.95), index.points, rows, index.graph, lambda: False)
    assert index.graph.plan.checked_queries == checked
    assert index.recalls(index.unlike[:500], k=50).mean() >= 0.94


def test_a_graph_saved_without_samples_learns_from_its_queries():
    index = Restarted(query_kinds.means, 0.95)
    arrays = {name: array for name, array in index.graph.arrays().items() if not name[-1].isdigit()}
    index.graph = build.restore(index.space, arrays)
    assert index.recalls(index.like[:1_000]).mean() >= 0.94
    assert index.walked > 0.5


def test_threads_with_different_kinds_share_a_graph():
    index = Restarted(query_kinds.clusters, 0.95)
    streams = [(index.like[:2_000], 1), (index.unlike[:2_000], 10), (index.unlike[2_000:], 500)]
    with ThreadPoolExecutor(3) as pool:
        for recalls in pool.map(lambda stream: index.recalls(stream[0], batch=stream[1]), streams):
            assert recalls.mean() >= 0.94
