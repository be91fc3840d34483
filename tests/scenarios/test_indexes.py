"""Whole indexes and their files, through every door."""

import io

import numpy as np
import pytest

from knnd.errors import ConflictError, NotFoundError
from tests.scenarios.brute_force import QUERIES, VECTORS, nearest

TABLE = "key,width,height,kind\na,1,2,cat\nb,3,NA,dog\nc,5,6.5,dog\n"


def test_an_index_is_created_listed_changed_and_dropped(door):
    assert door.ready() is True
    assert door.indexes() == []
    created = door.create("b", 2, metric="minkowski", p=3, features=("x", "y"), k=np.int64(3))
    assert (created["p"], created["features"], created["k"], created["count"]) == (3.0, ["x", "y"], 3, 0)
    assert door.create("a.1", 4, metric="cosine")["dtype"] == "float32"
    assert [index["name"] for index in door.indexes()] == ["a.1", "b"]
    assert door.configure("b", weights="distance", scale=np.array([1, 2.5]))["divisors"] == [1.0, 2.5]
    assert door.describe("b")["weights"] == "distance"
    assert door.drop("b") is None
    with pytest.raises(NotFoundError):
        door.describe("b")


def test_a_scale_is_fitted_to_the_points(door, shop):
    deviations = VECTORS.std(axis=0)
    assert door.configure(shop, scale="standard")["divisors"] == pytest.approx(deviations)
    rows, distances = nearest(QUERIES[0] / deviations, 5, vectors=VECTORS / deviations)
    found = door.query_batch(shop, QUERIES[:1], k=5)
    assert found["ids"][0].tolist() == rows.tolist()
    assert found["distances"][0] == pytest.approx(distances)


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_the_tree_holds_every_point(door, shop, algorithm):
    door.configure(shop, algorithm=algorithm, leaf_size=8)
    assert door.wait_until_built(shop)["plan"]["algorithm"] == algorithm
    root = door.tree(shop, 1)["root"]
    assert root["size"] == sum(child["size"] for child in root["children"]) == len(VECTORS)


def test_a_file_is_previewed_and_imported(door, tmp_path):
    (path := tmp_path / "pets.csv").write_text(TABLE)
    options = {"id": "key", "label": -1, "missing": "skip", "features": ("height", "width"), "header": True}
    assert door.import_file("pets", path, preview=True, **options)["rows"][0] == ["a", "1", "2", "cat"]
    assert door.indexes() == []
    result = door.import_file("pets", str(path), k=1, **options)
    assert (result["imported"], result["skipped"], result["dimension"]) == (2, 1, 2)
    point = door.get("pets", "c")
    assert (point["vector"].tolist(), point["label"]) == ([6.5, 5], "dog")
    assert path.read_text() == TABLE


@pytest.mark.parametrize("name", ["a*.csv", "it's [1].csv", "table.gz", "year=2020/t.csv"])
def test_the_name_of_a_file_means_nothing(door, tmp_path, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("x,y\n1,2\n")
    for other in ("ab.csv", "it's 1.csv"):
        (tmp_path / other).write_text("x,y\n3,4\n5,6\n")
    door.import_file("t", path)
    assert door.list_points("t")["vectors"].tolist() == [[1, 2]]


def test_an_imported_array_does_not_follow_its_file(door, tmp_path):
    np.save(path := tmp_path / "points.npy", VECTORS)
    door.import_file("points", path)
    np.load(path, mmap_mode="r+")[:] = 0
    assert (door.list_points("points")["vectors"] == VECTORS).all()


def test_a_stream_is_imported_from_where_it_stands(door):
    stream = io.BytesIO(b"skipped\nx,y\n1,2\n")
    stream.readline()
    assert door.tested.import_file("t", stream)["imported"] == 1
    assert door.tested.get("t", 0)["vector"].tolist() == [1, 2]


def test_a_backup_is_restored(door, shop, tmp_path):
    assert door.snapshot(shop) is None
    door.backup(shop, path := tmp_path / "shop.knnd")
    assert door.restore("copy", path)["count"] == len(VECTORS)
    door.delete("copy", [0])
    with pytest.raises(ConflictError):
        door.restore("copy", path)
    before = door.describe("copy")["sequence"]
    assert door.restore("copy", path, replace=True)["sequence"] > before
    assert (door.list_points("copy")["vectors"] == VECTORS).all()


def test_an_empty_index_is_restored(door, tmp_path):
    door.create("empty", 2)
    assert door.tree("empty")["root"]["size"] == 0
    door.backup("empty", path := tmp_path / "empty.knnd")
    assert door.restore("copy", path)["count"] == 0
