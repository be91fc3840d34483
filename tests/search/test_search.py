"""The shape of answers, their limit, and batches that outgrow buffers or span threads."""

import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import SearchParams
from knnd.search.space import Space
from tests.search.reference import assert_exact, assert_same, table_of
from tests.search.samples import structure_of

SPACE = Space(2)
VECTORS = np.random.default_rng(0).random((5_000, 2))


def ask(queries, request, vectors=VECTORS):
    return search(SPACE, table_of(vectors), [structure_of("kd_tree", SPACE, vectors)], queries, request)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("queries", [0, 1, 2])
@pytest.mark.parametrize("wanted", [SearchParams(10), SearchParams(radius=9)])
def test_answers_are_never_padded(count, queries, wanted):
    found = search(SPACE, table_of(VECTORS[:count]), [build.linear_scan(SPACE, 0, count)], VECTORS[:queries], wanted)
    assert np.diff(found.offsets).tolist() == [count] * queries
    assert len(found.rows) == len(found.distances) == count * queries


@pytest.mark.parametrize("wanted", [SearchParams(7), SearchParams(40, 0.03), SearchParams(radius=0.03)])
def test_the_number_of_threads_changes_nothing(set_threads, wanted):
    vectors, answers = np.random.default_rng(1).random((70_000, 2)), []
    for count in (1, 3):
        set_threads(count)
        answers.append(ask(VECTORS, wanted, vectors))
    assert_same(*answers)


@pytest.mark.kernels
def test_a_radius_that_holds_far_more_for_late_queries():
    vectors = np.concatenate([VECTORS + 5, np.random.default_rng(1).random((140_000, 2)) * 1e-3])
    queries, request = np.concatenate([VECTORS[:40] + 5, vectors[-2:]]), SearchParams(radius=0.01)
    found = ask(queries, request, vectors)
    assert np.diff(found.offsets)[-2:].tolist() == [140_000] * 2
    assert_exact(SPACE, vectors, queries, request, found)


@pytest.mark.kernels
def test_the_largest_k():
    vectors, request = np.random.default_rng(1).integers(90, size=(40_000, 2)).astype(float), SearchParams(limits.K + 1)
    parts = [structure_of("kd_tree", SPACE, vectors, np.arange(30_000)), build.linear_scan(SPACE, 30_000, 40_000)]
    assert_exact(SPACE, vectors, vectors[:2], request, search(SPACE, table_of(vectors), parts, vectors[:2], request))


@pytest.mark.parametrize("wanted", [SearchParams(11), SearchParams(radius=0.1), SearchParams(50, 0.1)])
def test_too_many_neighbours_are_refused(wanted):
    with pytest.raises(InvalidInputError, match="more than 1,000 neighbours"):
        ask(VECTORS[:100], wanted._replace(limit=1_000))


def test_only_neighbours_that_exist_count_towards_the_limit():
    assert ask(VECTORS[:1_000], SearchParams(50, 0, limit=1_000)).rows.tolist() == list(range(1_000))


@pytest.mark.kernels
def test_a_scan_that_outgrows_the_cache():
    space, vectors = Space(30, "manhattan"), np.random.default_rng(1).random((40_000, 30))
    found = search(space, table_of(vectors), [structure_of("brute", space, vectors)], vectors[-3:], SearchParams(20))
    assert_exact(space, vectors, vectors[-3:], SearchParams(20), found)


def test_queries_in_another_layout_are_read_correctly():
    queries = np.asfortranarray(VECTORS[:9])
    assert ask(queries, SearchParams(1)).rows.tolist() == list(range(9))


def test_a_tail_that_is_asked_often_builds_a_structure():
    tail = build.linear_scan(SPACE, 0, len(VECTORS))
    scanned = tail.query_seconds
    for row in range(50):
        assert search(SPACE, table_of(VECTORS), [tail], VECTORS[row : row + 1], SearchParams(1)).rows.tolist() == [row]
    assert tail.query_seconds < scanned
