"""Filters with few matches, which are listed and not masked, and conditions on ids and vectors."""

import random
from dataclasses import replace

import numpy as np
import pytest

import knnd
from knnd.errors import InvalidInputError
from knnd.resources.memory_budget import MemoryBudget
from knnd.search.protocol import SearchParams
from knnd.store.filters import cache
from knnd.store.filters.parser import parse_filter
from knnd.store.points import Columns
from tests.index.test_filter_caches import extended, view_of
from tests.index.test_filters import matching


@pytest.fixture
def always_listed(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_LISTING", 1)
    monkeypatch.setattr(cache, "MASK_SECONDS", 1.0)


def tenants_of(item):
    return item["tenant"] if isinstance(item["tenant"], list) else [item["tenant"]]


def some_case(rng):
    one, other, ids = rng.randrange(200), rng.randrange(200), rng.sample(range(3000), 30)
    return rng.choice(
        [
            ({"tenant": one}, lambda _, item: one in tenants_of(item)),
            ({"tenant": {"$in": [one, other]}}, lambda _, item: bool({one, other} & {*tenants_of(item)})),
            ({"n": {"$gt": 4}, "tenant": one}, lambda _, item: item["n"] > 4 and one in tenants_of(item)),
            (
                {"$or": [{"tenant": one}, {"$id": {"$in": ids}}]},
                lambda id_, item: id_ in ids or one in tenants_of(item),
            ),
            (
                {"$id": {"$in": ids}, "tenant": {"$size": 2}},
                lambda id_, item: id_ in ids and len(tenants_of(item)) == 2,
            ),
            ({"$id": {"$in": ids}, "tags": {"$ne": 1}}, lambda id_, item: id_ in ids and 1 not in item["tags"]),
            ({"tenant": one, "$id": {"$nin": ids}}, lambda id_, item: id_ not in ids and one in tenants_of(item)),
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_listed_filters_stay_right_under_writes_and_deletes(always_listed, monkeypatch, seed):
    rng, points = random.Random(seed), {}
    with knnd.open() as db:
        db.create("t", 1)
        for step in range(60):
            ids = rng.sample(range(3000), rng.choice([1, 5, 200]) if step else 2500)
            for id_ in ids:
                tenant = rng.choice([rng.randrange(200), float(rng.randrange(200)), rng.choices(range(200), k=2)])
                points[id_] = {"tenant": tenant, "n": rng.randrange(10), "tags": rng.sample(range(4), rng.randrange(3))}
            db.write("t", np.array(ids, float)[:, None], ids=ids, metadata=[points[id_] for id_ in ids])
            document, holds = some_case(rng)
            expected = sorted(id_ for id_, item in points.items() if holds(id_, item))
            with monkeypatch.context() as patch:
                patch.delattr(cache.FilterMatches, "mask")
                found = db.query("t", [-1], k=20, filter=document)["neighbors"]
                assert [each["id"] for each in found] == expected[:20]
                page = db.list_points("t", filter=document, limit=7)
                assert (page["ids"].tolist(), page["total"]) == (expected[:7], len(expected))
                if page["cursor"]:
                    assert db.list_points("t", filter=document, cursor=page["cursor"])["ids"].tolist() == expected[7:]
            if step % 3 == 0:
                assert db.delete("t", filter=document) == len(expected)
                points = {id_: item for id_, item in points.items() if id_ not in expected}


def test_an_old_view_lists_only_its_own_rows(always_listed):
    old = view_of([{"n": row % 100} for row in range(1000)])
    new = extended(old, [{"n": 5}] * 7)
    assert [view.count(parse_filter({"n": 5})) for view in (new, old)] == [17, 10]


def test_posting_lists_are_counted_and_give_way():
    objects = [{"n": row % 1000} for row in range(50_000)]
    view = view_of(objects)
    view.table.field("n").catch_up(view.rows)
    before = view.cache_bytes
    for value in range(5):
        assert view.count(parse_filter({"n": value})) == 50
    assert 400_000 < view.cache_bytes - before < 440_000  # No mask among them.
    view.drop_caches()
    assert view.cache_bytes == 0
    view.table.account.budget = MemoryBudget(2 << 20)
    assert view.count(parse_filter({"n": 7})) == 50
    assert view.cache_bytes < before + 60_000


def test_a_filter_in_steady_use_gets_its_own_structures():
    view, where = view_of([{"n": row % 100} for row in range(20_000)]), parse_filter({"n": 1})
    view = replace(view, segments=(view.seal(0),))
    for _ in range(20):
        found = view.search(np.zeros((1, 2)), SearchParams(k=2), where, Columns(ids=True))
        assert found.points.ids.tolist() == [1, 101]
    assert view.query_seconds(where, Columns()) < 1e-3


@pytest.mark.kernels
def test_lists_are_measured_and_split_whatever_they_hold():
    objects = [{"a": []}, {"a": ["],[", {"b": [1, 2]}]}, {"a": [[3, 4], 5]}, {"a": 5}, {}, {"a": [{"b": []}, {}]}]
    for document, rows in [
        ({"a": {"$size": 2}}, [1, 2, 5]),
        ({"a.b": {"$size": 0}}, [5]),
        ({"a": {"$elemMatch": {"$gt": 2, "$lt": 5}}}, []),
        ({"a": {"$elemMatch": {"$elemMatch": {"$gt": 2, "$lt": 4}}}}, [2]),
        ({"a": {"$elemMatch": {"b": {"$all": [2, 1]}}}}, [1]),
        ({"a": {"$all": []}}, []),
        ({"$id": {"$in": [1, 4, 9]}, "$box": {"min": [0], "max": [0]}}, [1, 4]),
    ]:
        assert matching(parse_filter(document), objects) == rows


def test_string_ids_compare_exactly_as_written():
    ids = ["2024-01-01", "20240101", "u\u0308", "\u00fc"]
    with knnd.open() as db:
        db.create("t", 1)
        for _ in range(3):
            db.write("t", np.zeros((4, 1)), ids=ids)
        for position, id_ in enumerate(ids):
            assert db.list_points("t", filter={"$id": id_})["ids"].tolist() == [id_]
            assert db.list_points("t", filter={"$id": {"$gt": id_}})["ids"].tolist() == ids[position + 1 :]


def test_a_box_crosses_the_date_line_and_holds_its_edges():
    longitudes = [0.1, 170, 180, -180, -170.1, 190, -185, 350, -100]
    with knnd.open() as db:
        db.create("t", 2, metric="haversine")
        db.write("t", [[0.1, longitude] for longitude in longitudes] + [[50, 180]])
        for west, east, rows in [
            (170, -170, [1, 2, 3, 4, 5, 6]),
            (170, 190, [1, 2, 3, 4, 5, 6]),
            (175, 180, [2, 3, 6]),
            (-180, -170.1, [2, 3, 4]),
            (-10, 0.1, [0, 7]),
            (-180, 180, list(range(9))),
            (None, -171, [2, 3]),
        ]:
            assert db.list_points("t", filter={"$box": {"min": [0, west], "max": [0.1, east]}})["ids"].tolist() == rows
        with pytest.raises(InvalidInputError, match="lat, lon"):
            db.list_points("t", filter={"$box": {"min": [100, 0], "max": [120, 9]}})
        db.create("narrow", 1, dtype="float32")
        db.write("narrow", [[0.1], [0.7], [0.8]])
        assert db.list_points("narrow", filter={"$box": {"min": [0.7], "max": [1e300]}})["ids"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "document",
    [
        *({"$id": operand} for operand in (None, True, 1.5, 2**63, {"$in": [1, "a"]}, {"$exists": True}, {"$size": 1})),
        *({"a": {"$size": size}} for size in (-1, 1.5, "1", True, None)),
        *({"a": {"$all": operand}} for operand in (1, [[1]], [{"b": 1}], [1] * 1001)),
        *({"a": {"$elemMatch": operand}} for operand in (1, {}, {"$id": 1}, {"$gt": 1, "b": 1})),
        *({"$box": box} for box in ([], {"min": [0]}, {"min": [0], "max": [1, 2]}, {"min": ["0"], "max": [1]})),
    ],
)
def test_a_malformed_operand_is_refused(document):
    with pytest.raises(InvalidInputError) as refusal:
        parse_filter(document)
    assert refusal.value.code == "invalid_filter"
