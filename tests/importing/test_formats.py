"""Parquet, JSON lines and .npy."""

import datetime
import decimal
import io

import numpy as np
import orjson
import pyarrow as pa
import pytest

from knnd.engine.database import Database
from knnd.model import limits
from tests.importing.writers import parquet


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_parquet_keeps_its_types(load):
    content = parquet(
        {
            "id": ["7", "8"],
            "x": [1, 2],
            "y": [decimal.Decimal("0.5"), decimal.Decimal("1.5")],
            "label": [True, None],
            "note": [" NA", "007"],
            "day": [datetime.date(2024, 1, 2)] * 2,
            "tags": [["a\x1f"], []],
            "place": [{"depth": 1e-7}, None],
            "score": pa.array([0.1, np.nan], pa.float32()),
        }
    )
    stored = load(content, format="parquet", id="id", exclude=["score"])
    assert (stored.ids, stored.vectors) == (["7", "8"], [[1, 0.5], [2, 1.5]])
    expected = [
        {"label": True, "note": " NA", "day": "2024-01-02", "tags": ["a\x1f"], "place": {"depth": 1e-7}, "score": 0.1},
        {"label": None, "note": "007", "day": "2024-01-02", "tags": [], "place": None, "score": None},
    ]
    assert stored.texts == list(map(orjson.dumps, expected))


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2), pa.list_(pa.float64())])
def test_a_parquet_column_of_vectors(load, kind):
    stored = load(parquet({"n": [1, 2], "v": pa.array([[1.5, 2], [3, 4]], kind)}), format="parquet")
    assert (stored.vectors, stored.metadata) == ([[1.5, 2], [3, 4]], [{"n": 1}, {"n": 2}])
    assert load.index.describe()["dtype"] == f"float{kind.value_type.bit_width}"


def test_missing_values_in_parquet(load):
    assert 'row 1 (counted from 0), column "x"' in load.refusal(parquet({"x": [1.0, None]}), format="parquet")
    report = load(parquet({"v": [[1.0], None, [2.0]]}), format="parquet", missing="skip").report
    assert (report.imported, report.skipped) == (2, 1)


def test_json_lines_keep_their_values(load):
    objects = [
        {"label": "007", "when": "2024-01-02T10:00:00Z", "a.b/c": 1.5e300, "deep": {"tags": [1, "é\x1f", None]}},
        {"label": 7},
        {"label": True, "late": 2**63},
    ]
    lines = [orjson.dumps({"id": f'"{n}\\', "vector": [n, 0.5], **rest}) for n, rest in enumerate(objects)]
    stored = load(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines), format="jsonl", id="id")
    assert load.fresh()('\r\n{"x": 1}\r\n\r\n{"x": 2}\r\n', format="jsonl").vectors == [[1], [2]]
    assert (stored.ids, stored.vectors) == (['"0\\', '"1\\', '"2\\'], [[0, 0.5], [1, 0.5], [2, 0.5]])
    assert stored.texts == list(map(orjson.dumps, objects))


def test_numbers_in_json_strings_are_features_if_named(load):
    assert load('{"x": "1.5", "y": 2}', format="jsonl", features=["x", "y"]).vectors == [[1.5, 2]]


def test_a_metadata_object_is_spread(load):
    content = '{"id": 1, "x": 1, "y": 2, "metadata": {"label": "a", "n": null}}\n{"y": 4, "x": 3, "id": 2}'
    stored = load(content, format="jsonl", id="id")
    assert (stored.ids, stored.vectors, stored.metadata) == ([1, 2], [[1, 2], [3, 4]], [{"label": "a", "n": None}, {}])


@pytest.mark.parametrize(
    ("third_line", "message"),
    [
        ('{"x": 1', "line 3 is not one whole JSON object"),
        ("[1]", "line 3 is not one whole JSON object"),
        ('{"x": "a"}', 'line 3, column "x"'),
        ('{"x": true}', 'line 3, column "x"'),
        ('{"x": NaN}', 'line 3, column "x": a value is missing'),
        ("{}", 'line 3, column "x": a value is missing'),
        ('{"x": 1, "m": [NaN]}', "the metadata on line 3"),
        ('{"x": 1, "m": %s}' % ("[" * 20 + "]" * 20), "the metadata on line 3 is nested"),
    ],
)
def test_faults_in_json_lines(load, third_line, message):
    assert message in load.refusal(f'{{"x": 1}}\n\n{third_line}\n{{"x": 2}}\n', format="jsonl")


@pytest.mark.parametrize(("dtype", "stored_as"), [("<f4", "float32"), (">f8", "float64"), ("u1", "float64")])
def test_npy(load, dtype, stored_as):
    stored = load(npy(np.asfortranarray([[1, 2, 0], [3, 4, 1]], dtype)), format="npy", label="-1")
    assert (stored.vectors, stored.metadata) == ([[1, 2], [3, 4]], [{"label": 0}, {"label": 1}])
    assert load.index.describe()["dtype"] == stored_as


@pytest.mark.parametrize(
    ("content", "file_format"),
    [
        (npy(np.array([[{}]], object)), "npy"),
        (npy(np.ones(3)), "npy"),
        (npy(np.ones((0, 3))), "npy"),
        (npy(np.ones((9, 3)))[:-8], "npy"),
        (npy(np.array([[1, np.nan]])), "npy"),
        (parquet({"x": [1.0]})[:-9], "parquet"),
        (parquet({"x": pa.array([], pa.float64())}), "parquet"),
        *((content, name) for content in (b"", b"x,y\n1,2\n") for name in ("npy", "parquet", "jsonl")),
    ],
    ids=range(13),
)
def test_a_damaged_or_foreign_file(load, content, file_format):
    assert str(load.folder) not in load.refusal(content, format=file_format)


def test_a_small_file_that_unpacks_to_too_much(load, tmp_path, monkeypatch):
    content = parquet({"x": np.zeros(1_000_000)})
    load.catalog = Database(tmp_path / "small", memory_limit=1 << 20)
    assert "of the limit of 1,048,576" in load.refusal(content, format="parquet")
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100_000)
    assert "unpacks to more than 100,000 bytes" in load.refusal(content, format="parquet")
    load.catalog.close()


@pytest.mark.parametrize(("unit", "zone"), [("ms", None), ("us", "Asia/Tokyo"), ("ns", None), ("ns", "UTC")])
def test_parquet_times_are_stored_in_iso_8601(load, unit, zone):
    moments = np.array(["2024-03-01T12:00:00", "2024-03-01T12:00:00.25", "NaT"], f"M8[{unit}]")
    at = pa.array(moments).cast(pa.timestamp(unit, zone))
    listed = pa.ListArray.from_arrays([0, 1, 2, 3], pa.StructArray.from_arrays([at], ['a "b']))
    mapped = pa.MapArray.from_arrays([0, 1, 2, 3], ["k"] * 3, at)
    stored = load(parquet({"x": [1, 2, 3], "at": at, "listed": listed, "mapped": mapped}), format="parquet")
    offset = "+00:00" if zone else ""
    texts = f"2024-03-01T12:00:00{offset}", f"2024-03-01T12:00:00.250000{offset}", None
    assert stored.metadata == [{"at": at, "listed": [{'a "b': at}], "mapped": {"k": at}} for at in texts]
