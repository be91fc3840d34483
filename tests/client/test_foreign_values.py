"""Values of NumPy, pandas and Arrow keep their meaning on the way to the server."""

import io
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from knnd import Client
from knnd.errors import InvalidInputError

NOON = "2024-03-01T12:00:00"
ROWS = [[1.0, 2.0], [3.0, 4.0]]
MASKED = np.ma.array(ROWS, mask=[[0, 0], [0, 1]])


@pytest.fixture
def name(client, new_name):
    return client.create(new_name(), 2, features=["x", "y"], k=1)["name"]


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        *((np.datetime64(NOON, unit), NOON) for unit in ("h", "m", "s", "ms", "us", "ns")),
        (np.datetime64("2024-03", "M"), "2024-03-01"),
        (np.datetime64(f"{NOON}.5", "ns"), f"{NOON}.500000"),
        (np.datetime64(f"{NOON}.000000001"), f"{NOON}.000000001"),
        (np.array(NOON, "M8[ns]"), NOON),
        (pd.Timestamp(NOON), NOON),
        (pd.Timestamp(NOON, tz="America/New_York"), f"{NOON}-05:00"),
        (pa.scalar(datetime.fromisoformat(NOON)), NOON),
        (np.timedelta64(1_500_000_000, "ns"), 1.5),
        (np.timedelta64(2, "m"), 120),
        (pd.Timedelta(1, "ns"), 1e-9),
        (timedelta(days=1), 86_400),
        *((missing, None) for missing in (pd.NA, pd.NaT, np.datetime64("NaT", "ns"), np.timedelta64("NaT", "s"))),
    ],
)
def test_times_durations_and_missing_values(client, name, value, stored):
    client.write(name, ROWS, labels=[value, "other"], metadata=[{"at": value, "in": [value]}, {"at": "other"}])
    point = client.get(name, 0)
    assert (point["label"], point["metadata"]["at"], point["metadata"]["in"]) == (stored, stored, [stored])
    assert client.list_points(name, filter={"at": value})["ids"].tolist() == [0]


@pytest.mark.parametrize(
    ("column", "stored"),
    [
        (np.array([NOON, "NaT"], "M8[ns]"), NOON),
        (np.array([10**9, "NaT"], "m8[ns]"), 1),
        (pd.Series([NOON, None], dtype="datetime64[ns]"), NOON),
        (pd.to_datetime([NOON, None], utc=True), f"{NOON}+00:00"),
        (pd.Series([2**53 + 1, None], dtype="Int64"), 2**53 + 1),
        (pd.Series([True, None], dtype="boolean"), True),
        (pd.Series(["a", None], index=[7, 3]), "a"),
        (pd.Categorical(["a", None]), "a"),
        (pa.chunked_array([[2**53 + 1], [None]], pa.int64()), 2**53 + 1),
    ],
)
def test_columns_with_gaps(client, name, column, stored):
    client.write(name, ROWS, labels=column, metadata=[{"all": column}, None])
    assert [client.get(name, point)["label"] for point in (0, 1)] == [stored, None]
    assert client.get(name, 0)["metadata"]["all"] == [stored, None]


def test_a_time_is_one_id_in_every_spelling(client, name):
    assert client.write(name, ROWS[:1], ids=np.array([NOON], "M8[ns]"))["ids"].tolist() == [NOON]
    for spelling in (pd.Timestamp(NOON), np.datetime64(NOON, "ms"), datetime.fromisoformat(NOON)):
        assert client.get(name, spelling)["id"] == NOON
    assert client.delete(name, pd.to_datetime([NOON])) == 1


def test_what_has_no_meaning_is_refused(client, name):
    client.write(name, ROWS, labels=[1, 1])
    with pytest.raises(InvalidInputError, match="ids is a missing value"):
        client.delete(name, pd.NA, filter={"label": 1})
    with pytest.raises(InvalidInputError, match="id is a missing value"):
        client.get(name, pd.NaT)
    with pytest.raises(InvalidInputError, match="no fixed number of seconds"):
        client.patch(name, 0, {"age": np.timedelta64(3, "M")})
    assert client.describe(name)["count"] == 2


def test_masked_values_are_refused(client, name):
    for columns in ({"vectors": MASKED}, {"vectors": list(MASKED)}, {"vectors": ROWS, "labels": MASKED[1]}):
        with pytest.raises(InvalidInputError, match="masked"):
            client.write(name, **columns)
    for search, vectors in ((client.query, MASKED[1]), (client.classify_batch, MASKED)):
        with pytest.raises(InvalidInputError, match="masked"):
            search(name, vectors)
    assert client.write(name, MASKED[:1])["count"] == 1


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(ROWS, index=["b", "a"]),
        pd.Series(list(np.array(ROWS, np.float32))),
        pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.float64())), index=[5, 3]),
        pa.array([[0, 0], *ROWS])[1:],
        pa.chunked_array([ROWS[:1], ROWS[1:]], pa.list_(pa.float32(), 2)),
    ],
)
def test_a_column_of_vectors(client, name, column):
    client.write(name, column)
    assert client.list_points(name)["vectors"].tolist() == ROWS
    assert client.query_batch(name, column, k=1)["ids"].tolist() == [[0], [1]]


@pytest.mark.parametrize("column", [pd.Series([[1, 2], [3]]), pa.array([[1, 2], None]), pa.array([[1, None]])])
def test_a_column_of_vectors_with_a_gap_is_refused(client, name, column):
    with pytest.raises(InvalidInputError, match="vectors"):
        client.write(name, column)


def test_a_list_of_a_frames_rows_is_matched_by_name(client, name):
    rows = [row for _, row in pd.DataFrame(ROWS, columns=["y", "x"]).iterrows()]
    client.write(name, rows)
    assert client.list_points(name)["vectors"].tolist() == [[2, 1], [4, 3]]
    assert client.query_batch(name, rows, k=1)["distances"].tolist() == [[0], [0]]


def test_records_that_repeat_an_id_are_refused_across_requests(server, new_name):
    with Client(server.url, chunk_bytes=2_000) as client:
        client.import_file(name := new_name(), io.BytesIO(b"sku,x\n-1,0.5\n"), id="sku")
        with pytest.raises(InvalidInputError, match="0 more than once"):
            client.write(name, pd.DataFrame({"SKU": [*range(499), 0], "x": 1.5}).to_dict("records"))
        assert client.describe(name)["count"] == 1
