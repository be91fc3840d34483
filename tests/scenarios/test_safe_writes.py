"""Replacement, merging, conditions, updates, expiry and idempotency keys."""

import time

import numpy as np
import pytest

from knnd.errors import ConflictError, InvalidInputError, NotFoundError
from tests.api.answers import ids_of


@pytest.fixture
def docs(door):
    door.create("docs", 1)
    metadata = [{"doc": "a", "v": 1, "tags": {"x": 1}}, {"doc": "a", "v": 1}, {"doc": "b", "v": 5}]
    door.write("docs", [[1], [2], [3]], ids=["a1", "a2", "b1"], metadata=metadata)
    return "docs"


def stored(door, name):
    page = door.list_points(name)
    return dict(zip(page["ids"].tolist(), page["metadata"], strict=True))


def test_replace_deletes_the_matches_that_it_does_not_name(door, docs):
    before = door.describe(docs)["sequence"]
    result = door.write(docs, [[4], [5]], ids=["a1", "a3"], metadata=[{"doc": "a"}] * 2, replace={"doc": "a"})
    assert (result["deleted"], result["count"], door.describe(docs)["sequence"]) == (1, 3, before + 1)
    assert list(stored(door, docs)) == ["a1", "a3", "b1"]
    assert door.write(docs, [], ids=[], replace={"doc": "a"})["deleted"] == 2
    assert list(stored(door, docs)) == ["b1"]


def test_replace_keeps_the_points_that_it_skips(door, docs):
    options = {"replace": {"doc": "a"}, "only": "new", "on_conflict": "skip"}
    result = door.write(docs, [[4]], ids=["a1"], **options)
    assert (result["ids"].tolist(), result["skipped"].tolist(), result["deleted"]) == ([], ["a1"], 1)
    assert door.get(docs, "a1")["vector"].tolist() == [1]


def test_merge_patches_each_points_metadata(door, docs):
    patches = [{"v": None, "tags": {"y": 2}}, None, {"new": True, "gone": None}]
    door.write(docs, [[7], [8], [9]], ids=["a1", "a2", "c1"], metadata=patches, labels=[1, 2, 3], merge=True)
    assert stored(door, docs) == {
        "a1": {"doc": "a", "tags": {"x": 1, "y": 2}, "label": 1},
        "a2": {"doc": "a", "v": 1, "label": 2},
        "b1": {"doc": "b", "v": 5},
        "c1": {"new": True, "label": 3},
    }


@pytest.mark.parametrize(
    ("condition", "failing"),
    [
        ({"only": "new"}, ["a1", "b1"]),
        ({"only": "existing"}, ["c1"]),
        ({"if_": {"doc": "a"}}, ["b1"]),
        ({"if": {"owner": {"$exists": True}}}, ["a1", "b1"]),
        ({"if_newer": "v"}, ["b1"]),
    ],
)
def test_a_failed_condition_refuses_the_write_or_skips_the_point(door, docs, condition, failing):
    before, ids = stored(door, docs), ["a1", "c1", "b1"]
    write = {"vectors": [[7], [8], [9]], "ids": ids, "metadata": [{"v": 5}] * 3, **condition}
    with pytest.raises(ConflictError, match=", ".join(map(repr, failing))) as caught:
        door.write(docs, **write, replace={"doc": "a"})
    assert (caught.value.code, stored(door, docs)) == ("condition_failed", before)
    result = door.write(docs, **write, on_conflict="skip")
    written = [each for each in ids if each not in failing]
    assert (result["ids"].tolist(), result["skipped"].tolist()) == (written, failing)
    assert stored(door, docs) == before | {each: {"v": 5} for each in written}


def test_only_existing_needs_no_vector_for_what_it_skips(door, docs):
    result = door.write(docs, ids=["z", "a1"], labels=["x", "y"], only="existing", on_conflict="skip")
    assert (result["skipped"].tolist(), door.get(docs, "a1")["label"]) == (["z"], "y")
    with pytest.raises(InvalidInputError, match=r"ids\[1\] is a new point"):
        door.write(docs, ids=["a1", "z"], labels=["x", "y"], only="new", on_conflict="skip")


def test_if_newer_compares_as_filters_do(door):
    pairs = [
        (2**62, 2**62 + 1, True),
        (1.5, 2, True),
        (2, 2.0, False),
        (None, 0, True),
        ("a", "b", True),
        ("2026-01-01T12:00:00+02:00", "2026-01-01T11:00:00Z", True),
        ("2026-01-01T12:00:00.5Z", "2026-01-01T12:00:00Z", False),
        ("1", 2, False),
        (False, 1, False),
    ]
    door.create("pings", 1)
    ids = list(range(len(pairs)))
    door.write("pings", np.zeros((len(ids), 1)), metadata=[{"at": {"t": old}} for old, _, _ in pairs])
    metadata = [{"at": {"t": new}} for _, new, _ in pairs]
    result = door.write("pings", ids=ids, metadata=metadata, if_newer="at.t", on_conflict="skip")
    assert result["ids"].tolist() == [row for row, pair in enumerate(pairs) if pair[2]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"replace": {}}, "replace may not be"),
        ({"replace": {"dco": {"$ne": "b"}}}, "no point has the metadata field 'dco'"),
        ({"replace": {"doc": {"$is": 1}}}, r"replace.doc.\$is"),
        ({"if_": [1]}, "if must be an object"),
        ({"if_newer": "v"}, r"metadata\[0\] needs a number or a string"),
        ({"ttl": 0}, "ttl"),
        ({"only": "old"}, "only"),
        ({"idempotency_key": "a\nb"}, "printable ASCII"),
    ],
)
def test_bad_options_change_nothing(door, docs, options, words):
    before = stored(door, docs)
    with pytest.raises(InvalidInputError, match=words):
        door.write(docs, [[0]], ids=["a1"], metadata=[{}], **options)
    assert stored(door, docs) == before


def test_update_is_a_compare_and_set(door, docs):
    assert door.update(docs, {"owner": "me"}, ids=["a1", "a1", "z"], filter={"owner": None}) == 1
    assert door.update(docs, {"owner": "you"}, ids=["a1"], filter={"owner": None}) == 0
    assert door.update(docs, {"v": None}, filter={"doc": "a"}) == 2
    assert stored(door, docs)["a1"] == {"doc": "a", "tags": {"x": 1}, "owner": "me"}
    assert door.get(docs, "a1")["vector"].tolist() == [1]
    for selector in ({}, {"filter": {}}, {"filter": {"onwer": None}}):
        with pytest.raises(InvalidInputError):
            door.update(docs, {"owner": "all"}, **selector)


def test_a_repeat_gets_the_first_answer_and_changes_nothing(door):
    door.create("a", 1)
    calls = [
        lambda: door.write("a", [[1], [2]], idempotency_key="1")["ids"].tolist(),
        lambda: door.write("a", [[3]], idempotency_key="2")["count"],
        lambda: door.write("a", [[4], [5]], ids=[0, 9], only="new", on_conflict="skip", idempotency_key="3")["skipped"],
        lambda: door.update("a", {"n": 1}, ids=[1, 20], idempotency_key="4"),
        lambda: door.delete("a", [20], idempotency_key="5"),
        lambda: door.delete("a", [2], idempotency_key="6"),
    ]
    for _ in range(2):
        assert [np.asarray(call()).tolist() for call in calls] == [[0, 1], 3, [0], 1, 0, 1]
        door.write("a", [[6], [7]], ids=[2, 20], only="new", on_conflict="skip")
    assert stored(door, "a") == {0: {}, 1: {"n": 1}, 2: {}, 9: {}, 20: {}}
    with pytest.raises(InvalidInputError, match="another request"):
        door.write("a", [[1], [3]], idempotency_key="1")


def test_points_expire(door):
    assert door.create("a", 1, ttl=0.05)["ttl"] == 0.05
    door.write("a", [[1]], ttl=3600)
    door.write("a", [[2]], ttl="none")
    door.write("a", [[2.5]], ids=[1])
    for each in (door.tested, door.reference):
        each.write("a", [[3]])
    time.sleep(1.05)
    assert ids_of(door.query("a", [3])) == [1, 0]
    with pytest.raises(NotFoundError):
        door.get("a", 2)
    assert door.configure("a", ttl="none")["ttl"] is None
