"""Every operation against a real server, through the blocking and the asynchronous client."""

import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from knnd import Client
from knnd.client import PartialWriteError
from knnd.errors import ConflictError, InvalidInputError, NotFoundError
from tests.scenarios.doors import Awaited

POINTS = np.array([[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]])
LABELS = [1, 1, 0, 0, 1, 1]


@pytest.fixture(params=[Client, Awaited], ids=["blocking", "asynchronous"])
def client(request, server):
    """Its requests are small, so that modest inputs take several."""
    with request.param(server.url, chunk_bytes=20_000) as client:
        yield client


@pytest.fixture
def empty(client, new_name):
    return client.create(new_name(), 2)["name"]


@pytest.fixture
def example(client, empty):
    client.write(empty, POINTS, labels=LABELS, metadata=[{"x": x, "y": y} for x, y in POINTS])
    return empty


def test_an_index_from_creation_to_drop(client, new_name):
    name = new_name()
    assert client.ready()
    assert client.create(name, 3, metric="manhattan", scale=np.array([1.0, 2, 3]))["divisors"] == [1, 2, 3]
    assert client.configure(name, k=3)["k"] == client.wait_until_built(name)["k"] == 3
    assert name in [index["name"] for index in client.indexes()]
    with pytest.raises(ConflictError):
        client.create(name, 3)
    client.drop(name)
    with pytest.raises(NotFoundError, match=name):
        client.describe(name)


def test_single_searches(client, example):
    assert [each["id"] for each in client.query(example, np.array([3, 4.5]), k=3)["neighbors"]] == [0, 1, 3]
    assert client.query(example, id=np.int64(4), k=1)["neighbors"][0]["id"] == 5
    assert client.classify(example, [3, 4.5], k=3)["probabilities"][0] == {"label": 1, "probability": 2 / 3}
    assert client.regress(example, [3, 4.5], k=2, target=["x", "y"])["value"] == [3.5, 3.5]
    assert client.tree(example)["root"]["size"] <= 6


def test_large_inputs_are_cut_and_joined_in_order(client, empty):
    random = np.random.default_rng(0)
    points, queries, reports = random.random((12_000, 2)), random.random((1_900, 2)), []
    written = client.write(empty, points, labels=np.arange(12_000) % 7, progress=lambda *report: reports.append(report))
    assert written["ids"].tolist() == list(range(12_000))
    assert len(reports) > 1 and reports[-1] == (12_000, 12_000)
    np.testing.assert_array_equal(np.concatenate([page["vectors"] for page in client.pages(empty)]), points)
    sample = client.list_points(empty, limit=500, sample=True, filter={"label": 3})
    assert (len(set(sample["ids"])), sample["total"], sample["cursor"]) == (500, 1_714, None)
    assert (sample["ids"] % 7 == 3).all() and 5_500 < sample["ids"].mean() < 6_500

    nearest = np.array([((points - query) ** 2).sum(axis=1).argmin() for query in queries])
    found = client.query_batch(empty, queries, k=2, include=["vector", "label", "metadata"])
    assert found["ids"].shape == found["distances"].shape == found["metadata"].shape == (1_900, 2)
    np.testing.assert_array_equal(found["ids"][:, 0], nearest)
    np.testing.assert_array_equal(found["vectors"], points[found["ids"]])
    np.testing.assert_array_equal(found["labels"], found["ids"] % 7)
    votes = client.classify_batch(empty, queries, k=1, include=["probabilities"])
    np.testing.assert_array_equal(votes["labels"], nearest % 7)
    np.testing.assert_array_equal(votes["classes"][votes["probabilities"].argmax(axis=1)], nearest % 7)
    np.testing.assert_array_equal(client.regress_batch(empty, queries, k=1)["values"], nearest % 7)


def test_rows_without_neighbours(client, example):
    queries = [[2, 3], [100, 100]]
    assert [row.tolist() for row in client.query_batch(example, queries, radius=1)["ids"]] == [[0], []]
    assert client.classify_batch(example, queries, radius=1)["labels"].tolist() == [1, None]
    values = client.regress_batch(example, queries, radius=1, target=["x", "y"])["values"]
    np.testing.assert_array_equal(values, [[2, 3], [np.nan, np.nan]])
    assert len(client.query_batch(example, np.empty((0, 2)))["ids"]) == 0


def test_a_failed_write_says_where_and_how_much_is_stored(client, empty):
    points = np.ones((5_000, 2))
    points[4_321, 1] = np.nan
    with pytest.raises(PartialWriteError, match=r"vectors\[4321\].*the first \d+ of 5000 rows were stored") as caught:
        client.write(empty, points)
    assert 0 < caught.value.stored == client.describe(empty)["count"]
    assert isinstance(caught.value.__cause__, InvalidInputError)
    with pytest.raises(InvalidInputError, match=r"vectors\[4321\]"):
        client.query_batch(empty, points)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"vectors": np.ones((5_000, 2)), "ids": [*range(4_999), 3]}, "3 more than once"),
        ({"vectors": np.ones((5_000, 2)), "labels": [1] * 4_999}, "labels has 4999"),
        ({"vectors": [[1, 2], [3]]}, "all of one length"),
        ({"vectors": [1, 2]}, "shape"),
        ({"vectors": [[1, 2]], "ids": "a"}, "must be a list"),
        ({"vectors": [[1, 2]], "metadata": [{"a": np.inf}]}, "NaN or infinity"),
    ],
)
def test_bad_columns_store_nothing(client, empty, columns, cause):
    with pytest.raises(InvalidInputError, match=cause):
        client.write(empty, **columns)
    assert client.describe(empty)["count"] == 0


def test_nan_never_becomes_an_absent_option(client, example):
    with pytest.raises(InvalidInputError, match="radius holds NaN"):
        client.query(example, [1, 1], radius=np.nan)
    with pytest.raises(InvalidInputError, match="filter holds NaN"):
        client.delete(example, filter={"z": np.nan})


def test_any_string_is_an_id(client, empty):
    ids = ["007", "a/b", "x ", "list", "é?#", ".", "..", "%41"]
    client.write(empty, np.ones((8, 2), np.float32), ids=np.array(ids))
    assert [client.get(empty, each)["id"] for each in ids] == ids
    assert client.patch(empty, "..", {"a": 1})["metadata"] == {"a": 1}
    assert client.query_batch(empty, ids=["007"], k=2)["ids"].tolist() == [["a/b", "x "]]
    assert client.delete(empty, ids[:3]) == 3
    assert client.list_points(empty, filter={"a": 1})["ids"].tolist() == [".."]
    with pytest.raises(InvalidInputError):
        client.drop(f"{empty}/vectors/list")


def test_files(client, new_name, tmp_path):
    name, copy, table = new_name(), new_name(), b"a,b,kind\n1,2,x\n1,3,x\n8,9,y\n9,9,y\n"
    assert client.import_file(name, io.BytesIO(table), label=-1)["imported"] == 4
    (tmp_path / "more.csv.gz").write_bytes(gzip.compress(table))
    with gzip.open(tmp_path / "more.csv.gz") as unpacked:
        assert client.import_file(name, unpacked, label="kind", mode="append")["count"] == 8
    assert client.evaluate(name, k=[1], vectors=np.array([[0, 0]]), labels=np.array(["x"]))["best"]["score"] == 1
    client.snapshot(name)
    client.backup(name, tmp_path / "backup")
    with pytest.raises(NotFoundError):
        client.backup("absent", tmp_path / "backup")
    assert client.restore(copy, tmp_path / "backup")["count"] == 8
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "more.csv.gz"]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_named_columns_are_matched_to_the_features(client, new_name, table):
    name = client.create(new_name(), 2, features=["x", "y"], k=1)["name"]
    shuffled = table({" Y": POINTS[:, 1], "columns": list("abcdef"), "x": POINTS[:, 0]})
    client.write(name, shuffled, labels=LABELS)
    assert client.list_points(name)["vectors"].tolist() == POINTS.tolist()
    assert client.query_batch(name, shuffled, k=1)["ids"].ravel().tolist() == list(range(6))
    assert client.classify_batch(name, shuffled)["labels"].tolist() == LABELS
    assert client.regress_batch(name, shuffled)["values"].tolist() == LABELS
    assert client.evaluate(name, vectors=shuffled, labels=LABELS, k=[1])["best"]["score"] == 1
    assert client.query(name, pd.Series({"y": 1, "x": 8}), k=1)["neighbors"][0] == {"id": 4, "distance": 0, "label": 1}
    for names, cause in ((["x", "z"], "'y'.* no columns"), (["x", "X", "y"], "'x'.* 2 columns")):
        with pytest.raises(InvalidInputError, match=cause):
            client.write(name, table({column: [1.0] for column in names}))
    assert client.describe(name)["count"] == 6


def test_columns_count_by_position_where_one_side_has_no_names(client, empty):
    client.write(empty, pd.DataFrame({"y": [1], "x": [2]}))
    client.configure(empty, features=["x", "y"])
    client.write(empty, pd.DataFrame([[3, 4]]))
    assert client.list_points(empty)["vectors"].tolist() == [[1, 2], [3, 4]]


def test_a_refused_upload_is_not_sent(client, example):
    for upload in (client.import_file, client.restore):
        file = io.BytesIO(b"1,2\n")
        with pytest.raises(ConflictError):
            upload(example, file)
        assert file.tell() == 0


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "npy"])
def test_a_file_of_unknown_size_is_imported(client, example, format):
    file, frame = io.BytesIO(), pd.DataFrame({"x": [1.5], "y": [2.5]})
    {
        "csv": lambda: frame.to_csv(file, index=False),
        "jsonl": lambda: frame.to_json(file, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(file),
        "npy": lambda: np.save(file, frame),
    }[format]()
    file.seek(0)
    assert client.import_file(example, file, format=format, mode="append")["count"] == 7


def test_batch_predictions_say_whether_they_are_exact(client, example):
    assert client.classify_batch(example, POINTS)["exact"] is client.regress_batch(example, POINTS)["exact"] is True
