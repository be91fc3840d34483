"""Writing, reading, listing and deleting points, through every door."""

import datetime

import numpy as np
import pytest

from tests.scenarios.brute_force import LABELS, METADATA, VECTORS, YEARS

ODD_IDS = ["a/b", "/", "a//", "a\nb", "a\n", "\r\n", "%", "%2F", "a b+c", "?#", ".", "..", "list", "7", "é😀", "\0"]


def test_a_point_reads_back_and_is_patched(door, shop):
    point = door.get(shop, np.int64(7))
    assert (point["id"], point["vector"].tolist(), point["label"]) == (7, VECTORS[7].tolist(), LABELS[7])
    assert point["metadata"] == METADATA[7] | {"label": LABELS[7]}
    patched = door.patch(shop, 7, {"price": None, "label": 1.0, "tags": {"new": True}})
    assert patched["metadata"] == {"year": YEARS[7], "label": 1.0, "tags": {"new": True}}


def test_a_write_changes_only_what_it_gives(door, shop):
    written = door.write(shop, ids=[3, 4], labels=["new", None])
    assert (written["ids"].tolist(), written["count"]) == ([3, 4], 60)
    point = door.get(shop, 3)
    assert (point["vector"].tolist(), point["label"]) == (VECTORS[3].tolist(), "new")
    assert door.write(shop, [[1, 2, 3]])["ids"].tolist() == [60]


def test_any_text_is_an_id(door):
    door.create("odd", 1)
    door.write("odd", [[row] for row in range(len(ODD_IDS))], ids=ODD_IDS)
    for row, text in enumerate(ODD_IDS):
        assert door.get("odd", text)["vector"].tolist() == [row]
        assert door.patch("odd", text, {"row": row})["id"] == text
    assert door.list_points("odd")["ids"].tolist() == sorted(ODD_IDS)


def test_ids_and_metadata_keep_64_bits(door):
    ids = [-(2**63), 2**53 + 1, 2**63 - 1]
    door.create("big", 1)
    door.write("big", [[0], [1], [2]], ids=ids, labels=ids, metadata=[{"day": datetime.date(2024, 2, 29)}] * 3)
    assert door.get("big", ids[1])["metadata"] == {"day": "2024-02-29", "label": ids[1]}
    found = door.query_batch("big", [[0]], include=["label"])
    assert found["ids"].tolist() == found["labels"].tolist() == [ids]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arrays_are_taken_in_any_layout(door, dtype):
    door.create("t", 3, dtype=dtype)
    frozen = VECTORS.astype(dtype)
    frozen.flags.writeable = False
    whole = VECTORS.round()
    layouts = [np.asfortranarray(VECTORS), VECTORS[::-1], VECTORS.astype(">f8"), frozen, whole.astype(np.int8)]
    for vectors in layouts:
        door.write("t", vectors, ids=np.arange(120)[::2])
        assert (door.list_points("t")["vectors"].astype(dtype) == vectors.astype(dtype)).all()
        assert door.query("t", vectors[5], k=1)["neighbors"][0]["distance"] < 1e-6
        assert door.query_batch("t", vectors, k=1)["distances"].max() < 1e-6


def test_the_callers_arrays_are_its_own(door):
    door.create("t", 3)
    vectors, ids = VECTORS.copy(), np.arange(60)
    written = door.write("t", vectors, ids=ids)
    assert (vectors == VECTORS).all()
    assert not np.shares_memory(written["ids"], ids)
    page, found = door.list_points("t"), door.query_batch("t", vectors, include=["vector"])
    for array in (vectors, ids, written["ids"], page["ids"], page["vectors"], found["ids"], found["vectors"]):
        if array.flags.writeable:
            array[:] = 0
    page = door.list_points("t")
    assert (page["ids"].tolist(), page["vectors"].tolist()) == (list(range(60)), VECTORS.tolist())


def test_pages_follow_their_cursor(door, shop):
    matching, where = np.flatnonzero(YEARS > 2003), {"year": {"$gt": 2003}}
    first = door.list_points(shop, filter=where, limit=20)
    second = door.list_points(shop, filter=where, cursor=first["cursor"])
    assert [*first["ids"], *second["ids"]] == matching.tolist()
    assert (first["total"], second["cursor"]) == (len(matching), None)
    [page] = door.pages(shop, ids=[9, 2, 1000])
    assert (page["vectors"] == VECTORS[[2, 9]]).all()
    sample = door.tested.list_points(shop, sample=True, limit=5)
    assert sample["vectors"].tolist() == VECTORS[sample["ids"]].tolist() != []


def test_deleting_by_ids_by_filter_and_by_both(door, shop):
    assert door.delete(shop, np.array([0, 1, 1000])) == 2
    assert door.delete(shop, range(10), filter={"year": 2002}) == 2
    assert door.delete(shop, filter={"year": {"$in": {2003}}}) == (YEARS == 2003).sum()
    assert door.delete(shop, []) == 0
    assert door.describe(shop)["count"] == 56 - (YEARS == 2003).sum()


@pytest.mark.parametrize("nothing", [[], np.empty((0, 3)), np.empty((0, 3), np.float32)])
def test_writing_no_rows_changes_nothing(door, nothing):
    door.create("empty", 3)
    written, page = door.write("empty", nothing), door.list_points("empty")
    assert (len(written["ids"]), written["count"]) == (0, 0)
    assert (len(page["ids"]), len(page["vectors"]), page["metadata"], page["total"]) == (0, 0, [], 0)
    assert door.write("empty", [[1, 2, 3]], ids=["a"])["ids"].tolist() == ["a"]
    assert door.write("empty", nothing, ids=[])["count"] == 1
    assert len(door.list_points("empty", ids=[])["ids"]) == 0
