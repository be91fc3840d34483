"""The shape of answers, their limit, and batches that outgrow buffers or span threads."""

import numpy as np
import pytest

from knnd import limits
from knnd.algorithms import build, pool
from knnd.algorithms.protocol import Request
from knnd.algorithms.search import search
from knnd.algorithms.space import Space
from knnd.errors import InvalidInputError
from tests.algorithms.reference import assert_exact, table_of
from tests.algorithms.samples import structure_of

SPACE = Space(2)
VECTORS = np.random.default_rng(0).random((5_000, 2))


@pytest.fixture
def threads():
    yield pool.set_threads
    pool.set_threads(None)


def ask(queries, request, vectors=VECTORS):
    return search(SPACE, table_of(vectors), [structure_of("kd_tree", SPACE, vectors)], queries, request)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("queries", [0, 1, 2])
@pytest.mark.parametrize("wanted", [Request(10), Request(radius=9)])
def test_answers_are_never_padded(count, queries, wanted):
    found = search(SPACE, table_of(VECTORS[:count]), [build.unbuilt(SPACE, 0, count)], VECTORS[:queries], wanted)
    assert np.diff(found.offsets).tolist() == [count] * queries
    assert len(found.rows) == len(found.distances) == count * queries


@pytest.mark.parametrize("wanted", [Request(7), Request(40, 0.03), Request(radius=0.03)])
def test_the_number_of_threads_changes_nothing(threads, wanted):
    vectors, answers = np.random.default_rng(1).random((70_000, 2)), []
    for count in (1, 3):
        threads(count)
        answers.append(ask(VECTORS, wanted, vectors))
    for one, other in zip(*answers, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.kernels
def test_a_radius_that_holds_far_more_for_late_queries():
    vectors = np.concatenate([VECTORS + 5, np.random.default_rng(1).random((140_000, 2)) * 1e-3])
    queries, request = np.concatenate([VECTORS[:40] + 5, vectors[-2:]]), Request(radius=0.01)
    found = ask(queries, request, vectors)
    assert np.diff(found.offsets)[-2:].tolist() == [140_000] * 2
    assert_exact(SPACE, vectors, queries, request, found)


@pytest.mark.kernels
def test_the_largest_k():
    vectors, request = np.random.default_rng(1).integers(90, size=(40_000, 2)).astype(float), Request(limits.K + 1)
    parts = [structure_of("kd_tree", SPACE, vectors, np.arange(30_000)), build.unbuilt(SPACE, 30_000, 40_000)]
    assert_exact(SPACE, vectors, vectors[:2], request, search(SPACE, table_of(vectors), parts, vectors[:2], request))


@pytest.mark.parametrize("wanted", [Request(11), Request(radius=0.1), Request(50, 0.1)])
def test_too_many_neighbours_are_refused(monkeypatch, wanted):
    monkeypatch.setattr(limits, "NEIGHBORS_PER_RESPONSE", 1_000)
    with pytest.raises(InvalidInputError, match="more than 1,000 neighbours"):
        ask(VECTORS[:100], wanted)


def test_only_neighbours_that_exist_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "NEIGHBORS_PER_RESPONSE", 1_000)
    assert ask(VECTORS[:1_000], Request(50, 0)).rows.tolist() == list(range(1_000))


@pytest.mark.kernels
def test_a_scan_that_outgrows_the_cache():
    space, vectors = Space(30, "manhattan"), np.random.default_rng(1).random((40_000, 30))
    found = search(space, table_of(vectors), [structure_of("brute", space, vectors)], vectors[-3:], Request(20))
    assert_exact(space, vectors, vectors[-3:], Request(20), found)


def test_queries_in_another_layout_are_read_correctly():
    queries = np.asfortranarray(VECTORS[:9])
    assert ask(queries, Request(1)).rows.tolist() == list(range(9))


def test_a_tail_that_is_asked_often_builds_a_structure():
    tail = build.unbuilt(SPACE, 0, len(VECTORS))
    scanned = tail.query_seconds
    for row in range(50):
        assert search(SPACE, table_of(VECTORS), [tail], VECTORS[row : row + 1], Request(1)).rows.tolist() == [row]
    assert tail.query_seconds < scanned
