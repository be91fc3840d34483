import json
from urllib.parse import quote

import numpy as np
import pytest

from knnd.model.packed import pack, unpack
from tests.api.answers import ok, refused


def test_points_read_back_as_written(http, create_index):
    index = create_index()
    metadata = {"year": 2024, "big": 2**63 - 1, "deep": {"list": [1, 1.5, None, 'é"\n']}}
    body = {"vectors": [[2, 0.1], [5, 4]], "ids": ["a", "b"], "labels": ["red", None], "metadata": [metadata, {}]}
    assert ok(http.post(f"{index}/vectors", json=body)) == {"ids": ["a", "b"], "count": 2}
    point = {"id": "a", "vector": [2, 0.1], "label": "red", "metadata": metadata | {"label": "red"}}
    assert ok(http.get(f"{index}/vectors/a")) == point
    refused(http.get(f"{index}/vectors/c"), 404, "'c'")


def test_float32_reads_back_in_its_shortest_form(http, fill):
    assert ok(http.get(f"{fill([[0.1, 0.7]], dtype='float32')}/vectors/0"))["vector"] == [0.1, 0.7]


def test_what_a_write_leaves_out_stays(http, fill):
    index = fill([[1, 1]], ids=["a"], labels=["red"], metadata=[{"year": 1}])

    def after(**fields):
        assert ok(http.post(f"{index}/vectors", json={"ids": ["a"], **fields}))["count"] == 1
        point = ok(http.get(f"{index}/vectors/a"))
        return point["vector"], point["metadata"]

    assert after(vectors=[[2, 2]]) == ([2, 2], {"year": 1, "label": "red"})
    assert after(labels=["blue"]) == ([2, 2], {"year": 1, "label": "blue"})
    assert after(metadata=[{}]) == ([2, 2], {})


def test_metadata_is_patched_by_merging(http, fill):
    index = fill([[1, 2]], metadata=[{"a": {"b": 1, "c": 2}, "d": 3}])
    patched = ok(http.patch(f"{index}/vectors/0", json={"metadata": {"a": {"b": None}, "label": "x"}}))
    assert patched == {"id": 0, "vector": [1, 2], "label": "x", "metadata": {"a": {"c": 2}, "d": 3, "label": "x"}}
    assert ok(http.get(f"{index}/vectors/0")) == patched
    refused(http.patch(f"{index}/vectors/1", json={"metadata": {}}), 404)
    refused(http.patch(f"{index}/vectors/0", content=b'{"metadata": {"a": NaN}}'), 422, "finite")


def test_new_ids_follow_the_largest_ever_held(http, fill):
    index = fill([[0, 0], [1, 1]], ids=[-(2**63), 41])
    ok(http.delete(f"{index}/vectors/41"), 204)
    assert ok(http.post(f"{index}/vectors", json={"vectors": [[2, 2]]})) == {"ids": [42], "count": 2}
    assert ok(http.get(f"{index}/vectors/{-(2**63)}"))["vector"] == [0, 0]


def test_the_first_write_fixes_the_kind_of_id(http, fill, create_index):
    numbered, named = fill([[0, 0]], ids=[7]), fill([[0, 0]], ids=["7"])
    refused(http.post(f"{numbered}/vectors", json={"vectors": [[1, 1]], "ids": ["a"]}), 422, "integer")
    refused(http.get(f"{numbered}/vectors/007"), 422, "integer")
    for ids in ([7], None, pack(np.array([7]))):
        refused(http.post(f"{named}/vectors", json={"vectors": [[1, 1]], "ids": ids}), 422, "string")
    assert ok(http.get(f"{named}/vectors/7"))["id"] == "7"
    for point in ("7", "a"):
        refused(http.get(f"{create_index()}/vectors/{point}"), 404)


ODD_IDS = [
    "007",
    "a/b",
    "x ",
    "list",
    "delete",
    "é?#",
    "a\nb",
    "\n",
    "..",
    ".",
    "%41",
    "a+b",
    "/",
    "{id}",
    "\0",
    "é" * 256,
]


def test_every_string_id_can_be_addressed(http, fill):
    index = fill([[i, 0] for i in range(len(ODD_IDS))], ids=ODD_IDS)
    for position, point_id in enumerate(ODD_IDS):
        path = f"{index}/vectors/{quote(point_id, safe='').replace('.', '%2E')}"
        assert ok(http.get(path)).items() >= {"id": point_id, "vector": [position, 0]}.items()
        assert ok(http.patch(path, json={"metadata": {"a": 1}}))["id"] == point_id
        ok(http.delete(path), 204)
        refused(http.delete(path), 404)
    assert ok(http.get(index))["count"] == 0
    refused(http.get(f"{index}/vectors/%FF"), 422, "UTF-8")


def _with_row(row, at, count):
    return [row if position == at else [position, 0.5] for position in range(count)]


BAD_WRITES = {
    "short row": ({"vectors": _with_row([1], 100, 200)}, "vectors[100] has 1 values; this index has 2 dimensions"),
    "short row, long body": ({"vectors": _with_row([1], 29_000, 30_000)}, "vectors[29000] has 1 values"),
    "nan": ({"vectors": _with_row([np.nan, 1], 317, 500)}, "vectors[317]"),
    "nan, long body": ({"vectors": _with_row([1, np.nan], 29_000, 30_000)}, "vectors[29000][1]"),
    "nan, packed": ({"vectors": pack(np.array(_with_row([np.nan, 1], 317, 500)))}, "vectors[317]"),
    "wide, packed": ({"vectors": pack(np.ones((1, 3)))}, "has 3 values"),
    "too little data": ({"vectors": pack(np.ones((1, 2))) | {"shape": [2, 2]}}, "vectors.data"),
    "huge": ({"vectors": [[1e101, 0]]}, "vectors[0]"),
    "flat": ({"vectors": [1, 2]}, "vectors[0]"),
    "id twice": ({"vectors": [[1, 1], [2, 2]], "ids": [9, 9]}, "ids["),
    "id too large": ({"vectors": [[1, 1]], "ids": [2**63]}, "ids[0]"),
    "id of another type, long body": ({"ids": [*range(40_000), True]}, "ids[40000]"),
    "fractional id": ({"vectors": [[1, 1]], "ids": [1.5]}, "ids[0]"),
    "uneven": ({"vectors": [[1, 1]], "labels": [1, 2]}, "labels"),
    "new id without a vector": ({"ids": [0, 99], "labels": [1, 2]}, "ids[1]"),
    "nothing": ({}, "vectors"),
    "list as label": ({"vectors": [[1, 1]], "labels": [[1]]}, "labels[0]"),
    "nan as label": ({"vectors": [[1, 1]], "labels": [np.nan]}, "labels[0]"),
    "list as metadata": ({"vectors": [[1, 1]], "metadata": [[]]}, "metadata[0]"),
    "infinite metadata": ({"vectors": [[1, 1]], "metadata": [{"a": [np.inf]}]}, "metadata[0]"),
    "metadata that would be rounded": ({"vectors": [[1, 1]], "metadata": [{"a": 10**30}]}, "metadata[0]"),
    "typo": ({"vectors": [[1, 1]], "label": [1]}, "did you mean labels"),
}


def test_a_bad_write_names_its_place_and_stores_nothing(http, six, contents, subtests):
    before = contents(six)
    for name, (body, cause) in BAD_WRITES.items():
        with subtests.test(name):
            refused(http.post(f"{six}/vectors", content=json.dumps(body)), 422, cause)
    assert contents(six) == before


def test_an_empty_write_is_no_error(http, six):
    assert ok(http.post(f"{six}/vectors", json={"vectors": []})) == {"ids": [], "count": 6}


@pytest.mark.parametrize("packed", [False, True])
def test_a_long_write_reads_back_page_by_page(http, create_index, packed):
    index, count = create_index(3), 25_000
    vectors = np.random.default_rng(0).normal(size=(count, 3))
    ids = [f'{i:05},"]\\' for i in range(count)]
    metadata = [{"n": i, "text": "}],{"} for i in range(count)]
    body = {"vectors": pack(vectors) if packed else vectors.tolist(), "ids": ids, "metadata": metadata}
    assert ok(http.post(f"{index}/vectors", json=body)) == {"ids": ids, "count": count}
    pages = [{"cursor": None}]
    while len(pages) == 1 or pages[-1]["cursor"]:
        request = {"limit": 10_000, "cursor": pages[-1]["cursor"], "packed": packed}
        pages.append(ok(http.post(f"{index}/vectors/list", json=request)))
    del pages[0]
    assert [page["total"] for page in pages] == [count] * 3
    assert [point_id for page in pages for point_id in page["ids"]] == ids
    assert [item for page in pages for item in page["metadata"]] == metadata
    read = np.concatenate([unpack(page["vectors"]) if packed else page["vectors"] for page in pages])
    assert np.array_equal(read, vectors)


def test_list_by_ids_and_filter(http, six):
    request = {"ids": [5, 99, 1, 5, 2, 0], "filter": {"label": 1}, "limit": 2}
    first = ok(http.post(f"{six}/vectors/list", json=request))
    assert (first["ids"], first["vectors"], first["total"]) == ([0, 1], [[2, 3], [5, 4]], 3)
    second = ok(http.post(f"{six}/vectors/list", json=request | {"cursor": first["cursor"]}))
    assert (second["ids"], second["metadata"], second["cursor"]) == ([5], [{"year": 2025, "label": 1}], None)
    assert ok(http.post(f"{six}/vectors/list", json={"limit": 6}))["cursor"] is None
    assert ok(http.post(f"{six}/vectors/list", json={"ids": []}))["total"] == 0
    assert ok(http.post(f"{six}/vectors/list"))["ids"] == [0, 1, 2, 3, 4, 5]
    refused(http.post(f"{six}/vectors/list", json={"cursor": "nonsense"}), 422, "cursor")
    refused(http.post(f"{six}/vectors/list", json={"limit": 10_001}), 422, "limit")


def test_an_empty_index_lists_nothing(http, create_index):
    index = create_index(3)
    empty = {"ids": [], "vectors": [], "metadata": [], "total": 0, "cursor": None}
    for request in ({}, {"ids": ["a"]}, {"ids": [1]}, {"filter": {"a": 1}}):
        assert ok(http.post(f"{index}/vectors/list", json=request)) == empty
    assert ok(http.post(f"{index}/vectors/list", json={"packed": True}))["vectors"]["shape"] == [0, 3]


def test_filter_operators(http, fill, subtests):
    metadata = [{"n": 1}, {"n": 1.0}, {"n": True}, {"n": "1"}, {"n": [1, 5]}, {}, {"n": 7, "a": {"b": "x"}}]
    index = fill([[i, 0] for i in range(7)], metadata=metadata)
    cases = [
        ({"n": 1}, [0, 1, 4]),
        ({"n": {"$eq": True}}, [2]),
        ({"n": {"$ne": 1}}, [2, 3, 5, 6]),
        ({"n": {"$gt": 1, "$lte": 5}}, [4]),
        ({"n": {"$in": ["1", 7]}}, [3, 6]),
        ({"n": {"$nin": [1, 7]}}, [2, 3, 5]),
        ({"n": {"$exists": False}}, [5]),
        ({"a.b": "x"}, [6]),
        ({"$or": [{"n": 7}, {"$and": [{"n": 1}, {"$not": {"n": 5}}]}]}, [0, 1, 6]),
    ]
    for where, ids in cases:
        with subtests.test(str(where)):
            assert ok(http.post(f"{index}/vectors/list", json={"filter": where}))["ids"] == ids
    for bad in ({"$or": []}, {"n": {"$near": 1}}, [], 0, ""):
        refused(http.post(f"{index}/vectors/list", json={"filter": bad}), 422, "filter")


def test_delete_by_ids_by_filter_and_by_both(http, six, contents):
    def deleted(**body):
        return ok(http.post(f"{six}/vectors/delete", json=body))["deleted"]

    assert deleted(ids=[]) == 0
    assert deleted(ids=[0, 0, 99]) == 1
    assert deleted(ids=[1, 2], filter={"label": 0}) == 1
    assert deleted(filter={"year": {"$gte": 2024}}) == 2
    assert contents(six)["ids"] == [1, 3]


def test_an_empty_selector_deletes_nothing(http, six):
    vague = [{}, {"filter": {}}, {"ids": None}, {"filter": None}, {"filtre": {"label": 1}}]
    halves = [{"ids": None, "filter": {"label": 1}}, {"ids": [1], "filter": None}, {"ids": [1], "filter": {}}]
    for body in vague + halves:
        refused(http.post(f"{six}/vectors/delete", json=body))
    assert ok(http.get(six))["count"] == 6
