"""Large batches in few dimensions walk the tree several queries at a time, and get the answers of a plain scan."""

import zlib

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.space import Space
from knnd.search.tree import structure
from knnd.search.within import Counting
from tests.search.reference import assert_exact, assert_same, table_of
from tests.search.samples import KINDS, random_points

SPACES = [
    Space(1),
    Space(1, "minkowski", p=2.5),
    Space(1, "chebyshev", "float32"),
    Space(2, "haversine"),
    Space(2, "minkowski", p=1.01),
    Space(2, "minkowski", p=400.5),
    Space(2, divisors=(0.5, 30.0)),
    Space(3),
    Space(3, "cosine", "float32"),
    Space(3, "minkowski", p=1.5),
    Space(3, "minkowski", "float32", p=2.5, divisors=(1.0, 2.0, 3.0)),
]
POINTS, QUERIES = 2_500, 403


@pytest.fixture
def left_over(monkeypatch):
    """How many queries each search in packets left to the ordinary walk."""
    counts, search_in_packets = [], structure.search_in_packets

    def counted(*arguments):
        counts.append(len(order := search_in_packets(*arguments)))
        return order

    monkeypatch.setattr(structure, "search_in_packets", counted)
    return counts


def tree_of(space, vectors, rows, leaf_size=None):
    return build.quick(space, Tuning("kd_tree", leaf_size=leaf_size), vectors, rows)


@pytest.mark.parametrize(
    "space", [pytest.param(each, marks=[pytest.mark.kernels] * (each == Space(3))) for each in SPACES]
)
def test_answers_equal_a_scan_s(space, left_over):
    random = np.random.default_rng(zlib.crc32(repr(space).encode()))
    for kind in KINDS:
        points = random_points(random, space, kind, POINTS + QUERIES - 50)
        vectors, queries = points[:POINTS], points[-QUERIES:]
        table = table_of(vectors, random.random(POINTS) < 0.2 if random.random() < 0.5 else None)
        mask = random.random(POINTS) < random.choice([0.8, 1])
        segments, leaf_size = np.split(np.arange(POINTS), [random.integers(1, POINTS)]), random.choice([16, 32, 48])
        parts = [tree_of(space, vectors, rows, int(leaf_size)).restricted(mask) for rows in segments]
        scan = [LinearScan(space, np.flatnonzero(mask))]
        radii = search(space, table, scan, queries, SearchParams(7)).distances[6::7].copy()
        for request in (SearchParams(1), SearchParams(10), SearchParams(32, radii), SearchParams(radius=radii)):
            assert_same(search(space, table, parts, queries, request), search(space, table, scan, queries, request))
    assert 0 in left_over


@pytest.mark.kernels
def test_packets_that_meet_too_many_points_are_left_to_the_walk(left_over):
    space, vectors = Space(2), np.random.default_rng(0).random((4_000, 2))
    vectors[:2_000] = 0.5
    queries, request = vectors[1_900:2_300] + 1e-9, SearchParams(5)
    found = search(space, table_of(vectors), [tree_of(space, vectors, np.arange(4_000))], queries, request)
    assert_exact(space, vectors, queries, request, found)
    assert 100 <= sum(left_over) < 400


def test_more_queries_than_one_call_of_the_kernel_takes(left_over):
    space, points = Space(3), np.random.default_rng(0).random((10_600, 3))
    vectors, queries, rows = points[:600], points[600:], np.arange(600)
    tree, scan, request = tree_of(space, vectors, rows), LinearScan(space, rows), SearchParams(32)
    assert_same(*(search(space, table_of(vectors), [part], queries, request) for part in (tree, scan)))
    assert left_over


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 5, 11, 15])
def test_distances_taken_four_at_a_time_equal_those_taken_singly(dimension, dtype):
    """A count measures singly, so it differs if a radius is off by one bit."""
    space, rows = Space(dimension, dtype=dtype), np.arange(300)
    vectors = space.checked(np.random.default_rng(0).standard_normal((300, dimension)))
    table, tree = table_of(vectors), tree_of(space, vectors, rows)
    radii = search(space, table, [tree], vectors + 0.1, SearchParams(9)).distances[8::9].copy()
    counting = Counting(space, table, [tree], None)
    assert (counting.counts(vectors + 0.1, radii) == 9).all()
    assert (counting.counts(vectors + 0.1, np.nextafter(radii, 0)) == 8).all()
