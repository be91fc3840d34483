"""The quantised scan is exact on any data, and is chosen only where it pays."""

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import new_batch, search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from tests.search.reference import assert_exact, table_of

METRICS = ("euclidean", "cosine", "dot")
QUERIES = 19


def _with_outliers(random, points):
    points[::97] *= 1e13
    return points


def _in_pairs_of_axes(random, points):
    """All length on the coordinates that share a partial sum, with equal signs: the largest product there can be."""
    return np.where(np.arange(points.shape[1]) % 4 < 2, np.sign(points[:, :1]) + 1e-3 * points, 0)


SHAPES = {
    "gaussian": lambda random, points: points,
    "far offset": lambda random, points: points + 1e4,
    "two tight clusters far apart": lambda random, points: points * 0.01 + random.choice([-1e4, 1e4], (len(points), 1)),
    "one huge dimension": lambda random, points: points * np.r_[1e4, np.ones(points.shape[1] - 1)],
    "outliers": _with_outliers,
    "tiny": lambda random, points: points * 1e-30,
    "any length": lambda random, points: points * 10.0 ** random.integers(-20, 13, (len(points), 1)),
    "ties": lambda random, points: np.sign(points[random.integers(40, size=len(points))]),
    "identical": lambda random, points: np.ones_like(points),
    "sparse": lambda random, points: points * (np.abs(points) > 2) + np.eye(1, points.shape[1]),
    "largest partial sums": _in_pairs_of_axes,
}


def _case(space, shape, count):
    random = np.random.default_rng(count)
    points = space.checked(SHAPES[shape](random, random.standard_normal((count + QUERIES, space.dimension))))
    return points[:count], np.concatenate([points[count + 2 :], points[[0, -QUERIES - 1]]])


def _assert_scans_exactly(space, scan, vectors, queries, request, hidden=None, candidates=None):
    """Covers all three ways to scan: in panels, and one query after another on 8-bit and on 4-bit codes."""
    for some, scan.scans_4bit in ((queries, False), (queries[-3:], False), (queries[-3:], True)):
        found = search(space, table_of(vectors, hidden), [scan], some, request)
        assert_exact(space, vectors, some, request, found, candidates)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", METRICS)
def test_exact_however_the_data_codes(metric, dtype, shape):
    space = Space(131, metric, dtype)
    vectors, queries = _case(space, shape, 700)
    scan = QuantizedScan.build(space, vectors, np.arange(700), with_4bit=True)
    for k in (1, 10):
        _assert_scans_exactly(space, scan, vectors, queries, SearchParams(k))


@pytest.mark.kernels
@pytest.mark.parametrize(("dimension", "count"), [(1, 1), (3, 7), (63, 8), (64, 49), (65, 200), (257, 301), (1100, 95)])
def test_sizes_around_block_edges(dimension, count):
    space = Space(dimension, "euclidean", "float32")
    vectors, queries = _case(space, "largest partial sums" if dimension > 100 else "gaussian", count)
    scan = QuantizedScan.build(space, vectors, np.arange(count), with_4bit=True)
    for k in (3, 150):
        _assert_scans_exactly(space, scan, vectors, queries, SearchParams(k))


@pytest.mark.parametrize("size", [1e-200, 1e-150, 1e90])
@pytest.mark.parametrize("metric", METRICS)
def test_the_whole_range_of_float64(metric, size):
    space = Space(70, metric)
    vectors, queries = _case(space, "gaussian", 300)
    vectors, queries = vectors * size, np.concatenate([queries, queries * size])
    scan = QuantizedScan.build(space, vectors, np.arange(300), with_4bit=True)
    found, expected = (
        search(space, table_of(vectors), [part], queries, SearchParams(5))
        for part in (scan, LinearScan(space, range(300)))
    )
    assert found.rows.tolist() == expected.rows.tolist()


@pytest.mark.parametrize("metric", METRICS)
def test_radius_hidden_rows_and_filters(metric):
    space = Space(80, metric, "float32", divisors=tuple(np.geomspace(0.5, 3, 80)) if metric == "euclidean" else None)
    vectors, queries = _case(space, "gaussian", 900)
    random = np.random.default_rng(0)
    hidden, mask = random.random(900) < 0.3, random.random(900) < 0.5
    scan = QuantizedScan.build(space, vectors, np.arange(900), with_4bit=True).restricted(mask)
    radius = search(space, table_of(vectors, hidden), [scan], queries[:1], SearchParams(200)).distances[-1]
    for request in (SearchParams(radius=radius), SearchParams(20, radius), SearchParams(10_000)):
        _assert_scans_exactly(space, scan, vectors, queries, request, hidden, mask & ~hidden)
    assert len(search(space, table_of(vectors, hidden), [scan], queries[:1], SearchParams(radius=radius)).rows) == 200


def test_survives_saving_and_compaction():
    space = Space(80, "cosine", "float32")
    vectors, queries = _case(space, "gaussian", 900)
    saved = QuantizedScan.build(space, vectors, np.arange(900), with_4bit=True).arrays()
    scan = build.restore(space, saved)
    _assert_scans_exactly(space, scan, vectors, queries, SearchParams(10))
    for _ in range(2):
        kept = np.arange(len(vectors)) % 3 > 0
        scan, vectors = scan.renumbered(np.where(kept, kept.cumsum() - 1, -1)), vectors[kept]
    assert scan.arrays() == {}  # It still holds the codes of removed points, which must not reach the disk.
    mask = np.arange(len(vectors)) % 2 > 0
    _assert_scans_exactly(space, scan, vectors, queries, SearchParams(10))
    _assert_scans_exactly(space, scan.restricted(mask), vectors, queries, SearchParams(10), candidates=mask)


@pytest.mark.parametrize("shape", ["gaussian", "outliers", "tiny"])
@pytest.mark.parametrize("metric", METRICS)
def test_few_points_are_read_in_full(metric, shape):
    space = Space(128, metric, "float32")
    vectors, queries = _case(space, shape, 8_000)
    scan = build.quick(space, Tuning(), vectors, np.arange(8_000))
    batch = new_batch(space, table_of(vectors), queries[:16], SearchParams(10))
    assert scan.scan(batch, np.arange(16), scan.codes8) < 16 * 500


@pytest.mark.parametrize("shape", ["two tight clusters far apart", "identical"])
def test_data_that_codes_badly_gets_the_plain_scan(shape):
    space = Space(128, "euclidean", "float32")
    vectors, queries = _case(space, shape, 4_000)
    structure = build.quick(space, Tuning(), vectors, np.arange(4_000))
    assert not isinstance(structure, QuantizedScan)
    assert_exact(
        space,
        vectors,
        queries,
        SearchParams(5),
        search(space, table_of(vectors), [structure], queries, SearchParams(5)),
    )


@pytest.mark.parametrize("shape", ["gaussian", "ties", "misleading sample"])
@pytest.mark.parametrize("metric", METRICS)
def test_many_neighbours_are_exact_whatever_the_sample_suggests(metric, shape):
    space = Space(40, metric, "float32")
    vectors, queries = _case(space, "gaussian" if shape == "misleading sample" else shape, 1_600)
    if shape == "misleading sample":  # The sampled points, and no others, are near half of the queries.
        vectors[:640:16] += 8
        queries[::2] += 8
    scan, hidden = QuantizedScan.build(space, vectors, np.arange(len(vectors))), np.arange(len(vectors)) % 7 == 0
    for request in (SearchParams(64), SearchParams(100), SearchParams(100, 9.0)):
        _assert_scans_exactly(space, scan, vectors, queries, request)
        _assert_scans_exactly(space, scan, vectors, queries, request, hidden, ~hidden)


@pytest.mark.parametrize("margin", [0.0, -3.0])
@pytest.mark.parametrize("metric", METRICS)
def test_few_neighbours_are_exact_whatever_the_codes_suggest(metric, margin, monkeypatch):
    """With these margins, about half of the guessed bounds, and then all, are too low."""
    monkeypatch.setattr("knnd.search.quantized.scan.likely_share", lambda space: margin)
    space = Space(40, metric, "float32")
    vectors, queries = _case(space, "gaussian", 1_600)
    scan, hidden = QuantizedScan.build(space, vectors, np.arange(len(vectors))), np.arange(len(vectors)) % 7 == 0
    for request in (SearchParams(1), SearchParams(63), SearchParams(10, 7.0)):
        _assert_scans_exactly(space, scan, vectors, queries, request, hidden, ~hidden)
