"""Renumbering, saving, sizing and describing trees."""

import io
import json

import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import SearchParams
from knnd.search.space import Space
from tests.search.reference import assert_exact, table_of
from tests.search.samples import TUNINGS, structure_of

SPACE = Space(3, divisors=(1.0, 2.0, 4.0))
VECTORS = np.random.default_rng(0).standard_normal((3_001, 3)) * (1, 2, 400) + 50
QUERIES = VECTORS[:5] + 0.1


def check(structure, vectors, candidates=None):
    found = search(SPACE, table_of(vectors), [structure], QUERIES, SearchParams(12))
    assert_exact(SPACE, vectors, QUERIES, SearchParams(12), found, candidates)


@pytest.mark.kernels
@pytest.mark.parametrize("engine", TUNINGS)
@pytest.mark.parametrize("share_kept", [0, 0.002, 0.7])
def test_a_renumbered_structure_searches_the_compacted_table(engine, share_kept):
    kept = np.random.default_rng(1).random(len(VECTORS)) < share_kept
    structure = structure_of(engine, SPACE, VECTORS).renumbered(np.where(kept, kept.cumsum() - 1, -1))
    assert structure.count == kept.sum()
    check(structure, VECTORS[kept])
    mask = np.arange(kept.sum()) % 2 == 0
    check(structure.restricted(mask), VECTORS[kept], mask)


@pytest.mark.parametrize("engine", ["kd_tree", "ball_tree", "brute"])
def test_a_structure_comes_back_from_plain_arrays(engine):
    structure, file = structure_of(engine, SPACE, VECTORS), io.BytesIO()
    np.savez(file, **structure.arrays())
    file.seek(0)
    restored = build.restore(SPACE, dict(np.load(file, allow_pickle=False)))
    assert (restored.plan, restored.nbytes) == (structure.plan, structure.nbytes)
    check(restored, VECTORS)
    mask = np.arange(len(VECTORS)) % 90 == 0
    check(restored.restricted(mask), VECTORS, mask)


@pytest.mark.parametrize("space", [Space(2, "cosine"), Space(2, "haversine"), Space(2, divisors=(1e-200, 1.0))])
def test_any_space_can_be_warmed_and_searched(space):
    build.warm(space)
    vectors = space.checked(np.array([[1e-150, 1.0], [1e-150, -1.0]]))
    found = search(space, table_of(vectors), [structure_of("kd_tree", space, vectors)], vectors, SearchParams(1))
    assert found.rows.tolist() == [0, 1]


def test_unknown_arrays_are_not_restored():
    assert build.restore(SPACE, {"other": np.zeros(1)}) is None


@pytest.mark.parametrize("engine", ["kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize(
    "space", [Space(1), Space(2, "haversine"), *(Space(dimension, dtype="float32") for dimension in (3, 16, 48, 100))]
)
def test_a_structure_takes_at_most_the_vectors_and_12_bytes_a_point(engine, space):
    vectors = space.checked(np.random.default_rng(0).random((20_000, space.dimension)))
    assert structure_of(engine, space, vectors).nbytes <= vectors.nbytes + 12 * len(vectors)


def test_a_kd_tree_shows_its_splits_in_the_units_of_the_vectors():
    root = build.describe_tree(structure_of("kd_tree", SPACE, VECTORS), 1)["root"]
    left, right = root["children"]
    assert (root["size"], root["axis"], left["size"] + right["size"]) == (3_001, 2, 3_001)
    assert (VECTORS[:, 2] < root["value"] - 1e-3).sum() <= left["size"] <= (VECTORS[:, 2] < root["value"] + 1e-3).sum()
    assert left["children"] == []


def test_cyclic_splits_take_the_axes_in_turn():
    node, axes = build.describe_tree(structure_of("cyclic", SPACE, VECTORS), 4)["root"], []
    while node["children"]:
        axes.append(node["axis"])
        node = node["children"][0]
    assert axes == [0, 1, 2, 0]


def test_a_ball_tree_shows_balls_that_hold_their_points():
    described = json.loads(json.dumps(build.describe_tree(structure_of("ball_tree", SPACE, VECTORS), 2)))
    for node in (described["root"], *described["root"]["children"]):
        distances = np.linalg.norm((VECTORS - node["centre"]) / SPACE.divisors, axis=1)
        assert (distances <= node["radius"] * 1.0001).sum() >= node["size"]
    assert described["root"]["radius"] == pytest.approx(
        np.linalg.norm((VECTORS - VECTORS.mean(0)) / SPACE.divisors, axis=1).max(), rel=0.01
    )


def test_a_scan_is_described_as_one_node():
    assert build.describe_tree(build.linear_scan(SPACE, 3, 10), 5)["root"] == {"size": 7, "children": []}
