"""Groups, diversity and filters on ids, lists and vectors through every door, against a brute force."""

import numpy as np
import pytest

from knnd.errors import InvalidInputError
from tests.api.answers import ids_of
from tests.scenarios.brute_force import LABELS, QUERIES, VECTORS, YEARS, all_but, diverse, grouped, nearest


def test_groups_come_nearest_first_with_their_nearest_points(door, shop):
    for options, reach in [
        ({"k": 3}, {}),
        ({"k": 2, "group_size": 7}, {}),
        ({"k": 20, "group_size": 2, "filter": {"label": "red"}}, {"among": LABELS == "red"}),
        ({"radius": 1.2, "group_size": 2}, {"radius": 1.2}),
    ]:
        batch = door.query_batch(shop, QUERIES, group_by="year", include=["metadata"], **options)
        for position, query in enumerate(QUERIES):
            rows = grouped(nearest(query, **reach)[0], YEARS, options.get("k"), options.get("group_size", 1))
            single = door.query(shop, query, group_by="year", include=["vector"], **options)
            assert single["exact"] is True
            assert ids_of(single) == batch["ids"][position].tolist() == rows
            assert [each["vector"] for each in single["neighbors"]] == VECTORS[rows].tolist()
            groups = [each["group"] for each in single["neighbors"]]
            assert groups == batch["groups"][position].tolist() == YEARS[rows].tolist()
    rows = grouped(nearest(VECTORS[7], among=all_but(7))[0], LABELS, 10, 2)
    assert ids_of(door.query(shop, id=7, group_by="label", group_size=2)) == rows
    assert ids_of(door.query(shop, id=7, group_by="absent")) == []


def test_diversity_is_maximal_marginal_relevance(door, shop):
    for diversity, candidates in [(0, None), (0.5, None), (1, 8), (0.7, 100)]:
        options = {"k": 5, "diversity": diversity, "candidates": candidates}
        batch = door.query_batch(shop, QUERIES, **options)
        for position, query in enumerate(QUERIES):
            rows = diverse(*nearest(query, candidates or 25), 5, diversity)
            single = door.query(shop, query, include=["metadata"], **options)
            assert ids_of(single) == batch["ids"][position].tolist() == rows
            assert [each["metadata"]["year"] for each in single["neighbors"]] == YEARS[rows].tolist()
            assert "vector" not in single["neighbors"][0]
            assert batch["distances"][position] == pytest.approx(np.linalg.norm(VECTORS[rows] - query, axis=1))
    assert ids_of(door.query(shop, id=3, diversity=0.5, filter={"$id": {"$in": [3, 4]}})) == [4]
    assert ids_of(door.query(shop, id=3, diversity=0.5, radius=0)) == []


def test_options_that_do_not_go_together_are_refused(door, shop):
    for options, words in [
        ({"group_size": 2}, "group_size needs group_by"),
        ({"candidates": 30}, "candidates needs diversity"),
        ({"diversity": 0.5, "candidates": 9}, "at least k"),
        ({"diversity": 1.5}, "diversity"),
        ({"diversity": 0.5, "group_by": "year"}, "either"),
        ({"k": 101, "group_by": "year", "group_size": 100}, "at most 10,000"),
        ({"filter": {"$id": {"$nin": ["3"]}}}, "holds integer ids"),
        ({"filter": {"$box": {"min": [0], "max": [1]}}}, "3 dimensions"),
        ({"filter": {"$box": {"min": [0, 2, 0], "max": [1, 1, 1]}}}, r"min\[1\] above"),
    ]:
        with pytest.raises(InvalidInputError, match=words):
            door.query(shop, QUERIES[0], **options)


def test_filters_on_ids_vectors_and_lists(door, shop):
    door.write(shop, ids=[1, 2], metadata=[{"tags": ["a", "b"], "parts": [{"n": 1, "m": 2}]}, {"tags": ["a"]}])
    for document, rows in [
        ({"$id": 1}, [1]),
        ({"$id": {"$nin": [0, 2, 99], "$lt": 4}}, [1, 3]),
        (
            {"$box": {"min": [0, None, -1], "max": [None, 0, 1]}},
            [r for r, (x, y, z) in enumerate(VECTORS) if x >= 0 >= y and abs(z) <= 1],
        ),
        ({"tags": {"$all": ["b", "a"]}}, [1]),
        ({"tags": {"$size": 1}}, [2]),
        ({"parts": {"$elemMatch": {"n": 1, "m": {"$gt": 1}}}}, [1]),
    ]:
        assert door.list_points(shop, filter=document)["ids"].tolist() == rows
        assert sorted(ids_of(door.query(shop, QUERIES[0], k=60, filter=document))) == rows
    for document in [
        {"tag": {"$not": {"$size": 2}}},
        {"tag": {"$not": {"$all": ["a"]}}},
        {"tag": {"$all": [None]}},
        {"part": {"$not": {"$elemMatch": {"n": 1}}}},
        {"parts": {"$not": {"$elemMatch": {"nn": 1}}}},
        {"parts": {"$elemMatch": {"nn": {"$ne": 1}}}},
    ]:
        with pytest.raises(InvalidInputError, match="no point has the metadata field"):
            door.delete(shop, filter=document)
    with pytest.raises(InvalidInputError, match="holds integer ids"):
        door.delete(shop, filter={"$id": {"$ne": "1"}})
    assert door.delete(shop, filter={"tag": {"$size": 2}}) == 0
    assert door.delete(shop, filter={"parts": {"$elemMatch": {"n": {"$ne": 2}}}}) == 1
    assert door.delete(shop, filter={"$id": {"$nin": [5, 6]}}) == 57


def test_a_list_leaves_out_columns_or_only_counts(door, shop):
    for selection in ({}, {"ids": list(range(60))}, {"sample": True}):
        whole = door.list_points(shop, filter={"year": 2001}, limit=4, **selection)
        for include in ([], ["vector"], ["metadata"]):
            page = door.list_points(shop, filter={"year": 2001}, limit=4, include=include, **selection)
            assert (page["ids"].tolist(), page["cursor"]) == (whole["ids"].tolist(), whole["cursor"])
            assert ("vectors" in page, "metadata" in page) == ("vector" in include, "metadata" in include)
            assert all(np.array_equal(page[name], whole[name]) for name in page)
        counted = door.list_points(shop, filter={"year": 2001}, limit=0, **selection)
        assert (len(counted["ids"]), counted["total"], counted["cursor"]) == (0, (YEARS == 2001).sum(), None)


def test_chosen_records_keep_their_gaps(door):
    rows = [{"x": 1, "y": None}, {"x": 2, "y": 3}, {"x": 9, "y": 4}]
    door.create("table", 2, features=["x", "y"], missing="impute")
    door.write("table", records=rows, labels=["a", "a", "b"])
    for options in ({"group_by": "label"}, {"diversity": 1, "k": 2}):
        found = door.query("table", record=rows[0], include=["vector"], **options)["neighbors"]
        assert [each["record"] for each in found] == [rows[0], rows[2]]
