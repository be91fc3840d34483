"""An imported table, met again as a frame, as records, or as a file that is spelled in another way."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from knnd.errors import InvalidInputError

CARS = pd.DataFrame({"Sku": [7, 8, 9], "make": ["VW", "Audi", "VW"], "hp": [60.5, 200, 90], "Kind": list("aba")})
NEW = pd.DataFrame({"kind": ["c", "d"], "hp": [1.0, 2.0], "make": ["VW", "VW"], "sku": [8, 20]})


@pytest.fixture(params=[["make"], []], ids=["categories", "numbers"])
def cars(door, request):
    door.import_frame("cars", CARS, label="kind", id="sku", categorical=request.param)
    return "cars"


def labels(door, name, **options):
    page = door.list_points(name, **options)
    return {point: each.get("label") for point, each in zip(page["ids"].tolist(), page["metadata"], strict=True)}


def test_the_label_and_id_columns_keep_their_first_names(door, cars):
    door.import_frame(cars, CARS.rename(columns=str.upper))
    assert [door.describe(cars)[name] for name in ("label_column", "id_column")] == ["Kind", "Sku"]


def test_the_label_column_is_named_in_any_case(door, cars):
    assert labels(door, cars, filter={"kind": "b"}) == {8: "b"}
    assert door.classify(cars, id=7, k=1, target="KIND")["label"] == "a"
    assert door.patch(cars, 7, {"kind": "z"})["label"] == "z"


def test_the_label_column_is_the_label_in_written_metadata_unless_there_is_another(door, cars):
    door.write(cars, ids=[7, 8], metadata=[{"kind": "z"}, {"Kind": "y", "label": "z"}])
    door.write(cars, ids=[9], metadata=[{"Kind": "x"}], labels=["z"])
    assert door.delete(cars, filter={"Kind": {"$ne": "z"}}) == 0
    stored = [{"label": "z"}, {"Kind": "y", "label": "z"}, {"Kind": "x", "label": "z"}]
    assert door.list_points(cars)["metadata"] == stored


@pytest.mark.parametrize("given", [{"vectors": NEW}, {"vectors": pl.from_pandas(NEW)}, {"records": NEW}])
def test_a_written_table_brings_its_labels_and_ids(door, cars, given):
    door.write(cars, **given)
    assert labels(door, cars) == {7: "a", 8: "c", 9: "a", 20: "d"}


def test_labels_and_ids_that_are_given_come_first(door, cars):
    door.write(cars, NEW, ids=[1, 2], labels=["x", "y"])
    assert labels(door, cars) == {1: "x", 2: "y", 7: "a", 8: "b", 9: "a"}


def test_metadata_replaces_a_tables_labels_only_with_its_own(door, cars):
    door.write(cars, NEW, metadata=[{"year": 1}, {}])
    assert labels(door, cars, ids=[8, 20]) == {8: "c", 20: "d"}
    door.write(cars, NEW, metadata=[{"label": "x"}, {"label": "y"}])
    assert labels(door, cars, ids=[8, 20]) == {8: "x", 20: "y"}


def test_a_held_out_frame_holds_its_targets(door, cars):
    held_out = CARS.assign(Kind=list("abb")).rename(columns=str.lower)
    assert door.evaluate(cars, vectors=held_out, k=[1])["best"]["score"] == pytest.approx(2 / 3)


def test_a_box_bounds_the_numbers_however_many_categories_there_are(door, cars):
    box = {"$box": {"min": [80], "max": [100]}}
    door.write(cars, records=[{"make": "Fiat", "hp": 85, "Kind": "c", "Sku": 1}])
    assert labels(door, cars, filter=box) == {1: "c", 9: "a"}
    with pytest.raises(InvalidInputError, match="this index has 1 "):
        door.list_points(cars, filter={"$box": {"min": [0, 0], "max": [1, 1]}})


@pytest.mark.parametrize(
    "column",
    [
        [" Private", "State "],
        np.float32([0.1, 0.2]),
        [Decimal("1.50"), Decimal(2)],
        pd.cut([1, 9], [0, 5, 10]),
        pd.period_range("2020", periods=2, freq="M"),
        pd.arrays.SparseArray([0, 3]),
    ],
    ids=["padded", "float32", "decimal", "interval", "period", "sparse"],
)
def test_a_frame_finds_its_own_categories(door, column, tmp_path):
    frame = pd.DataFrame({"c": column, "x": [1.5, 1.5]})
    door.import_frame("framed", frame, categorical=["c"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    door.import_file("saved", tmp_path / "t.csv", categorical=["c"])
    for name in ("framed", "saved"):
        found = door.query_batch(name, frame, k=1)
        assert (found["ids"].tolist(), found["distances"].tolist()) == ([[0], [1]], [[0], [0]])


def test_intervals_are_not_taken_for_vectors(door, tmp_path):
    pd.DataFrame({"age": pd.cut([1, 9], [0, 5, 10]), "x": [1.5, 2.5]}).to_csv(tmp_path / "t.csv", index=False)
    door.import_file("binned", tmp_path / "t.csv")
    assert door.describe("binned")["features"] == ["x"]


def test_the_categories_of_polars(door):
    types = {"make": pl.Categorical, "Kind": pl.Enum(["a", "b"])}
    frame = pl.DataFrame({"make": ["VW", None], "Kind": ["b", "a"]}, types)
    door.import_frame("polar", frame, label="Kind", categorical=["make"], missing="impute")
    assert door.list_points("polar")["records"] == [{"make": "VW"}, {"make": None}]
    assert door.classify_batch("polar", frame, k=1)["labels"].tolist() == ["b", "a"]


def test_a_scale_is_fitted_again_to_other_features(door):
    door.import_frame("scaled", pd.DataFrame({"a": [0.5, 2.5]}), scale="minmax")
    door.import_frame("scaled", pd.DataFrame({"b": [0.5, 100.5]}), mode="replace", features=["b"])
    assert door.describe("scaled")["divisors"] == [100]
