"""Worked examples, and faults that other systems have had."""

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import SearchParams
from knnd.search.space import Space
from knnd.search.tree.structure import Tree
from tests.search.reference import table_of
from tests.search.samples import TUNINGS, structure_of

SIX = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
THIRTEEN = [
    *[(6.27, 5.5), (1.24, -2.86), (17.05, -12.79), (-6.88, -5.4), (-2.96, -0.5), (7.75, -22.68), (10.8, -5.03)],
    *[(-4.6, -10.55), (-4.96, 12.61), (1.75, 12.26), (15.31, -13.16), (7.83, 15.7), (14.63, -0.35)],
]
TREES = ["kd_tree", "cyclic", "ball_tree"]


@pytest.fixture(params=TUNINGS)
def engine(request):
    return request.param


def answer(engine, space, points, queries, request):
    vectors, queries = space.checked(np.array(points, float)), space.checked(np.array(queries, float))
    return search(space, table_of(vectors), [structure_of(engine, space, vectors)], queries, request)


@pytest.mark.parametrize(
    ("points", "query", "rows", "distances"),
    [
        (SIX, (3, 4.5), [0, 1, 3], [1.802776, 2.061553, 2.692582]),
        (THIRTEEN, (3, 4.5), [0], [3.419488]),
        (THIRTEEN, (-1, -5), [1, 4, 3], [3.097935, 4.908319, 5.893590]),
        ([(1, 4), (5, 8), (4, 2), (7, 9), (10, 11)], (10, 1), [2], [6.082763]),
    ],
)
def test_worked_examples(engine, points, query, rows, distances):
    found = answer(engine, Space(2), points, [query], SearchParams(len(rows)))
    assert found.rows.tolist() == rows
    assert found.distances == pytest.approx(distances, abs=1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1.7e9)])
@pytest.mark.parametrize("dimension", [1, 128])
@pytest.mark.parametrize("batch", [1, 64])
def test_large_offsets_do_not_cancel(engine, dtype, offset, dimension, batch):
    points = np.full((3, dimension), offset)
    points[:, 0] += (0.75, 0.25, 0.5)
    found = answer(engine, Space(dimension, dtype=dtype), points, np.full((batch, dimension), offset), SearchParams(3))
    assert found.rows.tolist() == [1, 2, 0] * batch
    assert found.distances.tolist() == [0.25, 0.5, 0.75] * batch


def test_ties_come_oldest_first_at_every_k(engine):
    grid = np.indices((16, 16)).reshape(2, -1).T
    expected = np.argsort(((grid - 7.5) ** 2).sum(axis=1), kind="stable")
    for k in range(1, 21):
        assert answer(engine, Space(2), grid, [(7.5, 7.5)], SearchParams(k)).rows.tolist() == expected[:k].tolist()


def test_antipodes_and_the_date_line(engine):
    space, places = Space(2, "haversine"), [(-8, -170), (0, 179.99), (0, 175), (0, -179.99), (0, 180)]
    assert answer(engine, space, places, [(8, 10)], SearchParams(5)).distances[-1] == pytest.approx(20_015_114, abs=1)
    found = answer(engine, space, places, [(0, -180)], SearchParams(3))
    assert found.rows.tolist() == [4, 1, 3]
    assert found.distances == pytest.approx([0, 1_111.95, 1_111.95], abs=0.01)


@pytest.mark.parametrize(("dtype", "length"), [("float32", 1.0), ("float32", 1e-30), ("float64", 1e-200)])
def test_a_vector_is_at_cosine_distance_zero_from_itself(engine, dtype, length):
    points = np.random.default_rng(0).standard_normal((50, 37)) * length
    found = answer(engine, Space(37, "cosine", dtype), points, points, SearchParams(1))
    assert found.rows.tolist() == list(range(50))
    assert not found.distances.any()


def test_a_vector_has_one_distance_in_the_tail_and_in_a_segment(engine):
    space, random = Space(7, "cosine", "float32"), np.random.default_rng(0)
    vectors = space.checked(np.tile(random.standard_normal((40, 7)), (2, 1)))
    parts = [structure_of(engine, space, vectors, np.arange(40)), build.linear_scan(space, 40, 80)]
    found = search(space, table_of(vectors), parts, space.checked(random.standard_normal((1, 7))), SearchParams(80))
    assert (found.rows[::2] + 40 == found.rows[1::2]).all()
    assert (found.distances[::2] == found.distances[1::2]).all()


def test_the_radius_is_inclusive(engine):
    found = answer(engine, Space(2), [(3, 4), (0, 0), (3, 4.000000000000001)], [(0, 0)], SearchParams(radius=5))
    assert found.rows.tolist() == [1, 0]


def test_a_query_far_outside_the_points(engine):
    found = answer(engine, Space(1, "manhattan"), np.arange(100.0)[:, None] * 1e4, [(1e19,), (1e100,)], SearchParams(2))
    assert found.rows.tolist() == [99, 98, 0, 1]


@pytest.mark.parametrize("engine", TREES)
@pytest.mark.parametrize("values", [1, 2])
def test_heaps_of_duplicates_are_pruned(engine, values, monkeypatch):
    space, candidates = Space(3), []
    vectors = np.arange(200_000)[:, None] % values * np.ones(3)
    tree = structure_of(engine, space, vectors)
    assert search(space, table_of(vectors), [tree], vectors[:1], SearchParams(10)).rows.tolist() == list(
        range(0, 10 * values, values)
    )
    monkeypatch.setattr(
        "knnd.search.tree.structure.rerank_candidates",
        lambda batch, rows, spans, extra: candidates.append(spans[-1, 1]),
    )
    search(space, table_of(vectors), [tree], vectors[:1] - 0.1, SearchParams(10))
    assert 10 <= sum(candidates) <= 200


@pytest.mark.parametrize("engine", TREES)
def test_sorted_rows_give_a_balanced_tree(engine):
    space, vectors = Space(3), np.arange(200_000)[:, None] * np.ones(3)
    tree = structure_of(engine, space, vectors)
    halves = [half["size"] for half in build.describe_tree(tree, 1)["root"]["children"]]
    assert min(halves) > len(vectors) / 4
    found = search(space, table_of(vectors), [tree], vectors[[77_777]], SearchParams(3))
    assert found.rows.tolist() == [77_777, 77_776, 77_778]


@pytest.mark.parametrize("engine", TREES)
def test_points_that_float32_would_blur_are_held_in_float64(engine):
    space, random = Space(2), np.random.default_rng(0)
    near = random.standard_normal((4_000, 2)) + 1.7e9
    far_apart = near * random.choice([-1, 1], (4_000, 1))
    trees = [structure_of(engine, space, vectors) for vectors in (near, far_apart)]
    assert all(isinstance(tree, Tree) for tree in trees)
    assert [tree.nodes.points.dtype for tree in trees] == [np.float32, np.float64]
