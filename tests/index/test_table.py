"""Reading columns out of a table gives the same values by each of its short cuts."""

import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.model.settings import Settings
from knnd.resources import threads
from knnd.search.space import Space
from knnd.store import metadata
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.table import Table
from knnd.store.points import Columns, Points
from knnd.store.texts import Texts

WANTED = Columns(ids=True, fields=("label",))


@pytest.fixture
def table():
    return Table(Space.of(Settings(name="points", dimension=1)))


def append(table, ids, labels):
    column = Texts.of([text.encode() for text in ids]) if isinstance(ids[0], str) else np.array(ids)
    return table.append(Points(column, np.zeros((len(ids), 1)), metadata.encode([{"label": one} for one in labels])))


def taken(table, rows):
    points = table.take(np.asarray(rows), WANTED, len(table))
    return points.ids.tolist(), points.fields["label"].tolist()


@pytest.mark.parametrize("later", [[3], [4], [1], [3, 4, 5], [3, 5, 4], [3, 1, 5]])
def test_ids_stay_right_when_they_stop_being_row_numbers(table, later):
    append(table, [0, 1, 2], "abc")
    rows = np.array([2, 0])
    assert table.take(rows, WANTED, 3).ids is rows
    assert table.take(rows.astype(np.int32), WANTED, 3).ids.dtype == np.int64
    assert append(table, later, later).tolist() == [one for one in later if one < 3]
    assert taken(table, range(len(table))) == ([0, 1, 2, *later], [*"abc", *later])


@pytest.mark.parametrize("id_of", [lambda row: 7 * row, lambda row: "x" * (row % 5) + str(row)])
def test_many_rows_are_taken_on_several_threads(table, monkeypatch, id_of):
    monkeypatch.setattr(threads, "WORTH_SPLITTING", 8)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    append(table, [id_of(row) for row in range(50)], range(50))
    rows = np.random.default_rng(0).integers(0, 50, 1_000).tolist()
    assert taken(table, rows) == ([id_of(row) for row in rows], rows)


@pytest.mark.parametrize("later", [["u\u0308", "\u00fc"], [["a"], {"b": 1}], [f"class {i}" for i in range(2_000)]])
def test_labels_keep_their_types_however_many_there_are(table, later):
    labels = [1, 1.0, True, "1", None, 2**63]
    append(table, range(len(labels)), labels)
    assert repr(taken(table, range(len(table)))[1]) == repr(labels)
    append(table, range(len(table), len(table) + len(later)), later)
    assert repr(taken(table, range(len(table)))[1]) == repr(labels + later)


def test_changing_an_answers_label_changes_no_other_answer(table):
    append(table, [0], [["a"]])
    taken(table, [0])[1][0].append("b")
    assert taken(table, [0])[1] == [["a"]]


@pytest.mark.parametrize(
    "condition", [np.int64(2), {"$in": (np.float32(2), 9)}, {"$in": np.array([2])}, {"$gt": np.float64(1.5)}]
)
def test_a_filter_from_python_may_hold_numpy_values_and_tuples(table, condition):
    append(table, [0, 1], [1, 2])
    assert parse_filter({"label": condition}).mask(table, 0, 2).tolist() == [False, True]


@pytest.mark.parametrize(
    "document",
    [
        {"$or": [{1: 2}]},
        {"a": {1: 2}},
        {"\ud800": 1},
        {"a": "\ud800"},
        {"a": {"$gt": "\ud800"}},
        {"a": np.float32("nan")},
        {"a": np.datetime64("2024-01-01", "ns")},
    ],
)
def test_a_filter_that_json_could_not_hold_is_refused(document):
    with pytest.raises(InvalidInputError, match=r"^filter"):
        parse_filter(document)
