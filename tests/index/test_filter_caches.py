import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from knnd.resources import cancellation
from knnd.resources.memory_budget import Account, MemoryBudget
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.space import Space
from knnd.store import metadata
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.table import Table
from knnd.store.memory.view import Contents, MemoryView
from knnd.store.points import Columns, Points
from knnd.store.protocol import State
from tests.index.catalogs import new

LABEL = Columns(fields=("label",))


def extended(view, objects):
    ids = np.arange(view.rows, view.rows + len(objects))
    view.table.append(Points(ids, np.zeros((len(objects), 2)), metadata.encode(objects)))
    return replace(view, rows=len(view.table))


def view_of(objects):
    return extended(MemoryView(State(new()), Space(2), Tuning.of(new()), Contents.of(Table(Space(2)))), objects)


@pytest.fixture
def past(monkeypatch):
    """Stands in for the budget: acts whenever a view's caches have grown past a size."""

    def watch(view, size, act):
        monkeypatch.setattr(Account, "cache_grew", lambda *_: view.cache_bytes > size and act())

    return watch


def count_and_peak(view, document):
    view_of([{"n": [1]}]).count(parse_filter(document))  # Compiles.
    tracemalloc.start()
    try:
        return view.count(parse_filter(document)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_filter_on_long_lists_takes_little_more_than_their_codes():
    view = view_of([{"n": list(range(row, row + 500))} for row in range(4000)])
    count, peak = count_and_peak(view, {"n": 700})
    assert count == 500
    assert peak < 30e6
    assert 8e6 < view.cache_bytes < 9e6


def test_a_filter_does_without_a_column_that_does_not_fit(past):
    view = view_of([{"n": list(range(500 * row, 500 * row + 500))} for row in range(2000)])
    past(view, 2e6, view.drop_caches)
    count, peak = count_and_peak(view, {"n": {"$gte": 1000, "$lt": 900_001}})
    assert count == 1799
    assert peak < 20e6
    assert view.count(parse_filter({"n": 7})) == 1
    assert 0 < view.cache_bytes < 20_000  # Masks are kept, and the column is not tried again.


def test_a_column_that_the_budget_cannot_drop_stays_within_the_limit():
    view = view_of([{"n": list(range(500 * row, 500 * row + 500))} for row in range(1000)])
    view.table.account.budget = MemoryBudget(4 << 20)
    assert view.count(parse_filter({"n": 499_999})) == 1
    assert view.cache_bytes < 20_000


def test_answers_are_the_same_when_nothing_can_be_cached(past):
    objects = [{"label": [row % 3], "n": {"a": [row]}, "pad": "x" * 2000} for row in range(300)]
    for most in (0, math.inf):
        past(view := view_of(objects), most, view.drop_caches)
        where, columns = parse_filter({"label": 1}), Columns(fields=("label", "n"))
        for _ in range(2):
            (points,) = view.chunks(columns, where)
            assert points.fields["label"].tolist() == [[1]] * 100
            assert points.fields["n"].tolist() == [item["n"] for item in objects[1::3]]


def test_caches_are_counted_and_can_be_dropped():
    view, where = view_of([{"n": row % 2} for row in range(50_000)]), parse_filter({"n": 1})
    view.count(parse_filter({"n": 0}))
    before = view.cache_bytes
    view.search(np.zeros((2, 2)), SearchParams(k=1), where, Columns())
    assert view.cache_bytes - before > 50_000 + 4 * 25_000
    view.drop_caches()
    assert view.cache_bytes == 0
    assert view.count(where) == 25_000


def test_the_estimate_builds_nothing(monkeypatch):
    view, where = view_of([{"n": row, "label": "x" * 20} for row in range(20_000)]), parse_filter({"n": 1})
    view = replace(view, segments=(view.seal(0),))
    for _ in range(20):
        view.search(np.zeros((1, 2)), SearchParams(k=1), where, LABEL)
    view = extended(view, [{"n": 1}])
    assert view.query_seconds(where, LABEL) < 1e-3
    for other in range(40):
        view.table.field(str(other))
    view = extended(view, [{"n": 1}])
    monkeypatch.delattr(Table, "field")
    assert view.query_seconds(where, Columns()) == math.inf
    assert view.query_seconds(None, LABEL) == math.inf


def test_a_few_large_rows_are_not_estimated_as_quick():
    assert view_of([{"label": 1, "pad": "x" * 60_000}] * 50).query_seconds(None, LABEL) == math.inf


def test_chunks_stay_small_where_large_rows_lie_together():
    view = view_of([{}] * 200_000 + [{"pad": "x" * 60_000}] * 600)
    sizes = [(len(chunk), chunk.nbytes) for chunk in view.chunks()]
    assert sum(rows for rows, _ in sizes) == view.rows
    assert max(size for _, size in sizes) < 20e6


def test_a_cancelled_filter_stops_and_spoils_nothing(past):
    view, where = view_of([{"n": row % 2, "pad": "x" * 2000} for row in range(1000)]), parse_filter({"n": 1})
    token = cancellation.Token()
    past(view, 2500, token.cancel)
    with cancellation.scope(token), pytest.raises(cancellation.CancelledError):
        view.count(where)
    assert view.count(where) == 500
