"""Files that are easy to misread. Each gives the right table, a note, or an error that names the cause."""

import decimal
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from knnd.engine.writes import Write
from knnd.store import metadata
from tests.importing.writers import parquet

FILES = Path(__file__).parent / "files"


def file(name):
    return (FILES / name).read_bytes()


def labels(stored):
    return [each["label"] for each in stored.metadata]


def note(stored, words):
    [found] = [each for each in stored.report.notes if words in each]
    return found


@pytest.mark.parametrize("names", ["longitude,latitude", "LNG,Lat", "pickup_lon,pickup_lat", "geoLong,geoLat"])
def test_names_decide_the_order_of_coordinates(load, names):
    content = file("longitude_first.csv").decode().replace("longitude,latitude", names)
    for options in ({}, {"features": names.split(",")}, {"features": names.split(",")[::-1]}):
        stored = load.fresh()(content, settings={"metric": "haversine"}, **options)
        assert stored.vectors[:2] == [[48.86, 2.35], [51.51, -0.13]]
    assert load(content).vectors[0] == [2.35, 48.86]


def test_coordinates_without_telling_names_get_a_note(load):
    assert note(load("x,y\n2,48\n", settings={"metric": "haversine"}), '"x" was taken as the latitude')


@pytest.mark.parametrize(("name", "dimension"), [("embedding.tsv", 16), ("numpy2_scalars.csv", 3)])
def test_a_column_of_vectors_stays_whole(load, name, dimension):
    assert load(file(name)).report.dimension == dimension


def test_vectors_of_several_lines(load):
    stored = load(file("multiline_vectors.csv"))
    assert (stored.roles["embedding"], stored.vectors[0][0]) == ("vector", 1.64128691e-02)
    assert stored.metadata[0] == {"page": 0, "text": "a | b", "n": 5}


@pytest.mark.parametrize(
    "cell",
    [
        "[np.float64(0.5), np.float64(1.5), np.int64(2)]",
        "array([0.5, 1.5, 2. ], dtype=float32)",
        "tensor([0.5, 1.5, 2])",
    ],
)
def test_vectors_as_python_prints_them(load, cell):
    assert load(f'n,v\n7,"{cell}"\n').vectors == [[0.5, 1.5, 2]]


@pytest.mark.parametrize(
    "cell",
    ["0.5 1.5 2.5", "0.5,1.5,2.5", "[0.5; 1.5; 2.5]", "[[0.5, 1.5, 2.5]]", "['0.5', '1.5', '2']", "c(.5, .1, 2)"],
)
def test_other_spellings_of_a_vector_are_named(load, cell):
    content = f'n,v\n7,"{cell}"\n8,"{cell}"\n'
    assert 'column "v" seems to hold vectors' in load.refusal(content)
    assert load(content, exclude="v").vectors == [[7], [8]]


def test_a_vector_in_a_json_string(load):
    assert load('{"n": 7, "v": "[0.5, 1.5]"}', format="jsonl").vectors == [[0.5, 1.5]]


def test_half_a_vector_is_refused(load):
    assert "that the delimiter cuts up" in load.refusal("name,v\na,[0.1, 0.2, 0.3]\nb,[0.4, 0.5, 0.6]\n")


@pytest.mark.parametrize("rows_before", [0, 3_000])
@pytest.mark.parametrize("last_mark", [b'12"', b"12", b'12" nails'])
def test_stray_quotation_marks(load, rows_before, last_mark):
    header, body = file("quotation_marks.tsv").replace(b'12"', last_mark).split(b"\n", 1)
    content = header + b"\n" + b"".join(b"%d\tt\t0.5\t0.5\n" % (10 + row) for row in range(rows_before)) + body
    assert "quote=none" in load.refusal(content, id="id")
    stored = load(content, id="id", quote="none")
    assert (stored.ids[-4:], stored.vectors[-4], stored.metadata[-4]) == ([1, 2, 3, 4], [1.5, 2.5], {"title": '"Alpha'})


def test_a_cell_that_looks_like_rows_can_be_kept(load):
    assert load('x,t\n1,"a\n2,b"\n', quote="double").metadata == [{"t": "a\n2,b"}]


@pytest.mark.parametrize(
    "content",
    [
        file("numeric_header.csv").decode(),
        "0,1,2,3\n5,3,4,1\n2,8,1,0\n",
        "0,1\n5,3\n2,8\n",
        "2019,2020,2021,kind\n5,3,4,a\n2,8,1,b\n",
        "0.2,0.4,0.6,kind\n" + "0.1,0.9,0.1,a\n0.8,0.1,0.7,b\n" * 5,
    ],
)
def test_a_header_of_numbers_is_no_point(load, content):
    assert "header=true" in load.refusal(content, label=-1)
    assert load(content, label=-1, header=True).report.imported == content.count("\n") - 1


def test_a_header_of_ranges(load):
    assert load(file("range_header.csv")).vectors[0] == [0.5, 1.6, 0.9, 0.1]
    assert load.index.describe()["features"] == ["0-1", "1-2", "2-3", "6+"]


@pytest.mark.parametrize(("order", "classes"), [(1, {True, False}), (-1, {"True", "False"})])
def test_booleans_have_one_type_whatever_the_format(load, order, classes):
    for format in ("parquet", "csv")[::order]:
        stored = load(file(f"boolean_labels.{format}"), format=format, mode="append")
    stored = load('{"x": 1, "y": 2, "label": true}', format="jsonl", mode="append")
    assert set(labels(stored)) == classes


@pytest.mark.parametrize("written", ["1", 1, True])
def test_an_import_keeps_the_type_of_written_labels(load, written):
    load("x\n1\n")
    load.index.write(Write(np.array([0]), metadata=metadata.encode([{"label": written}])))
    load("x,label\n2,1\n", mode="append")
    stored = load('{"x": 3, "label": "1"}', format="jsonl", mode="append")
    assert list(map(repr, labels(stored))) == [repr(written)] * 3


def test_changed_text_is_counted(load):
    countries = "x,label\n1,NA\n2,DE\n3,NA\n"
    assert '2 of the cells ("NA")' in note(load(countries), "counted as missing")
    assert labels(load.fresh()(countries, na="")) == ["NA", "DE", "NA"]
    assert '2 of the cells ("1.10", "1.1")' in note(load.fresh()("x,label\n1,1.10\n2,1.1\n3,2\n"), "became one")
    assert "1 of the cells" in note(load.fresh()("x,label\n1,'=a\n2,b\n"), "apostrophe")
    assert load.fresh()(file("odd_tokens.txt"), delimiter="whitespace", id=0).ids == ["the", "'-", "-"]
    assert '"Cat", "cat"' in note(load.fresh()("x,label\n1,Cat\n2,cat\n3,dog\n"), "differ only in case")


def test_a_pandas_index_is_no_feature(load):
    stored = load(file("pandas_index.parquet"), format="parquet")
    assert (stored.report.dimension, stored.roles["sku"]) == (2, "metadata")


def test_decimals_keep_their_digits(load):
    exact = pa.array(map(decimal.Decimal, ["9007199254740993", "100", "0"]), pa.decimal128(38, 9))
    small = pa.array(map(decimal.Decimal, ["0.5", "-0.1", "0"]), pa.decimal128(1, 1))
    stored = load(
        parquet({"id": exact, "x": small, "label": exact, "s": small}), format="parquet", id="id", exclude="s"
    )
    assert stored.ids == labels(stored) == [9007199254740993, 100, 0]
    assert [each["s"] for each in stored.metadata] == [vector[0] for vector in stored.vectors] == [0.5, -0.1, 0]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_page_that_fails_its_checksum(load, use_dictionary):
    columns = {"x": [1.0, 1234.5, 9999.0], "y": [1.0, 2.0, 3.0], "tags": [["a"], [], None]}
    content = parquet(columns, compression="none", write_page_checksum=True, use_dictionary=use_dictionary)
    damaged = content.replace(np.float64(1234.5).tobytes(), np.float64(1234.25).tobytes())
    assert 'column "x" fails its checksum' in load.refusal(damaged, format="parquet")
    assert load.fresh()(damaged, format="parquet", drop="x").vectors == [[1], [2], [3]]
    assert load(content, format="parquet").vectors[1] == [1234.5, 2]


@pytest.mark.parametrize("content", ["x\n1\n2\n1_5\n", 'v\n"[1, 2]"\n"[1, 2]"\n"[1_5, 2]"\n', "x\n1\n2\n1.2_5\n"])
def test_an_underscore_is_no_digit(load, content):
    assert "line 4" in load.refusal(content)


def test_two_arrays_in_one_file(load):
    content = io.BytesIO()
    np.save(content, np.ones((2, 2))), np.save(content, np.ones((2, 2)))
    assert "after its first array" in load.refusal(content.getvalue(), format="npy")


@pytest.mark.parametrize("value", ["%d", "-%d", '{"deep": [1, %d]}'])
def test_a_long_integer_is_not_rounded(load, value):
    line = f'{{"x": 1, "label": {value % 2**70}}}'
    assert "more than 64 bits" in load.refusal(line, format="jsonl")
    assert "64" in load.refusal(f"[{line}]", format="json")
    assert labels(load(f'{{"x": 1, "label": ["a, {2**70}"]}}', format="jsonl")) == [[f"a, {2**70}"]]


@pytest.mark.parametrize(
    ("content", "words", "column"),
    [
        (file("shuffled_row_number.csv"), "row numbers or ids", "No"),
        ("customerid,acid\n1007,3\n23,3\n", "row numbers or ids", "customerid"),
        (file("excel_serial_date.csv"), "dates", "measured"),
        ("grams,metres\n" + "4000.5,0.5\n3000,0.7\n" * 5, "outweighs", "grams"),
    ],
)
def test_a_suspect_feature_gets_a_note(load, content, words, column):
    assert note(load(content), words).count(f'"{column}"') == 1


def test_a_clean_table_gets_no_note(load):
    assert load("x,y,label\n" + "1.5,2,a\n3,4,b\n" * 10).report.notes == []


@pytest.mark.parametrize(
    ("name", "features", "first"),
    [
        ("dummies.csv", ["age", "size_l", "size_s"], [20, 0, 1]),
        ("padded_hour.csv", ["x", "hour"], [1.5, 9]),
        ("quoted_numbers.jsonl", ["x", "y"], [1.5, 1200]),
    ],
)
def test_a_column_that_is_left_out_is_noted_and_can_be_named(load, name, features, first):
    format = name.rpartition(".")[2]
    assert f'"{features[1]}"' in note(load.fresh()(file(name), format=format), "use `features`")
    assert load(file(name), format=format, features=features).vectors[0] == first
    assert load(file(name), format=format, mode="replace").vectors[0] == first


def test_named_booleans_are_features_in_typed_files(load):
    assert load(parquet({"b": [True, False]}), format="parquet", features="b").vectors == [[1], [0]]
    assert load.fresh()('{"b": true}', format="jsonl", features="b").vectors == [[1]]


@pytest.mark.parametrize(("delimiter", "late"), [(";", "2,6"), (",", '"2,6"')])
def test_a_late_decimal_comma(load, delimiter, late):
    rows = "x;y;label\n" + "".join(f"{row % 7};{row % 5};3\n" for row in range(40_000))
    assert load(f"{rows}1;{late};3\n".replace(";", delimiter)).vectors[-1] == [1, 2.6]
    assert labels(load.fresh()(f"{rows}1;1;{late}\n".replace(";", delimiter)))[-2:] == [3, 2.6]


def test_a_trailing_comma(load):
    assert load(file("trailing_comma.csv")).vectors == [[0, 1, 1], [6, 0.9, 0.8], [12, 0.7, 0.6]]


def test_another_format_is_named(load):
    assert "ARFF, whose declarations are not read; skip_lines=5" in load.refusal(file("small.arff"), label=-1)
    assert "format=json" in load.refusal(file("records.json"))
    assert "format=json " in load.refusal(file("records.json"), format="jsonl")
    assert "format=jsonl" in load.refusal(file("quoted_numbers.jsonl"), format="json")
    assert labels(load(file("small.arff"), label=-1, skip_lines=5)) == ["x", "y", "z"]


def test_two_delimiters_that_both_fit(load):
    assert "can be split in more than one way" in load.refusal("a,1;2;3;4;5,0.5\nb,6;7;8;9;1,0.7\n")


def test_one_column_of_decimal_commas(load):
    assert "delimiter=;" in load.refusal("size\n8,75\n5,5\n")
    assert load("size\n8,75\n5,5\n", delimiter=";").vectors == [[8.75], [5.5]]


def test_phone_numbers_stay_text_and_signed_amounts_do_not(load):
    stored = load("x,phone,gain,label\n0.5,+4915112345678,+12000000,+1\n1.5,+12025550123,-5,-1\n")
    assert stored.vectors == [[0.5, 12e6], [1.5, -5]]
    assert stored.metadata == [{"label": 1, "phone": "+4915112345678"}, {"label": -1, "phone": "+12025550123"}]
