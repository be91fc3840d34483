"""Every exact engine, metric and dtype against NumPy, on seeded awkward data."""

import itertools
import zlib

import numpy as np
import pytest

from knnd.search.batch import search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import SearchParams
from tests.search.reference import assert_exact, assert_same, table_of, true_distances
from tests.search.samples import KINDS, METRICS, TUNINGS, random_points, random_space, structure_of, supports

SIZES = (1, 2, 15, 16, 17, 31, 32, 33, 255, 257, 511, 512, 513, 1_100)
QUERIES = 4


def cases():
    for engine, metric, dtype in itertools.product(TUNINGS, METRICS, ("float64", "float32")):
        if supports(engine, metric, dtype):
            yield pytest.param(engine, metric, dtype, marks=[pytest.mark.kernels] * (dtype == "float64"))


def requests_for(random, space, vectors, query):
    radius = float(random.choice(true_distances(space, vectors, query)[0]))
    k, large_k = int(random.integers(2, 17)), int(random.choice([17, 40, 300, 10_000]))
    return SearchParams(1), SearchParams(k), SearchParams(large_k), SearchParams(radius=radius), SearchParams(k, radius)


@pytest.mark.parametrize(("engine", "metric", "dtype"), list(cases()))
def test_answers_equal_brute_force(engine, metric, dtype):
    random = np.random.default_rng(zlib.crc32(f"{engine} {metric} {dtype}".encode()))
    for kind, size in itertools.product(KINDS, (None, None, 1_100)):
        space, size = random_space(random, metric, dtype), size or int(random.choice(SIZES))
        points = random_points(random, space, kind, size + QUERIES)
        vectors, queries = points[:size], points[size - 1 :]
        hidden = random.random(size) < 0.3 if random.random() < 0.5 else None
        table, candidates = table_of(vectors, hidden), np.ones(size, bool) if hidden is None else ~hidden
        cuts = np.unique(random.integers(size, size=random.integers(3)))
        parts = [structure_of(engine, space, vectors, rows) for rows in np.split(np.arange(size), cuts) if len(rows)]
        scan = LinearScan(space, range(size))
        if random.random() < 0.4:
            mask = random.random(size) < random.choice([0.01, 0.5])
            parts, scan, candidates = (
                [part.restricted(mask) for part in parts],
                scan.restricted(mask),
                candidates & mask,
            )
        for request in requests_for(random, space, vectors, queries[1]):
            found = search(space, table, parts, queries, request)
            assert_same(found, search(space, table, [scan], queries, request))
            if engine == "linear_scan":
                assert_exact(space, vectors, queries, request, found, candidates)


@pytest.mark.kernels
@pytest.mark.parametrize("engine", ["kd_tree", "cyclic", "ball_tree"])
@pytest.mark.parametrize("kind", ["gaussian", "grid", "far clusters"])
def test_deep_trees_and_ordered_batches(engine, kind):
    random = np.random.default_rng(5)
    space = random_space(random, "euclidean", "float64")
    points = random_points(random, space, kind, 9_200)
    vectors, queries = points[:9_000], points[9_000:]
    table, tree = table_of(vectors, random.random(9_000) < 0.1), structure_of(engine, space, vectors)
    mask = vectors[:, 0] > np.median(vectors[:, 0])
    for parts in ([tree], [tree.restricted(mask)]):
        scan = LinearScan(space, range(9_000)) if parts[0] is tree else LinearScan(space, np.flatnonzero(mask))
        for request in (SearchParams(1), SearchParams(10), SearchParams(100), SearchParams(radius=0.2)):
            assert_same(search(space, table, parts, queries, request), search(space, table, [scan], queries, request))


def test_the_comparison_notices_wrong_answers():
    space = random_space(np.random.default_rng(0), "euclidean", "float64")
    vectors = np.repeat(np.arange(5.0), 2)[:, None] * np.ones(space.dimension)
    queries, request = vectors[:1], SearchParams(3)
    right = search(space, table_of(vectors), [LinearScan(space, range(10))], queries, request)
    assert_exact(space, vectors, queries, request, right)
    for rows, scale in (([0, 1, 3], 1), ([1, 0, 2], 1), ([0, 0, 2], 1), ([0, 1, 4], 2), ([0, 1, 2], 1.001)):
        wrong = right._replace(rows=np.array(rows), distances=right.distances * scale)
        with pytest.raises(AssertionError):
            assert_exact(space, vectors, queries, request, wrong)
