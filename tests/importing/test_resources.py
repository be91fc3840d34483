"""Imports keep to the memory limit, and cost in line with their bytes."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pytest

from knnd.errors import ConflictError
from tests.importing.writers import parquet
from tests.servers import Server, peak_rss

LIMIT = 128 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limited"), "--memory-limit", LIMIT) as server:
        yield server


@pytest.fixture
def upload(limited):
    """Imports a file. Afterwards the server's memory must have stayed in bounds."""
    Path(f"/proc/{limited.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    yield lambda content, name="a", **options: limited.http.post(
        f"/indexes/{name}/import", content=content, params=options
    )
    peak = peak_rss(limited.process)
    for index in limited.http.get("/indexes").json()["indexes"]:
        limited.http.delete(f"/indexes/{index['name']}")
    assert peak < 2 * LIMIT + (400 << 20)


def repeated(count, length):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["a" * length])


def in_lists(values, length):
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)


def compressed(column, **options):
    columns = {"x": np.arange(len(column), dtype=float), "big": column}
    return parquet(columns, compression="zstd", store_schema=False, **options)


SMALL_FILES_OF_MUCH = {
    "many texts": lambda: compressed(repeated(17_000, 60_000)),
    "long texts": lambda: compressed(repeated(1_000, 1_000_000)),
    "nested texts": lambda: compressed(in_lists(repeated(100_000, 10_000), 5)),
    "texts in objects": lambda: compressed(pa.StructArray.from_arrays([repeated(17_000, 60_000)], ["text"])),
    "one large page": lambda: compressed(repeated(1_000, 150_000).cast(pa.string()), use_dictionary=False),
    "long lists": lambda: compressed(in_lists(pa.array(np.zeros(20_000_000, bool)), 2_000_000)),
}


@linux_only
@pytest.mark.parametrize("kind", SMALL_FILES_OF_MUCH)
def test_a_small_file_that_decodes_to_much(upload, kind):
    content = SMALL_FILES_OF_MUCH[kind]()
    assert upload(content, format="parquet").json()["code"] == "out_of_memory"
    assert upload(content, format="parquet", preview=True).status_code in (200, 507)
    assert upload(content, format="parquet", drop="big").json()["imported"] >= 10


@linux_only
def test_a_long_column_name_counts_in_each_row(upload):
    assert upload(f"x,{'n' * 20_000}\n" + "1,a\n" * 50_000).json()["code"] == "out_of_memory"


@linux_only
def test_imports_at_once_take_turns(upload):
    content = compressed(in_lists(pa.array(np.ones(2_500 * 768, np.float32)), 768))
    with ThreadPoolExecutor(8) as threads:
        answers = [upload(content, format="parquet", id="x")]
        answers += threads.map(lambda _: upload(content, format="parquet", id="x"), range(8))
    assert {answer.json().get("code") for answer in answers} <= {None, "out_of_memory"}
    assert sum(answer.is_success for answer in answers) > 1


@linux_only
def test_a_key_of_its_own_in_each_line(upload, limited):
    objects = [{f"key{row % 4_000}": row} for row in range(40_000)]
    content = b"\n".join(orjson.dumps({"vector": [row, 1], **each}) for row, each in enumerate(objects))
    assert upload(content, format="jsonl").json()["imported"] == len(objects)
    assert limited.http.post("/indexes/a/vectors/list", json={"limit": 5_000}).json()["metadata"] == objects[:5_000]


def test_lines_with_many_keys_are_read_like_those_with_few(load):
    shared = {f"a{number}": "s" for number in range(40)}
    lines = [
        {"x": 1, **shared, "p": 1.5, "q": None},
        {"x": None, "p": 2, "gone": 1},
        {"x": 3},
        {"x": 4, "a0": "t", "r": {"deep": ["é\n"]}, "metadata": {"inner": None}},
    ]
    content = b"\n".join(map(orjson.dumps, lines)) + b'\n{"x": 5, "p": 7, "p": 8}'
    stored = load(content, format="jsonl", features=["x"], missing="skip")
    fourth = {"inner": None, "a0": "t", "r": {"deep": ["é\n"]}}
    assert stored.metadata == [{**shared, "p": 1.5}, {}, fourth, {"p": 7}]
    assert (stored.roles["q"], stored.roles["gone"], stored.roles["p"]) == ("ignored", "ignored", "metadata")


def test_an_import_waits_for_no_other_index(load):
    other = load.fresh()
    load("x\n1\n"), other("x\n1\n")
    other.folder /= "other"
    other.folder.mkdir()
    writing, write = threading.Event(), load.index.write
    load.index.write = lambda *args, **options: (writing.set(), write(*args, **options))[1]
    with ThreadPoolExecutor(2) as threads, load.index.paused():
        held_up = threads.submit(load, "x\n2\n", mode="append")
        assert writing.wait(60)
        assert threads.submit(other, "x\n2\n", mode="append").result(30).report.count == 2
    assert held_up.result().report.count == 2


def test_an_import_appends_to_an_index_that_another_has_just_created(load, monkeypatch):
    def after_another_import(*args, **options):
        monkeypatch.undo()
        load("x\n2\n")
        return load.catalog.create(*args, **options)

    monkeypatch.setattr(load.catalog, "create", after_another_import)
    assert load("x\n2\n", mode="append").ids == [0, 1]


def test_two_imports_never_both_find_an_index_empty(load):
    load("x\n1\n", settings={"k": 1})
    load.index.delete(np.array([0]), None)
    write = load.index.write

    def after_another_import(*args, **options):
        load.index.write = write
        load("x\n2\n")
        return write(*args, **options)

    load.index.write = after_another_import
    with pytest.raises(ConflictError, match="has 1 points already"):
        load("x\n3\n")
    assert load.index.view.count() == 1


@linux_only
def test_lines_that_do_not_fit_take_no_memory(upload):
    start = "x,y,z\n" + "1,2,3\n" * 2_000
    assert upload(start + ",\n" * 600_000 + "4,5,6\n").json()["imported"] == 2_001
    assert "line 2002 ends before" in upload(start + "1,2\n" * 600_000, mode="append").json()["detail"]


@linux_only
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_wide_files_fit_a_small_limit(upload, format):
    row = {f"pixel{number}": 0.5 for number in range(784)}
    lines = [",".join(row), *[",".join(["0.5"] * 784)] * 300] if format == "csv" else [orjson.dumps(row).decode()] * 300
    assert upload("\n".join(lines), format=format).json()["imported"] == 300


@pytest.mark.parametrize(
    ("fault", "message"),
    [("7\n", "line 40003 ends before"), ('7,"a"b\n', "line 40003 has a quotation mark"), ("", None)],
)
def test_a_short_blank_line_hides_no_fault_after_it(load, fault, message):
    content = "x,y\n" + "".join(f"{row % 9},t{row}\n" for row in range(40_000)) + " \n" + fault + "8,last\n"
    if message:
        assert message in load.refusal(content)
    else:
        assert [each["y"] for each in load(content).metadata] == [*(f"t{row}" for row in range(40_000)), "last"]


@linux_only
@pytest.mark.parametrize(
    ("format", "short", "long"),
    [("csv", b"1,a\n", b'1,"%b"\n'), ("jsonl", b'{"x": 1}\n', b'{"x": 1, "t": "%b"}\n')],
    ids=["csv", "jsonl"],
)
def test_long_rows_after_short_ones(upload, format, short, long):
    long = long % ((b"a" * 999 + (b"\n" if format == "csv" else b" ")) * 500)
    assert upload(iter([short * 2_000, *[long] * 500]), format=format).json()["code"] == "out_of_memory"
