"""Delimited text as people save it gives the same index as a clean file, or a message that names the cause."""

import pytest

from knnd.importing.step2_parse import delimited

CLEAN = "name,height,weight,kind\nZoë,1.5,-30.25,cat\nBob,2.25,12,dog\nAl,0.125,45.5,cat\n"
HEADER, BODY = CLEAN.split("\n", 1)
VECTORS = [[1.5, -30.25], [2.25, 12], [0.125, 45.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LONG = "x,y,label\n" + "".join(f"{row % 7},{row % 11},{row % 3}\n" for row in range(30_000))

SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "debris": GERMAN.replace("\n", ";;,,\n") + ";;;;;,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "title": "Pets, as weighed in 2024\n\n" + GERMAN,
    "padded title": "Pets,,,\nRows,3,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("2.25", "2.25E+00"),
}


@pytest.fixture(params=["as given", "ASCII with CRLF", "as a very wide file"])
def load_each_way(request, load, monkeypatch):
    """Each of these takes its own path through the importer."""
    if request.param == "as a very wide file":
        monkeypatch.setattr(delimited, "_VERY_WIDE", 0)
    if request.param == "ASCII with CRLF":
        load.saved_as = lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").replace("ë", "e")
    return load


@pytest.mark.parametrize("trait", SAME)
def test_the_same_index(load_each_way, trait):
    load, content = load_each_way, SAME[trait]
    stored = load(content, label=" KIND")
    first = "Zoë" if trait == "separate accents" else load.saved_as("Zoë")
    assert stored.vectors == VECTORS
    assert stored.metadata == [{"label": k, "name": n} for k, n in [("cat", first), ("dog", "Bob"), ("cat", "Al")]]
    assert load.index.describe()["features"] == ["height", "weight"]
    assert stored.report.skipped == 0


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (CLEAN.encode("cp1252"), "encoding=cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "encoding=utf-16", {"encoding": "utf-16"}),
        (BODY.replace(",", " "), "delimiter=whitespace", {"delimiter": "whitespace"}),
        (BODY.replace(",", "  \t ").replace(".", ","), "", {"delimiter": "whitespace"}),
        (BODY.replace(",", " ").replace(".", ","), "delimiter=whitespace", {"delimiter": "whitespace"}),
        ("3 2\n" + 'a 1.5 -30.25 \n" 2.25 12 \n, 0.125 45.5 \n', "delimiter=whitespace", {"delimiter": "whitespace"}),
        ("1,5;-30,25\n2,25;12,0\n0,125;45,5\n", "", {}),
        ("x;y\n1,500;-30,250\n2,250;12\n125e-3;45,500\n", "decimal=,", {"decimal": ","}),
        ("a,size,size,b\n" + CLEAN, "skip_lines", {"skip_lines": 1}),
        ("name,height,2024,kind\n" + BODY, "header=true", {"header": True}),
    ],
)
def test_an_option_settles_it(load, content, cause, options):
    if cause:
        assert cause in load.refusal(content)
    assert load(content, **options).vectors == VECTORS


@pytest.mark.parametrize("title", ["", "Pets, 2024\n\n"])
@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_a_decimal_comma_in_every_cell(load, title, delimiter):
    stored = load(title + "x;y, kg;label\n1,5;2,25;0,5\n3,5;4,75;1,5\n".replace(";", delimiter))
    assert (stored.vectors, stored.metadata) == ([[1.5, 2.25], [3.5, 4.75]], [{"label": 0.5}, {"label": 1.5}])


def test_thousands_separators_need_the_decimal_mark(load):
    assert "decimal=." in load.refusal('x,y\n"1,200.5",2.5\n"3,000",1\n')
    assert load('x,y\n"1,200.5",2.5\n"3,000",1\n', decimal=".").vectors == [[1200.5, 2.5], [3000, 1]]
    assert 'line 3, column "x"' in load.fresh().refusal("x;y\n1,5;2\n3.000;1\n")
    assert load.fresh()("x;y\n1 200,5;2\n3.000;1\n", decimal=",").vectors == [[1200.5, 2], [3000, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", "2.25:"), 'line 3, column "height": "2.25:" is not a finite number'),
        (CLEAN.replace("12", "?"), 'line 3, column "weight": a value is missing'),
        (CLEAN.replace("12", "1e999"), 'line 3, column "weight"'),
        (CLEAN.replace(",12,", ",1e200,"), "the vector on line 3"),
        (CLEAN.replace("Zoë", '"two\nlines"').replace("\nAl,0.125", "\n\n,,,\nAl,x"), 'line 7, column "height"'),
        (CLEAN.replace("Zoë", '"two\nlines"').replace(",12,dog", ""), 'line 4 ends before column "weight"'),
        (CLEAN.replace("dog", "dog,more"), 'line 3 goes on past column "kind"'),
        (CLEAN.replace("Al", '"Al'), "line 4 has a quotation mark"),
        (CLEAN + "Total,3.875,27.25,\n", "line 5 holds the totals"),
        (BODY.replace("1.5", "1.5:"), 'line 1, column "column1"'),
        (BODY.replace(",-30.25,cat", ""), "line 1 ends before"),
        ("x,price\n1.5,$3\n2.5,$4\n", 'line 2, column "price"'),
        (LONG + "1,2,3,4\n", "line 30002 goes on"),
        (LONG + "1,007,3\n", 'line 30002, column "y": "007" has a leading zero'),
        (LONG.replace("\n", ",\n").replace("label,", "label,late") + "1,2,3,4\n", 'column "late" holds numbers'),
        (HEADER, "no rows"),
        ("\n\n", "no rows"),
        ("", "no rows"),
        ("a,b\nc,d\n", "no column of numbers"),
        (b"PK\x03\x04\xff\xfe", "workbook"),
        ("x,y\n1,2\n3," + "4" * 3_000_000, "line 3"),
        ("x,y\n1,2\n3," + "4" * 1_900_000, "line 3"),
        (LONG + "1,2," + "4" * 3_000_000 + "\n1,2,3\n", "line 30002"),
        (LONG + "1,2," + "4" * 20_000_000 + "\n1,2,3\n", "line 30002"),
        (LONG + '1,2,"3\n' + LONG * 20, "line 30002"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_fault_is_named(load_each_way, content, message):
    assert message in load_each_way.refusal(content)


def test_a_line_break_in_a_cell_is_stored_as_lf(load_each_way):
    stored = load_each_way('x,"the\nnote"\n1,"a\nb"\n2,\n')
    assert stored.metadata == [{"the\nnote": "a\nb"}, {"the\nnote": None}]


def test_a_very_wide_file(load):
    rows = [[row + column / 8 for column in range(3_000)] for row in range(400)]
    header = ",".join(["id", *(f"x{column}" for column in range(3_000)), "label"])
    content = header + "".join(f'\np{at},{",".join(map(str, row))},"a, {at}"' for at, row in enumerate(rows))
    assert 'line 401, column "x0": "x"' in load.refusal(content.replace("p399,399.0", "p399,x"))
    stored = load(content, id="id")
    assert (stored.vectors, stored.ids[-1], stored.metadata[-1]) == (rows, "p399", {"label": "a, 399"})


def test_late_cells_are_neither_rounded_nor_renumbered(load):
    stored = load(LONG + "2.6,1,007\n")
    assert stored.vectors[-1] == [2.6, 1]
    assert (stored.metadata[0], stored.metadata[-1]) == ({"label": "0"}, {"label": "007"})
    assert [vector[1] for vector in stored.vectors[:-1]] == [row % 11 for row in range(30_000)]


def test_missing_values(load):
    content = "x,y,sex\n1,NA,m\n2.5,3,NA\n,4,f\n5,-200,f\n"
    stored = load(content, missing="skip")
    assert (stored.vectors, stored.report.skipped) == ([[2.5, 3], [5, -200]], 2)
    assert stored.metadata == [{"sex": None}, {"sex": "f"}]
    own_markers = load.fresh()(content.replace("1,NA", "1,-200.0"), missing="skip", na=["-200"])
    assert (own_markers.metadata, own_markers.report.skipped) == ([{"sex": "NA"}], 3)
    assert 'line 3, column "x"' in load.fresh().refusal(content.replace("2.5", "2.5x"), missing="skip")


@pytest.mark.parametrize("header", ["x,y", ",".join(f"c{at}" for at in range(40))])
def test_infinity_as_a_marker_hides_no_typo(load, header):
    rows = "".join(f"{cell}{',0.5' * header.count(',')}\n" for cell in ("1.5", "2.5", "inf", "3.5"))
    assert load(f"{header}\n{rows}", missing="skip", na="inf").report.skipped == 1
    assert "line 3" in load.fresh().refusal(f"{header}\n{rows}".replace("2.5", "2.5x"), missing="skip", na="inf")


def test_a_marker_is_read_with_the_files_decimal_mark(load):
    stored = load('x\n9.999\n"9,999"\n1.5\n', missing="skip", na="9,999", decimal=".")
    assert stored.vectors == [[9.999], [1.5]]


def test_lines_are_counted_past_skipped_rows(load):
    message = load.refusal("id,x\na,\nb,1\nc,\nd,\nb,2\n", id="id", missing="skip")
    assert "the id on line 3 and the id on line 6" in message


def test_a_wide_file(load):
    rows = [[f"{row}.{column}5" for column in range(40)] for row in range(3)]
    content = "".join(";".join(row) + "\n" for row in rows).replace(".", ",")
    assert 'line 2, column "column39"' in load.refusal(content.replace("1,395", "x"), delimiter=";")
    assert load(content, delimiter=";").vectors == [list(map(float, row)) for row in rows]


def test_a_path_is_no_pattern(load):
    for name, content in [("a1", "9,9\n"), ("[a]*", "1,2\n")]:
        load.folder /= f"../{name}"
        load.folder = load.folder.resolve()
        load.folder.mkdir()
        assert load.fresh()(content).vectors == [list(map(float, content.split(",")))]
