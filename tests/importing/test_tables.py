"""Categories, gaps, remembered columns, and what an import reports."""

import pytest

TABLE = "id,island,mass,male,size,species\n1,Dream,10,True,4,a\n2,Biscoe,NA,False,6,b\n3,NA,30,True,4,a\n"
OPTIONS = {"label": "species", "id": "id", "categorical": ["island", "male", "size"]}


def test_categories_and_gaps(load):
    stored = load(TABLE, missing="impute", **OPTIONS)
    index = load.index.describe()
    assert (index["features"], index["missing"]) == (["island", "mass", "male", "size"], "impute")
    assert [each["value"] for each in index["categories"]] == ["Biscoe", "Dream", None, False, True, 4, 6]
    assert stored.vectors == [[10, 0, 1, 0, 0, 1, 1, 0], [20, 1, 0, 0, 1, 0, 0, 1], [30, 0, 0, 1, 0, 1, 1, 0]]
    assert stored.metadata == [{"label": "a"}, {"label": "b"}, {"label": "a"}]
    assert (stored.report.dimension, stored.roles["island"]) == (8, "feature")
    assert stored.report.classes == [{"label": "a", "count": 2}, {"label": "b", "count": 1}]


def test_a_missing_category_is_a_gap_like_any_other(load):
    assert 'line 4, column "island": a value is missing' in load.refusal(TABLE.replace(",NA,F", ",2,F"), **OPTIONS)
    assert load(TABLE, missing="skip", **OPTIONS).report.skipped == 2


def test_a_later_import_needs_no_options(load):
    load(TABLE, missing="impute", **OPTIONS)
    stored = load("species,size,male,mass,island,id\nc,6,TRUE,,Dream,3\nc,4,false,99,Biscoe,4\n")
    assert (stored.report.added, stored.report.replaced, stored.report.count) == (1, 1, 4)
    assert (stored.vectors[-2], stored.metadata[-1]) == ([20, 0, 1, 0, 0, 1, 0, 1], {"label": "c"})
    assert stored.report.notes[0] == "1 of the rows replaced a stored point with the same id."
    line = '{"id": 5, "island": "Torgersen", "mass": null, "male": true, "size": 4, "species": "a"}'
    assert load(line, format="jsonl").report.dimension > 8
    assert "mode=append" in load.refusal("island,mass,male,size\nDream,1,True,4\n")
    assert load("Dream,1,True,4\n", mode="append", header=False).report.count == 6


def test_new_names_are_not_categorical_by_their_position(load):
    load("c,x\na,1\nb,2\n", categorical="c")
    assert load("mass,y\n5,1\n7,2\n", mode="replace", features=["mass", "y"]).vectors == [[5, 1], [7, 2]]
    assert load.index.describe()["categorical"] == []


def test_only_categories(load):
    assert load("colour,label\nred,a\nblue,b\n", categorical="colour").vectors == [[0, 1], [1, 0]]
    assert load.fresh()("red,1.5\nblue,2\n", categorical=0).vectors == [[1.5, 0, 1], [2, 1, 0]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLE, {"categorical": "species", "label": "species"}, "by label and again by categorical"),
        ("c,x\n" + "".join(f"c{row},1\n" for row in range(1_100)), {"categorical": "c"}, "more than 1,000 values"),
        ('{"c": [1, "a"], "x": 1}', {"categorical": "c", "format": "jsonl"}, 'line 1, column "c": a category is'),
        ("x\n1\n2\nx\n", {"missing": "impute"}, 'line 4, column "x"'),
    ],
    ids=range(4),
)
def test_refusals(load, content, options, message):
    assert message in load.refusal(content, **options)


@pytest.mark.parametrize("options", [{"categorical": "c"}, {"missing": "impute"}])
def test_booleans_are_features_of_a_mixed_table(load, options):
    assert load("x,on,c\n1.5,True,a\n2,False,a\n", **options).roles["on"] == "feature"


def test_amounts_are_no_classes(load):
    assert not hasattr(load.fresh()("x,label\n" + "".join(f"0.5,{row}00\n" for row in range(1, 30))).report, "classes")
    assert not hasattr(load("x,label\n1,0.5\n2,3\n").report, "classes")


@pytest.mark.parametrize(
    ("stored", "are_classes"), [([1.5, 7, 9.25], False), (list(range(20, 70)) * 4, False), ([1, 2, 5] * 9, True)]
)
def test_the_index_decides_whether_a_small_file_holds_classes(load, stored, are_classes):
    load("x,label\n" + "".join(f"0.5,{label}\n" for label in stored))
    assert hasattr(load("x,label\n0.5,1\n0.5,2\n0.5,5\n", mode="append").report, "classes") == are_classes
