"""Counts, pairs and a radius for each query equal a scan that measures every distance, to the last bit."""

import itertools

import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.search import build
from knnd.search.batch import search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import SearchParams, Tuning, none_hidden
from knnd.search.space import Space
from knnd.search.tree.building import Shape, build_tree
from knnd.search.within import Counting, Pairing
from tests.search.reference import table_of
from tests.search.samples import KINDS, METRICS, TUNINGS, random_points, random_space, structure_of, supports

CASES = [case for case in itertools.product(TUNINGS, METRICS, ("float64", "float32")) if supports(*case)]


def all_distances(space, vectors, queries):
    found = search(
        space, none_hidden(vectors), [LinearScan(space, range(len(vectors)))], queries, SearchParams(radius=np.inf)
    )
    distances = np.empty((len(queries), len(vectors)))
    np.put_along_axis(distances, found.rows.reshape(distances.shape), found.distances.reshape(distances.shape), 1)
    return distances


def check(random, space, vectors, parts):
    """Each radius is a distance that occurs, or the float just below it."""
    visible = random.random(len(vectors)) < 0.9
    table, distances = table_of(vectors, ~visible), all_distances(space, vectors, vectors)
    radii = distances[np.arange(len(vectors)), random.integers(len(vectors), size=len(vectors))]
    radii[::3], radii[:5] = np.nextafter(radii[::3], -np.inf), (0, -1, np.inf, np.finfo(float).max, -np.inf)
    expected = ((distances <= radii[:, None]) & visible).sum(axis=1)
    assert Counting(space, table, parts, visible).counts(vectors, radii).tolist() == expected.tolist()
    for k in (None, 40):
        found = search(space, table, parts, vectors[:150], SearchParams(k, radii[:150]))
        assert np.diff(found.offsets).tolist() == np.minimum(expected[:150], k or len(vectors)).tolist()

    ranked = random.permutation(np.flatnonzero(visible))
    among, radius = distances[np.ix_(ranked, ranked)], np.quantile(distances, 0.05, method="lower")
    first, second = np.nonzero(np.triu(among <= radius, 1))
    order = np.lexsort((second, among[first, second], first))
    order = order[first[order] >= 3]
    found = Pairing(space, table, parts, ranked).later(range(3, len(ranked)), float(radius), among.size)
    assert np.array_equal(np.repeat(np.arange(3, len(ranked)), np.diff(found.offsets)), first[order])
    assert np.array_equal(found.rows, second[order])
    assert np.array_equal(found.distances, among[first, second][order])


@pytest.mark.parametrize(("engine", "metric", "dtype"), CASES)
def test_every_structure_and_metric(engine, metric, dtype):
    random = np.random.default_rng(CASES.index((engine, metric, dtype)))
    for kind in KINDS:
        space = random_space(random, metric, dtype)
        vectors = random_points(random, space, kind, int(random.integers(20, 300)))
        rows = np.array_split(np.arange(len(vectors)), random.integers(1, 3))
        check(random, space, vectors, [structure_of(engine, space, vectors, some) for some in rows])


@pytest.mark.kernels
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_a_deep_tree_beside_a_scan(algorithm):
    random, space = np.random.default_rng(0), Space(2)
    vectors = random.integers(40, size=(1_300, 2)) / 10
    tree = build.quick(space, Tuning(algorithm, leaf_size=16), vectors, np.arange(1_280))
    check(random, space, vectors, [tree, LinearScan(space, range(1_280, 1_300))])


def test_a_tree_of_float64_points():
    random, space = np.random.default_rng(0), Space(2)
    vectors = random_points(random, space, "far clusters", 600)
    tree = build_tree(space, Shape("kd_tree"), vectors, np.arange(600), may_widen=True)
    assert tree.nodes.points.dtype == np.float64
    check(random, space, vectors, [tree])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_many_dimensions(metric):
    random, space = np.random.default_rng(0), Space(96, metric, "float32")
    vectors = random_points(random, space, "gaussian", 700)
    check(random, space, vectors, [structure_of("brute", space, vectors)])


@pytest.mark.kernels
@pytest.mark.parametrize("firsts", [range(1), range(900)])
def test_more_pairs_than_there_is_space_for_are_refused(firsts):
    space, vectors = Space(2), np.ones((1_000, 2))
    pairing = Pairing(space, none_hidden(vectors), [structure_of("kd_tree", space, vectors)], np.arange(1_000))
    with pytest.raises(InvalidInputError, match="more than 100 "):
        pairing.later(firsts, 0.0, 100)
