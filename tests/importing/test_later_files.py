"""A file that goes into an index which another file made."""

import pytest

from knnd.cli.reading import read_queries


@pytest.mark.parametrize(
    ("first", "later", "values"),
    [
        (["1.10", "1.1", "beta"], ["1.10", "1.1"], ["1.10", "1.1"]),
        (["4.0", "more"], ["4.0"], ["4.0"]),
        (["4.0", "5.0"], ["4.0", "more"], [4, "more"]),
        (["True", "False", "maybe"], ["True"], ["True"]),
        (["True", "False"], ["True", "maybe"], [True, "maybe"]),
    ],
)
def test_a_category_is_the_same_whatever_else_its_column_holds(load, first, later, values):
    load("c,x\n" + "".join(f"{cell},0.5\n" for cell in first), categorical="c")
    load("c,x\n" + "".join(f"{cell},0.5\n" for cell in later), mode="append")
    found = [each["value"] for each in load.index.describe()["categories"]]
    assert len(found) == len({*first, *later})
    assert set(values) <= set(found)


def test_a_note_says_that_the_labels_are_lacking(load):
    load("x,kind\n1.5,a\n", label="kind")
    assert load("x,KIND\n2.5,b\n", mode="append").report.notes == []
    [note] = load("x,class\n3.5,b\n", mode="append").report.notes
    assert note.startswith('The file has no column "kind"')


def test_so_it_does_for_an_index_that_remembers_no_label_column(load):
    load("1.5,a\n2.5,b\n", label="-1")
    assert load("x,class\n3.5,b\n", mode="append").report.notes[-1].startswith('The file has no column "label"')


def test_a_file_of_queries_has_the_categories_of_the_index(load, tmp_path):
    load("c,x\nNA,0.5\n1.10,0.5\n1.1,0.5\n", categorical="c", na=[""], missing="impute")
    for cells, values in (("1.10", ["1.10"]), ("NA null", ["NA", None])):
        (tmp_path / "q.csv").write_text("c,x\n" + "".join(f"{cell},0.5\n" for cell in cells.split()))
        queries = read_queries(str(tmp_path / "q.csv"), load.index.describe(), {}, copy_columns=False)
        assert [record["c"] for record in queries.request["records"]] == values


def test_notes_say_what_a_replacement_keeps(load):
    load("x\n1.5\n2.5\n", missing="impute", settings={"scale": "minmax"})
    extra, scale, medians, _ = load("id,x,y\n1,100,5\n2,300,7\n", mode="replace").report.notes
    assert 'kept as metadata: "y". `mode=recreate`' in extra
    assert (scale[:18], medians[:21]) == ("The scale is still", "The medians are still")
    refitted = load("x\n100\n300\n", mode="replace", missing="impute", settings={"scale": "minmax"})
    assert len(refitted.report.notes) == 1
    assert [load.index.describe()[name] for name in ("divisors", "medians")] == [[200], [200]]
