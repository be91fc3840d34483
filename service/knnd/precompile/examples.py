"""Ordinary calls on made-up indexes. Whichever kernels they need get compiled, so no list of kernels is kept."""

from typing import Any

import numpy as np

from knnd.embedded import LocalClient
from knnd.model.arrays import Floats

_NAME = "example"
_FILTERS: tuple[dict[str, Any], ...] = (
    {"label": "a"},
    {"number": 7},
    {"number": {"$gt": 2}, "label": {"$gte": "a"}},
    {"tags": "x"},
    {"tags": {"$elemMatch": {"$gt": "a"}}},
    {"day": {"$gt": "2024-01-01"}},
)


def commonest(db: LocalClient) -> None:
    """What a newcomer does first: a few points in few dimensions, and then embeddings."""
    for dimension, metric in ((2, "euclidean"), (64, "cosine")):
        _fill(db, _points(300, dimension), metric=metric)
        db.query(_NAME, np.ones(dimension))
        db.drop(_NAME)


def usual(db: LocalClient) -> None:
    """Every search on every structure, in both dtypes."""
    for dtype in ("float64", "float32"):
        far_from_the_rest = np.concatenate([_points(1_000, 3) * 1e-9, np.ones((1_000, 3)), _points(1_000, 3)])
        _search(db, _points(3_000, 3), dtype=dtype, algorithm="kd_tree")
        _search(db, far_from_the_rest, dtype=dtype, algorithm="ball_tree")  # Needs a tree in float64.
        for metric in ("euclidean", "cosine", "dot"):
            _search(db, _points(2_000, 64), dtype=dtype, metric=metric, algorithm="hnsw")
        _search(db, _points(20_000, 256), dtype=dtype, algorithm="brute")  # Large enough for heads.


def _points(count: int, dimension: int) -> Floats:
    """Like real data, they vary along few directions."""
    random = np.random.default_rng(0)
    return random.standard_normal((count, 8)) @ random.standard_normal((8, dimension))


def _fill(db: LocalClient, points: Floats, **settings: Any) -> list[Any]:
    """Returns the ids, which are integers or text by turns."""
    rows = range(len(points))
    ids: list[Any] = [f"id {row}" for row in rows] if settings.get("dtype") == "float32" else list(rows)
    metadata = [{"label": "ab"[row % 2], "number": row % 500, "tags": ["x"], "day": "2024-03-01"} for row in rows]
    db.create(_NAME, points.shape[1], **settings)
    db.write(_NAME, points, ids=ids, metadata=metadata)
    db.wait_until_built(_NAME)
    return ids


def _search(db: LocalClient, points: Floats, **settings: Any) -> None:
    ids, queries, is_small = _fill(db, points, **settings), points[-300:] + 0.01, len(points) < 10_000
    box = {"min": [0] * points.shape[1], "max": [9] * points.shape[1]}
    for condition in (None, *_FILTERS, {"$box": box}, {"$id": {"$in": ids[:5]}}):
        db.query(_NAME, queries[0], filter=condition, include=["vector", "metadata"])
        db.query_batch(_NAME, queries, filter=condition)
    db.query_batch(_NAME, queries, k=300)
    db.query_batch(_NAME, queries, radius=0.1)
    db.query_batch(_NAME, ids=ids[:50], exact=True)
    db.query(_NAME, queries[0], diversity=0.5)
    db.query(_NAME, queries[0], group_by="label")
    db.count(_NAME, queries, radius=0.1)
    db.count(_NAME, ids=ids[:5], radius=0.1)
    db.classify(_NAME, queries[0])
    db.classify_batch(_NAME, queries)
    db.regress_batch(_NAME, queries, target="number")
    if is_small:
        db.evaluate(_NAME)
    if is_small and settings.get("metric") != "dot":
        db.pairs(_NAME, 0.1)
        db.outliers(_NAME)
    db.patch(_NAME, ids[0], {"number": 1})
    db.delete(_NAME, ids[1:100])
    db.write(_NAME, queries, ids=ids[-300:])
    db.query_batch(_NAME, queries)
    db.count(_NAME, queries, radius=0.1)
    db.wait_until_built(_NAME)
    db.list_points(_NAME, ids=ids[:5])
    db.drop(_NAME)
