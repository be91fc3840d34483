"""Importing frames and files through every door."""

import gzip

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from knnd.errors import InvalidInputError, Option

COLUMNS = {"sku": [7, 8, 9], "colour": ["red", None, "blue"], "mass": [1.0, None, 5.0], "kind": ["a", "a", "b"]}


def test_a_frame_of_each_library(door):
    pandas = pd.DataFrame(COLUMNS).astype({"colour": "category"}).set_index("sku")
    for name, frame in {"pandas": pandas, "polars": pl.DataFrame(COLUMNS), "arrow": pa.table(COLUMNS)}.items():
        result = door.import_frame(name, frame, id="sku", label="kind", categorical=["colour"], missing="impute")
        assert (result["added"], result["classes"]) == (3, [{"label": "a", "count": 2}, {"label": "b", "count": 1}])
        assert door.get(name, 8)["record"] == {"colour": None, "mass": None}
        assert door.classify(name, record={"mass": 4, "colour": "blue"}, k=1)["label"] == "b"
        assert door.import_frame(name, frame)["replaced"] == 3


def test_an_unnamed_pandas_index_is_not_stored(door):
    result = door.import_frame("plain", pd.DataFrame([[1.0, 2.0], [3.0, 5.0]], index=[9, 4]), scale=[1, 10])
    assert result["columns"] == [{"name": "0", "role": "feature"}, {"name": "1", "role": "feature"}]
    assert door.describe("plain")["divisors"] == [1, 10]


def test_what_is_no_table_is_refused(door):
    for frame in ([1, 2], pd.DataFrame({"x": [1, "a"]})):
        with pytest.raises(InvalidInputError, match="frame is no table"):
            door.import_frame("none", frame)


def test_a_suffix_under_gz_names_the_format(door, tmp_path):
    (tmp_path / "points.JSON.gz").write_bytes(gzip.compress(b'[{"x": 1}, {"x": 2}]'))
    assert door.import_file("packed", tmp_path / "points.JSON.gz")["count"] == 2


def test_advice_names_its_options_as_data(door, tmp_path):
    (tmp_path / "t.csv").write_text('"größe decimal=, 😀"\n"1,200"\n', encoding="utf-8")
    with pytest.raises(InvalidInputError) as caught:
        door.import_file("doubtful", tmp_path / "t.csv")
    options = [part for part in caught.value.parts if isinstance(part, Option)]
    assert options == [Option("decimal", ","), Option("decimal", ".")]
