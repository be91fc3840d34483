"""Generated filters against a real MongoDB. The differences that docs/filters.md lists are not generated."""

import os
import random
import shutil
import subprocess

import numpy as np
import pytest

from knnd.store.filters.parser import parse_filter
from tests.index.test_filters import table_of
from tests.ports import free_port

MONGOD = shutil.which(os.environ.get("MONGOD", "mongod"))
pytestmark = pytest.mark.skipif(MONGOD is None, reason="no mongod on the PATH, and MONGOD does not name one")

ORDERED = [0, -0.0, 1, 1.0, -2.5, 2**53, 2**53 + 1, 2.0**53, "1", "", "a", "B", "a\n", 'a"', "é", "\uffff", "😀"]
SCALARS = [*ORDERED, None, None, None, True, False]
OPERATORS = [
    "$eq",
    "$ne",
    "$in",
    "$nin",
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$exists",
    "$not",
    "$all",
    "$size",
    "$elemMatch",
]
KEYS = ["a", "a", "a", "b", "0", "1", "01"]


@pytest.fixture
def collection(tmp_path):
    pymongo = pytest.importorskip("pymongo")
    port = free_port()
    options = ["--dbpath", tmp_path, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    with subprocess.Popen([MONGOD, *options], stdout=subprocess.DEVNULL) as server:
        try:
            with pymongo.MongoClient("127.0.0.1", port, serverSelectionTimeoutMS=60_000) as client:
                yield client.test.points
        finally:
            server.kill()


def some_object(rng, levels):
    return {rng.choice(KEYS): some_value(rng, levels - 1) for _ in range(rng.randrange(4))}


def some_value(rng, levels):
    kind = rng.randrange(3) if levels else 0
    if kind == 1:
        return [some_value(rng, levels - 1) for _ in range(rng.randrange(4))]
    return some_object(rng, levels) if kind else rng.choice(SCALARS)


def some_element_match(rng):
    kinds = [some_operator, lambda rng: some_operator(rng) | some_operator(rng), lambda rng: some_filter(rng, 1, 2)]
    return {"$elemMatch": rng.choice([*kinds, lambda rng: some_filter(rng, 0, 1) | some_filter(rng, 0, 1)])(rng)}


def some_operator(rng):
    name = rng.choice(OPERATORS)
    if name == "$not":
        return {name: some_operator(rng)}
    if name == "$size":
        return {name: rng.choice([0, 1, 2, 2.0, 3])}
    if name == "$elemMatch":
        return some_element_match(rng)
    if name == "$all":
        matches = rng.random() < 0.2
        return {name: [some_element_match(rng) if matches else rng.choice(SCALARS) for _ in range(rng.randrange(3))]}
    if name in ("$in", "$nin"):
        return {name: rng.sample(SCALARS, rng.randrange(5))}
    return {name: rng.choice([True, False] if name == "$exists" else SCALARS if name in ("$eq", "$ne") else ORDERED)}


def some_filter(rng, levels=2, steps=4):
    if levels and rng.random() < 0.2:
        return {rng.choice(["$and", "$or"]): [some_filter(rng, levels - 1, steps) for _ in range(rng.randint(1, 3))]}
    path = ".".join(rng.choices(KEYS, k=rng.randint(1, steps)))
    return {path: rng.choice([None, rng.choice(SCALARS), some_operator(rng), some_operator(rng) | some_operator(rng)])}


def some_id_condition(rng):
    name = rng.choice(["$eq", "$ne", "$in", "$nin", "$gt", "$gte", "$lt", "$lte"])
    return {name: rng.sample(range(700), rng.randrange(300)) if name.endswith("in") else rng.randrange(600)}


def test_generated_filters_match_the_same_points(collection):
    rng = random.Random(0)
    objects = [some_object(rng, 5) for _ in range(600)]
    collection.insert_many([{"_id": row, **item} for row, item in enumerate(objects)])
    table, telling = table_of(objects), 0
    for number in range(4000):
        document = some_filter(rng) if number % 4 else {rng.choice(["a", "a.a", "a.0"]): some_element_match(rng)}
        ids = some_id_condition(rng) if number % 10 == 1 else None
        theirs = set(collection.distinct("_id", document | ({"_id": ids} if ids else {})))
        where = parse_filter(document | ({"$id": ids} if ids else {}))
        mask, some = where.mask(table, 0, len(objects)), np.arange(number % 7, len(objects), 7)
        ours, listed = set(np.flatnonzero(mask).tolist()), where.listed(table, len(objects), len(objects))
        assert (where.test(table, some) == mask[some]).all()
        assert listed is None or listed.tolist() == sorted(ours)
        assert ours == theirs, (document, [(objects[row], row in theirs) for row in sorted(ours ^ theirs)[:3]])
        telling += 0 < len(theirs) < len(objects)
    assert telling > 2000
