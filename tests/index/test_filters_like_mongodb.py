"""Generated filters against a real MongoDB. The differences that docs/filters.md lists are not generated."""

import os
import random
import shutil
import socket
import subprocess

import numpy as np
import pytest

from knnd.store.filters.parser import parse_filter
from tests.index.test_filters import table_of

MONGOD = shutil.which(os.environ.get("MONGOD", "mongod"))
pytestmark = pytest.mark.skipif(MONGOD is None, reason="no mongod on the PATH, and MONGOD does not name one")

ORDERED = [0, -0.0, 1, 1.0, -2.5, 2**53, 2**53 + 1, 2.0**53, "1", "", "a", "B", "a\n", 'a"', "é", "\uffff", "😀"]
SCALARS = [*ORDERED, None, None, None, True, False]
KEYS = ["a", "a", "a", "b", "0", "1", "01"]


@pytest.fixture
def collection(tmp_path):
    pymongo = pytest.importorskip("pymongo")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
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


def some_operator(rng):
    name = rng.choice(["$eq", "$ne", "$in", "$nin", "$gt", "$gte", "$lt", "$lte", "$exists", "$not"])
    if name == "$not":
        return {name: some_operator(rng)}
    if name in ("$in", "$nin"):
        return {name: rng.sample(SCALARS, rng.randrange(5))}
    return {name: rng.choice([True, False] if name == "$exists" else SCALARS if name in ("$eq", "$ne") else ORDERED)}


def some_filter(rng, levels=2):
    if levels and rng.random() < 0.2:
        return {rng.choice(["$and", "$or"]): [some_filter(rng, levels - 1) for _ in range(rng.randint(1, 3))]}
    path = ".".join(rng.choices(KEYS, k=rng.randint(1, 4)))
    return {path: rng.choice([None, rng.choice(SCALARS), some_operator(rng), some_operator(rng) | some_operator(rng)])}


def test_generated_filters_match_the_same_points(collection):
    rng = random.Random(0)
    objects = [some_object(rng, 5) for _ in range(600)]
    collection.insert_many([{"_id": row, **item} for row, item in enumerate(objects)])
    table, telling = table_of(objects), 0
    for document in (some_filter(rng) for _ in range(2000)):
        theirs = set(collection.distinct("_id", document))
        ours = set(np.flatnonzero(parse_filter(document).mask(table, 0, len(objects))).tolist())
        assert ours == theirs, (document, [(objects[row], row in theirs) for row in sorted(ours ^ theirs)[:3]])
        telling += 0 < len(theirs) < len(objects)
    assert telling > 1000
