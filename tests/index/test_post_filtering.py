"""Single queries under filters that are each used once."""

import math
from dataclasses import replace

import numpy as np
import pytest

import knnd
from knnd.search.protocol import SearchParams
from knnd.store.filters import cache, costs
from knnd.store.filters.parser import parse_filter
from knnd.store.points import Columns
from tests.api.answers import ids_of
from tests.index.test_filter_caches import view_of
from tests.search.test_live_recall import slow_scans  # noqa: F401

POINTS = 20_000


@pytest.fixture
def masked(monkeypatch):
    """The filters that got a mask. Masks count as dear, so that post-filtering is always tried."""
    filters, mask = [], cache.FilterMatches.mask
    monkeypatch.setattr(cache, "MASK_SECONDS", 1e-6)
    monkeypatch.setattr(cache.FilterMatches, "mask", lambda self, rows: filters.append(self._where) or mask(self, rows))
    return filters


def filled(db, vectors, **settings):
    db.create("t", vectors.shape[1], **settings)
    metadata = [{"rank": row * 7919 % POINTS, "x": x} for row, x in enumerate(vectors[:, 0].tolist())]
    db.write("t", vectors, ids=np.arange(POINTS), metadata=metadata)
    db.wait_until_built("t")


@pytest.mark.parametrize("options", [{"k": 10}, {"k": 1}, {"k": 10, "radius": 1.5}])
def test_answers_are_those_of_a_batch_with_ties_deletes_and_a_tail(masked, options):
    rng = np.random.default_rng(0)
    with knnd.open() as db:
        filled(db, rng.integers(0, 70, (POINTS, 2)).astype(float))
        db.delete("t", ids=np.arange(0, POINTS, 300))
        db.write("t", [[5, 5]], ids=[POINTS], metadata=[{"rank": 9_000}])
        masked.clear()  # Of the filter that loads the kernels.
        cases = [([5 + turn, 5], {"rank": {"$gte": turn, "$lt": 10_000 + turn}}) for turn in range(40)]
        singly = [db.query("t", query, filter=where, **options) for query, where in cases]
        assert not masked
        for (query, where), answer in zip(cases, singly, strict=True):
            assert answer["exact"]
            assert ids_of(answer) == list(db.query_batch("t", [query, query], filter=where, **options)["ids"][0])


def test_distances_follow_a_scale_that_was_set_after_the_points_were_written(masked):
    vectors, scale = np.random.default_rng(0).random((POINTS, 2)), [1.0, 100.0]
    with knnd.open() as db:
        filled(db, vectors)
        db.configure("t", scale=scale)
        masked.clear()
        answer = db.query("t", [0.5, 0.5], k=5, filter={"x": {"$gt": 0.1}})
        assert not masked
    distances = np.hypot(*((vectors - 0.5) / scale).T)
    assert ids_of(answer) == distances.argsort()[:5].tolist()
    assert [each["distance"] for each in answer["neighbors"]] == pytest.approx(np.sort(distances)[:5])


def test_a_filter_that_rules_out_all_near_points_falls_back_on_its_mask(masked):
    vectors = np.random.default_rng(0).random((POINTS, 2))
    with knnd.open() as db:
        filled(db, vectors)
        answer = db.query("t", [0, 0], k=5, filter={"x": {"$gt": 0.5}})
    distances = np.where(vectors[:, 0] > 0.5, np.hypot(*vectors.T), np.inf)
    assert ids_of(answer) == distances.argsort()[:5].tolist()
    assert masked


def test_a_graph_keeps_its_recall_under_filters_that_rule_out_the_nearest(masked):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(POINTS + 600, 16)) @ rng.normal(size=(16, 128))
    vectors, recalls, walked = points[:POINTS], [], 0
    with knnd.open() as db:
        filled(db, vectors, recall=0.9, algorithm="hnsw", dtype="float32")
        for query in points[POINTS:]:
            answer = db.query("t", query, filter={"x": {"$gt": query[0]}})
            scores = np.where(vectors[:, 0] > query[0], (vectors**2).sum(axis=1) - 2 * vectors @ query, np.inf)
            if not answer["exact"]:
                walked += 1
                recalls.append(np.isin(ids_of(answer), scores.argpartition(10)[:10]).mean())
    assert walked > 50
    assert np.mean(recalls) >= 0.9


def sealed_view():
    view = view_of([{"n": row, "tags": [row]} for row in range(POINTS)])
    return replace(view, segments=(view.seal(0),))


def search(view, document):
    return view.search(np.zeros((1, 2)), SearchParams(k=1), parse_filter(document), Columns(ids=True))


def test_a_filter_is_kept_from_its_second_use_on():
    view, document = sealed_view(), {"n": {"$gt": 5}}
    search(view, document)
    assert view.contents.filters.cached(parse_filter(document)) is None
    search(view, document)
    assert view.contents.filters.cached(parse_filter(document)) is not None


def test_a_new_filter_is_estimated_by_others_of_its_shape_unless_it_could_take_long(monkeypatch):
    view = sealed_view()
    for document in ({"n": {"$gt": 5}}, {"tags": {"$size": 1}}):
        search(view, document)
    assert view.query_seconds(parse_filter({"n": {"$gt": 6}}), Columns()) < math.inf
    for document in ({"n": {"$ne": 6}}, {"tags": {"$size": 2}}, {"n": {"$gt": 6}, "tags": {"$size": 1}}):
        assert view.query_seconds(parse_filter(document), Columns()) == math.inf
    monkeypatch.setattr(costs, "MASK_SECONDS", 1e-5)
    assert view.query_seconds(parse_filter({"n": {"$gt": 6}}), Columns()) == math.inf
