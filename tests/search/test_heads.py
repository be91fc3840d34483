"""Heads keep the scan exact on any data and along any axes, and are chosen only where they pay."""

from dataclasses import replace

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.quantized import heads
from knnd.search.quantized.heads import Heads, Projection
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from tests.search.reference import assert_same, table_of
from tests.search.test_quantized_scan import SHAPES

METRICS = ("euclidean", "cosine")
QUERIES = 70


def flat(random, count, dimension, rank=12, noise=0.0):
    """Points near a subspace. Without noise, a head's bound is the distance itself and its rest all rounding."""
    points = random.standard_normal((count, rank)) @ random.standard_normal((rank, dimension))
    return points + noise * random.standard_normal((count, dimension))


def twins(random, points):
    """Points in a subspace that differ from a few others by little more than float32 can tell."""
    return flat(random, 30, points.shape[1])[random.integers(30, size=len(points))] * (1 + 2e-7 * points)


HARD_SHAPES = SHAPES | {
    "flat": lambda random, points: flat(random, *points.shape),
    "nearly flat": lambda random, points: flat(random, *points.shape, noise=1e-3),
    "a line": lambda random, points: np.rint(100 * points[:, :1] + 0.5) * points[0] + points[1],
    "twins": twins,
}


def headed(space, vectors, axes="principal", width=32):
    scan, rows = QuantizedScan.build(space, vectors, np.arange(len(vectors))), np.arange(len(vectors))
    sample = np.sign(vectors[:99]) if axes == "arbitrary" else vectors[:99] / np.abs(vectors[:99]).max()
    columns = np.linalg.svd(sample.astype(np.float64)).Vh[: width - 1].T
    return replace(scan, heads=Heads.build(Projection.onto(space, scan.quantizer, columns), vectors, rows, 10**9))


def assert_same_bits(space, scan, vectors, queries, request, hidden=None, mask=None):
    plain = LinearScan(space, np.arange(len(vectors)) if mask is None else np.flatnonzero(mask))
    found, expected = (search(space, table_of(vectors, hidden), [part], queries, request) for part in (scan, plain))
    assert_same(found, expected)


@pytest.fixture
def for_any_query(monkeypatch):
    monkeypatch.setattr(heads.Projected, "usual_rest", 0.0)


@pytest.mark.parametrize("shape", HARD_SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", METRICS)
def test_exact_however_the_data_projects(metric, dtype, shape, for_any_query):
    space, random = Space(131, metric, dtype), np.random.default_rng(0)
    points = space.checked(HARD_SHAPES[shape](random, random.standard_normal((1_100 + QUERIES // 2, 131))))
    for axes in ("principal", "arbitrary"):
        scan = headed(space, points[:1_100], axes)
        for k in (1, 10, 64):
            assert_same_bits(space, scan, points[:1_100], points[-QUERIES:], SearchParams(k))


@pytest.mark.parametrize("dimension", [64, 1_000])
@pytest.mark.parametrize("shape", ["gaussian", "flat", "nearly flat", "any length", "largest partial sums"])
def test_the_slack_covers_the_projection_s_rounding(shape, dimension):
    space, random = Space(dimension, "euclidean", "float32"), np.random.default_rng(0)
    vectors = space.checked(HARD_SHAPES[shape](random, random.standard_normal((200, dimension))))
    quantizer = QuantizedScan.build(space, vectors, np.arange(200)).quantizer
    moved = (vectors - quantizer.centre) * quantizer.weights
    columns = np.linalg.svd(moved, full_matrices=False).Vh[:31].T
    true = np.column_stack([moved @ columns, np.linalg.norm(moved - moved @ columns @ columns.T, axis=1)])
    found, slacks = Projection.onto(space, quantizer, columns).project(vectors, np.arange(200))
    assert (np.linalg.norm(found - true, axis=1) <= slacks).all()
    assert np.median(slacks / np.linalg.norm(moved, axis=1)) < 0.025


@pytest.mark.parametrize("size", [1e-200, 1e-150, 1e90])
@pytest.mark.parametrize("metric", METRICS)
def test_the_whole_range_of_float64(metric, size, for_any_query):
    space, points = Space(70, metric), flat(np.random.default_rng(0), 320, 70, noise=0.1)
    vectors, queries = points[:300] * size, np.concatenate([points[300:], points[300:] * size])
    assert_same_bits(space, headed(space, vectors), vectors, queries, SearchParams(5))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("dimension", "width", "count", "queries"), [(64, 32, 101, 5), (97, 96, 1_030, 64), (300, 160, 1_027, 81)]
)
def test_sizes_around_block_edges(dimension, width, count, queries, for_any_query):
    space = Space(dimension, "euclidean", "float32")
    points = space.checked(flat(np.random.default_rng(0), count + queries, dimension, noise=1))
    scan = headed(space, points[:count], width=width)
    for k in (3, 64):
        assert_same_bits(space, scan, points[:count], points[count:], SearchParams(k))


@pytest.mark.parametrize("metric", METRICS)
def test_radius_hidden_rows_and_filters(metric, for_any_query):
    space = Space(80, metric, "float32", divisors=tuple(np.geomspace(0.5, 3, 80)) if metric == "euclidean" else None)
    random = np.random.default_rng(0)
    vectors, queries = np.split(space.checked(flat(random, 2_500 + QUERIES, 80, noise=0.3)), [2_500])
    hidden, mask = random.random(2_500) < 0.3, random.random(2_500) < 0.5
    scan = headed(space, vectors).restricted(mask)
    radius = search(space, table_of(vectors, hidden), [scan], queries[:1], SearchParams(20)).distances[-1]
    for request in (SearchParams(radius=radius), SearchParams(20, radius), SearchParams(64, radius), SearchParams(64)):
        assert_same_bits(space, scan, vectors, queries, request, hidden, mask)


def chosen(space, vectors):
    return build.best(space, Tuning("brute"), vectors, np.arange(len(vectors)), None, lambda: False)


@pytest.mark.parametrize("metric", METRICS)
def test_chosen_heads_count_and_survive_saving_and_compaction(metric):
    space = Space(200, metric, "float32")
    points = flat(np.random.default_rng(0), 17_000 + QUERIES, 200, noise=0.3)
    points[::997] *= 1e13
    vectors, queries = np.split(space.checked(points), [17_000])
    built = chosen(space, vectors)
    assert "heads of 32 numbers" in built.plan.reason
    assert built.nbytes >= replace(built, heads=None).nbytes + 17_000 * 32
    scan = build.restore(space, built.arrays())
    assert scan.nbytes == built.nbytes
    for some in (queries, queries[:1]):
        assert_same_bits(space, scan, vectors, some, SearchParams(10))
    kept = np.arange(17_000) % 3 > 0
    scan = scan.renumbered(np.where(kept, kept.cumsum() - 1, -1))
    assert scan.arrays() == {}  # The axes and the heads stem from removed points, and must not reach the disk.
    assert_same_bits(space, scan, vectors[kept], queries, SearchParams(10))


def test_queries_that_lie_off_the_axes_skip_the_heads():
    space, random = Space(200, "euclidean", "float32"), np.random.default_rng(0)
    vectors = space.checked(flat(random, 500, 200, noise=0.3))
    found = headed(space, vectors).heads
    assert found.of_queries(vectors, np.arange(20))
    assert not found.of_queries(space.checked(3 * random.standard_normal((20, 200))), np.arange(20))


@pytest.mark.parametrize(("metric", "noise"), [("euclidean", 100), ("dot", 0.3)])
def test_no_heads_where_they_would_not_pay(metric, noise):
    space = Space(128, metric, "float32")
    assert not chosen(space, space.checked(flat(np.random.default_rng(0), 17_000, 128, noise=noise))).heads
