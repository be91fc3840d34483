"""Groups, diversity and the filters on ids, lists and vectors, on shards and on a local index."""

import random

import numpy as np
import pytest

from knnd.embedded import LocalClient
from knnd.engine.operations import diversity
from knnd.errors import InvalidInputError
from knnd.search.space import Space
from tests.cluster.hosts import Hosts, sharded
from tests.scenarios.brute_force import diverse, grouped, nearest

COUNT = 3_000
VECTORS = np.random.default_rng(0).integers(30, size=(COUNT, 2)).astype(float)  # Many distances tie.
# Spellings of one value each, and what is in no group.
SPELLINGS = [[1, 1.0], [True], ["1"], ["\u00fc", "u\u0308"], ["2024-01-01", "2023-12-31T19:00-05:00"], [0, -0.0]]
NO_GROUP = [None, [1], {"a": 1}]
FIELDS = {
    "scattered": [row % 700 for row in range(COUNT)],
    "clustered": (VECTORS[:, 0] // 10 * 3 + VECTORS[:, 1] // 10).tolist(),
    "lopsided": [row % 13 if row % 97 == 0 else 0 for row in range(COUNT)],
    "spelt": [row % 6 if row % 11 == 0 else None for row in range(COUNT)],
}


@pytest.fixture(scope="module", params=[1, 3], ids=["local", "sharded"])
def db(request, tmp_path_factory):
    rng = random.Random(0)
    objects = [{name: values[row] for name, values in FIELDS.items()} for row in range(COUNT)]
    for row, item in enumerate(objects):
        item["spelt"] = rng.choice(NO_GROUP if item["spelt"] is None else SPELLINGS[item["spelt"]])
        item["parts"] = [{"n": n} for n in range(row % 4)]
    with sharded(tmp_path_factory.mktemp("data"), Hosts()) as database:
        client = LocalClient(database)
        client.create("t", 2, shards=request.param)
        client.write("t", VECTORS, metadata=objects)
        yield client


@pytest.mark.parametrize("field", FIELDS)
def test_groups_equal_a_brute_force(db, field):
    queries = np.array([[0, 0], [14.5, 15], [100, -3]])
    for k, size, radius in [(1, 1, None), (5, 1, None), (20, 3, None), (4, 400, None), (6, 5, 9), (None, 2, 4)]:
        batch = db.query_batch("t", queries, k=k, radius=radius, group_by=field, group_size=size)
        for query, ids in zip(queries, batch["ids"], strict=True):
            rows = nearest(query, radius=radius or np.inf, vectors=VECTORS)[0]
            assert ids.tolist() == grouped(rows, FIELDS[field], k, size)


def test_diversity_equals_a_brute_force(db):
    batch = db.query_batch("t", VECTORS[:5], k=8, diversity=0.75, candidates=300)
    for query, ids in zip(VECTORS, batch["ids"], strict=False):
        assert ids.tolist() == diverse(*nearest(query, 300, vectors=VECTORS), 8, 0.75, VECTORS)


@pytest.mark.kernels
def test_diversity_goes_on_between_steps_and_takes_each_duplicate_once(monkeypatch):
    monkeypatch.setattr(diversity, "_STEP_VALUES", 1)
    vectors = np.array([[0.0], [0.0], [0.0], [1.0], [5.0]])
    assert diversity.Diverse(9, 1, 9)._picks(Space(1), vectors, vectors[:, 0].copy()).tolist() == [0, 4, 3, 1, 2]


def test_large_batches_go_in_rounds_and_empty_ones_pass(db, monkeypatch):
    for options in ({"group_by": "clustered", "group_size": 2}, {"diversity": 0.5}):
        asked = {"ids": list(range(7)), "radius": [3.0 * n for n in range(7)], "k": 3, **options}
        whole = db.query_batch("t", **asked)
        with monkeypatch.context() as patch:
            patch.setattr("knnd.engine.operations.selections._ROUND_BYTES", 1)
            assert list(map(list, db.query_batch("t", **asked)["ids"])) == list(map(list, whole["ids"]))
            with pytest.raises(InvalidInputError, match=r"vectors\[2\]"):
                db.query_batch("t", [[0, 0], [0, 0], [1e200, 0]], **options)
        assert not len(db.query_batch("t", np.empty((0, 2)), **options)["ids"])


def test_filters_reach_every_shard(db):
    rows = np.arange(COUNT)
    for document, matches in [
        ({"$id": {"$in": [5, 6, 7, COUNT]}}, (rows >= 5) & (rows <= 7)),
        ({"$box": {"min": [3, 4], "max": [5, None]}}, (abs(VECTORS[:, 0] - 4) <= 1) & (VECTORS[:, 1] >= 4)),
        ({"parts": {"$size": 2}}, rows % 4 == 2),
        ({"parts": {"$elemMatch": {"n": {"$gt": 0}}}, "parts.n": {"$all": [0, 2]}}, rows % 4 == 3),
    ]:
        assert db.list_points("t", filter=document, limit=0)["total"] == matches.sum()
        found = db.query_batch("t", [[0, 0]], filter=document)["ids"][0]
        assert found.tolist() == nearest([0, 0], 10, among=matches, vectors=VECTORS)[0].tolist()
    with pytest.raises(InvalidInputError, match="holds integer ids"):
        db.delete("t", filter={"$id": {"$ne": "5"}})


def test_integers_that_are_one_float_are_two_groups(db):
    db.create("large", 1)
    db.write("large", [[0], [1]], labels=[2**53, 2**53 + 1])
    assert [each["group"] for each in db.query("large", [0], group_by="label")["neighbors"]] == [2**53, 2**53 + 1]
