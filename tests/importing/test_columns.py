"""The roles and types of columns, within one file and from one file to the next."""

import csv
import io

import numpy as np
import orjson
import pytest

TABLE = "x,y,label\n1.5,2,a\n3,4.5,b\n"


@pytest.mark.parametrize(
    "content",
    [
        ",x,y\n0,1.5,2\n1,3,4.5\n",
        ",0,1\n0,1.5,2\n1,3,4.5\n",
        "Unnamed: 0,x,y\n5,1.5,2\n9,3,4.5\n",
        '"","x","y"\n"1",1.5,2\n"2",3,4.5\n',
        '"x","y"\n"1",1.5,2\n"2",3,4.5\n',
        "x,ID,y\n1.5,70,2\n3,80,4.5\n",
        "PassengerId,x,y,shop_id\n7,1.5,2,1\n3,3,4.5,1\n",
        "x,zip,y\n1.5,02134,2\n3,90210,4.5\n",
        "x,when,y\n1.5,10.03.2004,2\n3,11.03.2004,4.5\n",
        'n,embedding\n7,"[1.5, 2]"\n8,"[3, 4.5]"\n',
        "[ 1.5  2. ],4\n[3.0e+00 4.5],3\n",
        'v\n"[1.5\n 2]"\n"(3, 4.5)"\n',
    ],
)
def test_what_the_features_are(load, content):
    assert load(content).vectors == [[1.5, 2], [3, 4.5]]


def test_a_first_column_that_counts_the_rows_is_no_feature(load):
    assert load("".join(f"{row + 1},{row % 3}.5\n" for row in range(12))).report.dimension == 1


def test_choosing_columns(load):
    content = "a,b,c,d,e\n1,2,3,4,5\n"
    stored = load(content, label="-1", id="0", exclude=["b"], drop=["C"])
    assert stored.roles == {"a": "id", "b": "metadata", "c": "ignored", "d": "feature", "e": "label"}
    assert (stored.ids, stored.vectors, stored.metadata) == ([1], [[4]], [{"label": 5, "b": 2}])
    assert load.fresh()(content, features=["d", "a"]).vectors == [[4, 1]]
    assert 'its columns are "a", "b"' in load.fresh().refusal(content, label="f")
    assert "by label and again by features" in load.fresh().refusal(content, label="a", features=["0"])
    assert load.fresh()(TABLE, label="y").metadata[0] == {"label": 2, "label_2": "a"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('v\n"[1, 2]"\n"[1, 2]"\n"[1, 2, 3]"\n', 'line 4, column "v" has 3 values'),
        ('v\n"[1, 2]"\n"[1, 2]"\n"[1, x]"\n', 'line 4, column "v"'),
        ("v,w\n[1 2],[3 4]\n", "pick one with features"),
        ("v\n[1 2 ... 3]\n", "not a list of finite numbers"),
    ],
)
def test_bad_vectors(load, content, message):
    assert message in load.refusal(content, missing="skip")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2.50", "-3e2", ""], [1, 2.5, -300.0, None]),
        (["1", "007"], ["1", "007"]),
        (["1", "true"], ["1", "true"]),
        (["9007199254740993", "+5"], [9007199254740993, 5]),
        (["1", "12345678901234567890123"], ["1", "12345678901234567890123"]),
        (["1", "1e999"], ["1", "1e999"]),
        (["'=1+1", "''@a", "'tis"], ["=1+1", "'@a", "'tis"]),
    ],
)
def test_the_type_of_a_column(load, cells, values):
    stored = load("x,label\n" + "".join(f"0.5,{cell}\n" for cell in cells))
    assert stored.texts == [orjson.dumps({"label": value}) for value in values]


@pytest.mark.parametrize(
    ("cells", "ids"), [(["7", "-8"], [7, -8]), (["7.0", "8.0"], [7, 8]), (["7", "007"], None), (["NA", "?"], None)]
)
def test_ids(load, cells, ids):
    assert load("id,x\n" + "".join(f"{cell},0.5\n" for cell in cells), id="id").ids == (ids or cells)


def test_metadata_is_written_as_orjson_writes_it(load):
    rng = np.random.default_rng(0)
    texts = [f"<{chr(code)}>" for code in (*range(1, 13), *range(14, 300), 0x2028, 0x1F600)]
    numbers = (rng.normal(size=len(texts)) * 10.0 ** rng.integers(-25, 25, len(texts))).tolist()
    file = io.StringIO()
    csv.writer(file).writerows([("x", 'a "b\\', "n"), *((0.5, *row) for row in zip(texts, numbers, strict=True))])
    expected = [orjson.dumps({'a "b\\': text, "n": number}) for text, number in zip(texts, numbers, strict=True)]
    assert load(file.getvalue(), exclude=["n"]).texts == expected


def test_metadata_past_its_limit(load):
    assert "the metadata on line 3 takes" in load.refusal(f"x,text\n1,a\n2,{'b' * 70_000}\n")


def test_a_second_file_is_read_by_name(load):
    load("x,y,label,note\n1.5,2,007,a\n")
    stored = load(" NOTE,extra,Y ,label,X\nb,9,6,7,5\n", mode="append")
    assert stored.vectors[-1] == [5, 6]
    assert stored.metadata[-1] == {"label": "7", "note": "b", "extra": 9}
    assert 'the index has the feature "y"' in load.refusal("x,z\n1,2\n", mode="append")
    assert load("x,z\n1,2\n", mode="append", features=["z", "x"]).vectors[-1] == [2, 1]
    assert load("7,8\n", mode="append").vectors[-1] == [7, 8]
    assert "has 3 features" in load.refusal("7,8,9\n", mode="append")
    assert load.index.describe()["features"] == ["x", "y"]


def test_a_numeric_column_stays_numeric(load):
    load("id,x,label\n1,0.5,1\n", id="id")
    assert 'line 3, column "label": "007"' in load.refusal("id,x,label\n2,1,2\n3,1,007\n", id="id")
    assert 'line 2, column "id"' in load.refusal("id,x,label\nb,1,2\n", id="id")
    assert "the id is missing" in load.refusal("id,x,label\n,1,2\n", id="id")


def test_a_file_never_doubles_unasked(load):
    load(TABLE)
    assert "mode=append" in load.refusal(TABLE)
    assert load(TABLE, mode="append").report.count == 4
    assert "line 2" in load.refusal(TABLE.replace("1.5", ""), mode="replace")
    assert load(TABLE, mode="replace").report.count == 2
    by_id = load.fresh()
    assert [by_id(TABLE, id="label").report.count for _ in range(2)] == [2, 2]


def test_settings(load):
    load(TABLE, settings={"metric": "manhattan", "scale": "minmax"})
    assert load.index.describe()["divisors"] == [1.5, 2.5]
    load("x,y\n11.5,2\n", mode="append", settings={"metric": "manhattan", "scale": "minmax", "k": 2})
    assert (load.index.describe()["divisors"], load.index.describe()["k"]) == ([10, 2.5], 2)
    assert "cannot change" in load.refusal(TABLE, mode="append", settings={"metric": "cosine"})
    assert "cannot change" in load.refusal(TABLE, mode="append", settings={"shards": 4})
    assert "vector on line 2 is a zero vector" in load.fresh().refusal("x,y\n0,0\n", settings={"metric": "cosine"})
