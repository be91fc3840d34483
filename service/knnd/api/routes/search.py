"""Nearest neighbours of one query or of many."""

from typing import Any

import numpy as np

from knnd.algorithms.protocol import Request
from knnd.api import replies, writing
from knnd.api.call import Call
from knnd.api.replies import Reply
from knnd.api.routing import INDEX, Router
from knnd.api.schemas.search import BatchQuery, BatchResult, Query, QueryResult
from knnd.arrays import Floats
from knnd.index import id_rules, reading
from knnd.index.points import Columns, Ids, Points
from knnd.index.store import Found, View

router = Router("Search")

_DEFAULT_K = 10
_FEW = 64


@router.add("POST", INDEX + "/query", QueryResult, "inline", gathers=True)
def query(call: Call, body: Query) -> list[dict[str, Any]]:
    """The nearest `k` points (10 by default), or those within `radius`."""
    found = _search(call, body, writing.neighbor_columns(body.include or ()), "vector")
    return [{"neighbors": neighbors, "exact": found.exact} for neighbors in writing.neighbor_lists(found)]


@router.add("POST", INDEX + "/query/batch", BatchResult, "inline")
def query_batch(call: Call, body: BatchQuery) -> dict[str, Any] | Reply:
    """Many queries, on all cores. `packed` answers are several times faster to write and to read."""
    include = body.include or ()
    found = _search(call, body, Columns(ids=True, fields=("label",) if "label" in include else ()), "vectors[{}]")
    ids, settings = found.points.ids, call.view.state.settings
    if not len(ids):  # An index without points has no column that would tell the kind.
        ids = id_rules.parse_ids((), call.view.state.id_kind)
    stored = _Stored(call.view, ids)
    sources: dict[str, writing.Source] = {"ids": ids, "distances": found.distances}
    if "vector" in include:
        sources["vectors"] = writing.fetched(len(ids), settings.dimension, stored.vectors)
    if "metadata" in include:
        sources["metadata"] = writing.fetched(len(ids), 0, stored.metadata)
    if "label" in include:
        sources["labels"] = found.points.fields["label"]
    if not body.packed:
        lists = {name: writing.grouped(source, found.offsets) for name, source in sources.items()}
        return {**lists, "exact": found.exact}
    others: dict[str, Any] = {"exact": found.exact}
    if sources.pop("vectors", None):
        others["vectors"] = writing.packed_rows(settings.dtype, (len(ids), settings.dimension), stored.vectors)
    return _flat_answer(sources | {"counts": np.diff(found.offsets)}, others, call.wants_frame)


def _flat_answer(sources: dict[str, writing.Source], others: dict[str, Any], framed: bool) -> dict[str, Any] | Reply:
    arrays = {name: source for name, source in sources.items() if framed and isinstance(source, np.ndarray)}
    fields = {
        name: writing.packed_if_numbers(source) for name, source in sources.items() if name not in arrays
    } | others
    return replies.frame(arrays, fields) if framed else fields


def _search(call: Call, body: Query | BatchQuery, columns: Columns, place: str) -> Found:
    vectors, ids, count = body.queries()
    request = body.request(_DEFAULT_K, body.ef)
    written = columns._replace(vectors=True) if body.include else columns

    def search(request: Request) -> Found:
        call.expect(count, request, body.filter, written)
        return reading.neighbors(
            call.view, vectors=vectors, ids=ids, request=request, where=body.filter, columns=columns, place=place
        )

    if request.k is None and call.inline and count == 1:
        # A radius has no bound on its cost, so it needs a thread. Mostly, a search with a bound finds everything.
        found = search(request._replace(k=_FEW, exact=True))
        if len(found.distances) < _FEW:
            return found
    return search(request)


class _Stored:
    """A batch may name the same points millions of times, so their bulky columns are fetched as they are written."""

    def __init__(self, view: View, ids: Ids) -> None:
        self._view, self._ids = view, ids

    def vectors(self, start: int, stop: int) -> Floats:
        return self._points(start, stop, Columns(vectors=True)).vectors

    def metadata(self, start: int, stop: int) -> writing.Column:
        return writing.objects(self._points(start, stop, Columns(metadata=True)).metadata)

    def _points(self, start: int, stop: int, columns: Columns) -> Points:
        return self._view.get(self._ids.take(np.arange(start, stop)), columns)[1]
