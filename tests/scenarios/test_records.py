"""Records, categories and gaps through every door."""

import numpy as np
import pandas as pd
import pytest

from knnd.errors import InvalidInputError

FEATURES = ["mass", "island", "tame"]
BIRDS = [
    {"mass": 10, "island": "Dream", "tame": True},
    {"mass": 30, "island": "Biscoe", "tame": False},
    {"mass": None, "island": "Dream", "tame": False},
    {"mass": 80, "island": None, "tame": True},
]


@pytest.fixture
def birds(door):
    door.create("birds", 3, features=FEATURES, categorical=["island"], missing="impute")
    door.write("birds", records=BIRDS, labels=["a", "b", "c", "d"], metadata=[{"age": age} for age in range(4)])
    return "birds"


def distances(door, name, record):
    return {each["id"]: each["distance"] for each in door.query(name, record=record)["neighbors"]}


def test_records_become_vectors_and_read_back_as_written(door, birds):
    described = door.describe(birds)
    assert (described["dimension"], described["medians"]) == (5, [30, None, 0.5])
    assert [each["value"] for each in described["categories"]] == ["Biscoe", "Dream", None]
    page = door.list_points(birds)
    assert page["vectors"].tolist() == [[10, 1, 0, 1, 0], [30, 0, 1, 0, 0], [30, 0, 0, 1, 0], [80, 1, 0, 0, 1]]
    assert page["records"] == BIRDS
    assert door.get(birds, 2)["record"] == door.patch(birds, 2, {"seen": True})["record"] == BIRDS[2]
    door.write(birds, ids=[2], labels=["e"])
    assert door.get(birds, 2)["record"] == BIRDS[2]


def test_a_record_stands_wherever_a_vector_does(door, birds):
    asked = [{"tame": 0, " MASS": 31, "island": "Biscoe", "note": [1]}, BIRDS[3]]
    assert door.classify(birds, record=asked[0], k=1)["label"] == door.classify(birds, asked[0], k=1)["label"] == "b"
    assert door.regress(birds, record=BIRDS[2], k=1, target="age")["value"] == 2
    assert door.query_batch(birds, records=asked, k=1)["ids"].tolist() == [[1], [3]]
    assert door.classify_batch(birds, asked, k=1)["labels"].tolist() == ["b", "d"]
    assert door.regress_batch(birds, records=asked, k=1, target="age")["values"].tolist() == [1, 3]
    assert door.evaluate(birds, records=asked, labels=["b", "a"], k=[1], scale=["none"])["best"]["score"] == 0.5
    labelled = [record | {"label": label} for record, label in zip(asked, "bd", strict=True)]
    assert door.evaluate(birds, records=labelled, k=[1], scale=["none"])["best"]["score"] == 1
    assert door.query_batch(birds, records=[])["ids"].size == 0


def test_an_unseen_category_is_equally_far_from_all_until_it_is_written(door):
    door.create("kinds", 1, features=["kind"], categorical=["kind"])
    door.write("kinds", records=[{"kind": "a"}, {"kind": 4}])
    assert distances(door, "kinds", {"kind": "new"}) == {0: 1, 1: 1}
    door.write("kinds", records=[{"kind": "new"}])
    assert distances(door, "kinds", {"kind": "new"}) == {2: 0, 0: 2**0.5, 1: 2**0.5}
    assert distances(door, "kinds", {"kind": "4"})[1] == distances(door, "kinds", {"kind": 4.0})[1] == 0


def test_scale_leaves_categories_alone_and_fitting_again_loses_nothing(door, birds):
    assert door.configure(birds, scale="minmax")["divisors"] == [70, 1, 1, 1, 1]
    later = [{"mass": 90, "island": "Torgersen", "tame": None}, {"mass": 99, "island": "Dream", "tame": 1}]
    door.write(birds, records=later)
    described = door.describe(birds)
    assert (described["medians"][0], described["divisors"]) == (30, [70] + [1] * (described["dimension"] - 1))
    assert door.configure(birds, missing="impute")["medians"] == [80, None, 1]
    assert door.get(birds, 2)["vector"][0] == 80
    assert door.configure(birds, categorical=["tame", "island"])["divisors"][:2] == [89, 1]
    assert door.configure(birds, categorical=["island"], scale=[2, 4])["divisors"] == [2, 4, 1, 1, 1, 1]
    assert door.list_points(birds)["records"] == BIRDS + later


def test_other_keys_of_a_written_record_are_metadata(door):
    door.create("plain", 2, features=["x", "y"])
    door.write("plain", records=[{"y": 2, "x": 1, "label": "a", "year": 1}], metadata=[{"year": 2, "kind": "k"}])
    door.write("plain", records=[{"y": 3, "x": 1}], ids=[0])
    point = door.get("plain", 0)
    assert (point["record"], point["metadata"]) == ({"x": 1, "y": 3}, {"label": "a", "year": 2, "kind": "k"})
    door.write("plain", records=[{"y": 4, "x": 1}, {"y": 5, "x": 1, "year": 3}], ids=[0, 1])
    assert door.list_points("plain")["metadata"] == [point["metadata"], {"year": 3}]


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("Dream", [0, 2]),
        ("Atlantis", []),
        (None, [3]),
        ({"$nin": ["Dream", None]}, [1]),
        ({"$lt": "C"}, [1]),
        ({"$exists": True}, [0, 1, 2]),
    ],
)
def test_a_filter_reaches_a_category(door, birds, condition, ids):
    found = door.query(birds, BIRDS[0], filter={"island": condition})["neighbors"]
    assert sorted(each["id"] for each in found) == ids
    assert door.delete(birds, filter={"island": condition}) == len(ids)


def test_neighbours_have_records_with_their_vectors(door, birds):
    assert door.query(birds, BIRDS[2], k=1, include=["vector"])["neighbors"][0]["record"] == BIRDS[2]
    assert door.query_batch(birds, BIRDS, k=1, include=["vector"])["records"][:, 0].tolist() == BIRDS


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"mass": 1, "tame": 1}, "lacks the feature 'island'"),
        ({"mass": "1", "island": "a", "tame": 1}, "needs a finite number or a boolean for 'mass'"),
        ({"mass": 1, "island": ["a"], "tame": 1}, "needs a string, a finite number or a boolean for 'island'"),
        ({"mass": None, "island": "a", "tame": 1}, "has no value for 'mass'"),
        ({"mass": 1, "island": None, "tame": 1}, "has no value for 'island'"),
        ({"mass": 1e200, "island": "a", "tame": 1}, "has a value that is not finite or is beyond"),
        ([1, "a", 1], "must be an object"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_stored(door, record, words):
    door.create("strict", 3, features=FEATURES, categorical=["island"])
    door.write("strict", records=BIRDS[:1])
    before = door.describe("strict")["categories"]
    with pytest.raises(InvalidInputError, match=f"^record {words}"):
        door.query("strict", record=record)
    for call in (door.write, door.query_batch):
        with pytest.raises(InvalidInputError, match=rf"^records\[1\] {words}"):
            call("strict", records=[BIRDS[1], record])
    assert (door.describe("strict")["count"], door.describe("strict")["categories"]) == (1, before)


def test_a_frame_is_encoded_by_its_column_names(door, birds):
    frame = pd.DataFrame(BIRDS).assign(other=1)[["other", "tame", "island", "mass"]]
    assert door.classify_batch(birds, frame, k=1)["labels"].tolist() == ["a", "b", "c", "d"]
    assert door.classify_batch(birds, frame.to_dict("records"), k=1)["labels"].tolist() == ["a", "b", "c", "d"]
    assert door.classify(birds, frame.iloc[2], k=1)["label"] == "c"
    door.write(birds, records=frame, ids=[4, 5, 6, 7])
    page = door.list_points(birds, ids=[4, 5, 6, 7])
    assert (page["records"], page["metadata"]) == (BIRDS, [{"other": 1}] * 4)


def test_the_first_frame_written_names_the_features(door):
    door.create("named", 2)
    frame = pd.DataFrame({"x": [0.0, 9], "y": [9.0, 0]})
    door.write("named", frame, labels=["high", "wide"])
    assert door.describe("named")["features"] == ["x", "y"]
    assert door.classify_batch("named", frame[["y", "x"]], k=1)["labels"].tolist() == ["high", "wide"]
    with pytest.raises(InvalidInputError, match="differs from the index's features"):
        door.write("named", np.ones((1, 2)), features=["y", "x"])
