"""A feature's name in filters, conditions and patches, through every door."""

import pytest

from knnd.errors import ConflictError, InvalidInputError
from tests.api.answers import ids_of

CARS = [
    {"state": "free", "fuel": 0.1, "van": True},
    {"state": "free", "fuel": 0.7, "van": False},
    {"state": "busy", "fuel": None, "van": False},
    {"state": "busy", "fuel": 0.9, "van": True},
]


@pytest.fixture
def cars(door):
    door.create("cars", 3, features=list(CARS[0]), categorical=["state"], missing="impute", dtype="float32")
    door.write("cars", records=CARS)
    return "cars"


def matching(door, name, where):
    return door.list_points(name, filter=where, include=[])["ids"].tolist()


def test_a_filter_reads_a_numeric_feature(door, cars):
    for where, ids in [
        ({"fuel": {"$gt": 0.1}}, [1, 3]),
        ({"fuel": {"$lte": 0.7}}, [0, 1]),
        ({"fuel": 0.7}, [1]),  # The gap holds this median, and is null all the same.
        ({"fuel": {"$ne": 0.7}}, [0, 2, 3]),
        ({"fuel": {"$in": [0.1, None, "0.9"]}}, [0, 2]),
        ({"fuel": {"$gt": "0"}}, []),
        ({"fuel": {"$lt": 1e300}}, [0, 1, 3]),
        ({"fuel": {"$exists": False}}, [2]),
        ({"fuel": {"$exists": True}, "van": False}, [1]),
        ({"$id": {"$in": [0, 1]}, "van": True, "state": "free"}, [0]),
    ]:
        assert matching(door, cars, where) == ids, where
    found = door.query(cars, record=CARS[0], filter={"fuel": {"$gte": 0.5}})
    assert ids_of(found) == [1, 3]
    with pytest.raises(ConflictError):
        door.write(cars, ids=[0], labels=["far"], if_={"fuel": {"$gte": 0.5}})
    assert door.delete(cars, filter={"fuel": None}) == 1


def test_metadata_of_a_numeric_features_name_comes_first(door, cars):
    door.patch(cars, 3, {"fuel": "unknown"})
    assert matching(door, cars, {"fuel": {"$gt": 0.5}}) == [1]
    assert matching(door, cars, {"fuel": "unknown"}) == [3]


def test_a_category_cannot_be_set_as_metadata(door, cars):
    claim, free = {"state": "busy"}, {"state": "free"}
    for change in (
        lambda: door.update(cars, claim, ids=[0], filter=free),
        lambda: door.patch(cars, 0, claim),
        lambda: door.write(cars, ids=[0], metadata=[claim], if_=free),
        lambda: door.write(cars, ids=[0], metadata=[claim], merge=True),
    ):
        with pytest.raises(InvalidInputError, match="write the point's record"):
            change()
    assert door.get(cars, 0)["metadata"] == {}
    answers = [door.write(cars, records=[CARS[0] | claim], ids=[0], if_=free, on_conflict="skip") for _ in range(2)]
    assert [len(answer["ids"]) for answer in answers] == [1, 0]


def test_a_merge_takes_the_label_columns_name_as_a_patch_does(door, tmp_path):
    (file := tmp_path / "pets.csv").write_text("mass,species\n4,cat\n30,dog\n")
    door.import_file("pets", file, label="species")
    door.write("pets", ids=[0, 1], metadata=[{"species": "lynx"}, None], merge=True, if_={"species": {"$ne": "lynx"}})
    assert door.list_points("pets")["metadata"] == [{"label": "lynx"}, {"label": "dog"}]
