"""Workbooks, gzip and JSON arrays."""

import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pytest

from knnd.engine.database import Database
from knnd.model import limits

TABLE = b"x,y,label\n1.5,2,a\n2.5,3,b\n"
ARRAY = b'[{"x": 1.5, "y": 2, "label": "a"},\n {"x": 2.5e0, "y": 3, "label": "b"}]'
VECTORS = [[1.5, 2], [2.5, 3]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def test_a_workbook(load):
    rows = [
        ["Measurements"],
        [],
        ["x", "y", "label", "day", "note"],
        [1.5, 2, "007", datetime.date(2024, 3, 1), 'two\nlines, "quoted"'],
        [0.1 + 0.125, 3, "b", datetime.datetime(2024, 3, 1, 12, 30)],
    ]
    content = workbook(Data=rows, Other=[["z"], [9]])
    stored = load(content, format="xlsx")
    assert stored.vectors == [[1.5, 2], [0.225, 3]]
    assert stored.metadata == [
        {"label": "007", "day": "2024-03-01", "note": 'two\nlines, "quoted"'},
        {"label": "b", "day": "2024-03-01T12:30:00", "note": None},
    ]
    assert 'only "Data" was read' in stored.report.notes[0]
    assert [load.fresh()(content, format="xlsx", sheet=sheet).vectors for sheet in ("other", 1)] == [[[9]]] * 2
    assert 'its sheets are "Data", "Other"' in load.fresh().refusal(content, format="xlsx", sheet="third")
    assert 'row 6, column "x"' in load.fresh().refusal(workbook(Data=[*rows, ["#DIV/0!", 1]]), format="xlsx")
    assert "format=xlsx" in load.fresh().refusal(content)
    assert "format=xlsx only" in load.fresh().refusal(TABLE, sheet="Data")


def test_a_json_array(load):
    stored = load(b"\xef\xbb\xbf" + ARRAY, format="json")
    assert (stored.vectors, stored.metadata) == (VECTORS, [{"label": "a"}, {"label": "b"}])
    assert load.fresh()("[[1.5, 2], [2.5, 3]]", format="json").vectors == VECTORS
    assert 'item 1 (counted from 0), column "y"' in load.fresh().refusal(ARRAY.replace(b"3", b"null"), format="json")


@pytest.mark.parametrize(("format", "content"), [("csv", TABLE), ("json", ARRAY)])
def test_gzip_needs_no_option(load, format, content):
    assert load(gzip.compress(content[:9]) + gzip.compress(content[9:]), format=format).vectors == VECTORS


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("csv", gzip.compress(TABLE)[:-5]),
        ("csv", gzip.compress(TABLE)[:-8] + bytes(8)),
        ("xlsx", TABLE),
        ("xlsx", workbook(Data=[["x"], [1]])[:-40]),
        ("xlsx", workbook(Data=[])),
        *(("json", content) for content in (b"", b"[]", b"[1]", ARRAY[:-1], ARRAY + ARRAY, b'[{"x": "\\ud800"}]')),
        ("json", b"[" * 2_000 + b"]" * 2_000),
        ("json", b'[{"x": 1, "t": "%b"}]' % (b"a" * 3_000_000)),
    ],
    ids=range(13),
)
def test_a_damaged_file_is_refused(load, format, content):
    assert str(load.folder) not in load.refusal(content, format=format)


def test_unpacking_is_bounded(load, tmp_path, monkeypatch):
    content = io.BytesIO(workbook(Data=[["x"], [1]]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/wide.xml", b"<row>" + b"<c/>" * 5_000_000 + b"</row>")
    load.catalog = Database(tmp_path / "small", memory_limit=128 << 20)
    assert "memory" in load.refusal(content.getvalue(), format="xlsx")
    assert np.array_equal(load.fresh()(workbook(Data=[["x"], [1]]), format="xlsx").vectors, [[1]])
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100_000)
    assert "unpacks to more than 100,000" in load.refusal(gzip.compress(TABLE + b"1,2,a\n" * 100_000))
    load.catalog.close()


def test_a_decimal_comma_applies_to_the_texts_of_a_workbook_and_leaves_its_numbers(load):
    content = workbook(Data=[["x", "y", "price"], [1.234, "1.200,5", 2.125], ["2,5", 1e-7, 3.5]])
    stored = load(content, format="xlsx", decimal=",", features=["x", "y"])
    assert stored.vectors == [[1.234, 1200.5], [2.5, 1e-7]]
    assert [row["price"] for row in stored.metadata] == [2.125, 3.5]
