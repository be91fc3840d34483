"""One server holds the same file as a local index and in three shards. Every answer must be the same."""

import numpy as np
import pytest

from tests.api.answers import ok

ROWS = np.random.default_rng(0).integers(0, 5, (2_000, 5))  # So few places that most distances tie.
FILE = "id,x,y,z,kind,price\n" + "".join(f"p{n},{x},{y},{9 * z},k{a},{b}.5\n" for n, (x, y, z, a, b) in enumerate(ROWS))
QUERIES = {"vectors": (ROWS[:50, :3] + 0.5).tolist()}
CHEAP = {"filter": {"price": {"$lt": 3}}}
REQUESTS = [
    ("POST", "/vectors", {"ids": ["p7", "p3", "new"], "vectors": [[1, 1, 9]] * 3, "labels": ["k1", "k2", "k9"]}),
    ("PATCH", "/vectors/p5", {"metadata": {"price": 0}}),
    ("POST", "/vectors/delete", {"filter": {"label": "k4", "price": 4.5}}),
    ("POST", "/query", {"id": "p7", "k": 60, "include": ["vector", "metadata"]}),
    ("POST", "/query/batch", {**QUERIES, "k": 40, "include": ["label", "metadata"], **CHEAP}),
    ("POST", "/query/batch", {**QUERIES, "radius": 2, "packed": True}),
    ("POST", "/classify", {"vector": [1, 2, 3], "k": 25}),
    ("POST", "/classify/batch", {**QUERIES, "weights": "distance", "include": ["probabilities"]}),
    ("POST", "/regress/batch", {**QUERIES, "target": "price", **CHEAP}),
    ("POST", "/evaluate", {"k": [1, 9], "folds": 3, "target": "price", "scale": ["none"]}),
    ("POST", "/evaluate", {"k": [1, 9], "scale": ["minmax"], "apply": True}),
    ("POST", "/query/batch", {**QUERIES, "k": 40}),
    ("POST", "/vectors/list", {"limit": 500, **CHEAP}),
]


@pytest.fixture
def twins(http, new_name):
    indexes = [f"/indexes/{new_name()}" for _ in range(2)]
    for index, shards in zip(indexes, (1, 3), strict=True):
        options = {"id": "id", "label": "kind", "features": ["x", "y", "z"], "shards": shards}
        assert http.post(f"{index}/import", params=options, content=FILE).is_success
        assert ok(http.get(index))["shards"] == shards
    return indexes


def test_import_search_prediction_evaluation_and_listing(http, twins):
    for method, path, body in REQUESTS:
        local, sharded = (ok(http.request(method, index + path, json=body)) for index in twins)
        assert sharded == local, path


def test_answers_stay_the_same_through_resharding(http, twins):
    for shards, (method, path, body) in zip((2, 1, 3, 2, 1), REQUESTS, strict=False):
        assert ok(http.patch(twins[1], json={"shards": shards}))["shards"] == shards
        local, sharded = (ok(http.request(method, index + path, json=body)) for index in twins)
        assert sharded == local, path
