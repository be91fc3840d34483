"""Nearest neighbours of one query or of many."""

from typing import Any

import numpy as np

from knnd.model.searches import BatchQuery, BatchResult, Query, QueryResult
from knnd.search.protocol import SearchParams
from knnd.server import replies
from knnd.server.json import json_stream
from knnd.server.replies import Reply
from knnd.server.routing import INDEX, Router
from knnd.server.service import Call
from knnd.store import id_rules, reads
from knnd.store.points import Columns
from knnd.store.protocol import Found

router = Router("Search")

_DEFAULT_K = 10
_FEW = 64


@router.add("POST", INDEX + "/query", QueryResult, "inline", gathers=True)
def query(call: Call, body: Query) -> list[dict[str, Any]]:
    """The nearest `k` points (10 by default), or those within `radius`."""
    found = _search(call, body, None, "vector")
    lists = json_stream.neighbor_lists(call.view, found, body.include)
    return [{"neighbors": neighbors, "exact": found.exact} for neighbors in lists]


@router.add("POST", INDEX + "/query/batch", BatchResult, "inline")
def query_batch(call: Call, body: BatchQuery) -> dict[str, Any] | Reply:
    """Many queries, on all cores. `packed` answers are several times faster to write and to read."""
    include = body.include or ()
    found = _search(call, body, Columns(ids=True, fields=("label",) if "label" in include else ()), "vectors[{}]")
    ids = found.points.ids
    if not len(ids):  # An index without points has no column that would tell the kind.
        ids = id_rules.parse_ids((), call.view.state.id_kind)
    stored = json_stream.Stored(call.view, ids)
    sources: dict[str, json_stream.Source] = {"ids": ids, "distances": found.distances}
    if "vector" in include:
        sources["vectors"] = stored.vectors()
    if "metadata" in include:
        sources["metadata"] = stored.metadata()
    if "label" in include:
        sources["labels"] = found.points.fields["label"]
    if not body.packed:
        lists = {name: json_stream.grouped(source, found.offsets) for name, source in sources.items()}
        return {**lists, "exact": found.exact}
    others: dict[str, Any] = {"exact": found.exact}
    if sources.pop("vectors", None):
        others["vectors"] = stored.packed_vectors()
    return _flat_answer(sources | {"counts": np.diff(found.offsets)}, others, call.wants_frame)


def _flat_answer(
    sources: dict[str, json_stream.Source], others: dict[str, Any], framed: bool
) -> dict[str, Any] | Reply:
    arrays = {name: source for name, source in sources.items() if framed and isinstance(source, np.ndarray)}
    fields = {
        name: json_stream.packed_if_numbers(source) for name, source in sources.items() if name not in arrays
    } | others
    return replies.frame(arrays, fields) if framed else fields


def _search(call: Call, body: Query | BatchQuery, of_batch: Columns | None, place: str) -> Found:
    vectors, ids, count = body.queries()
    request = body.request(_DEFAULT_K, body.ef)

    def search(request: SearchParams) -> Found:
        columns = of_batch or json_stream.neighbor_columns(call.view, count, request.k, body.include)
        call.expect(count, request, body.filter, columns._replace(vectors=True) if body.include else columns)
        return reads.neighbors(
            call.view, vectors=vectors, ids=ids, request=request, where=body.filter, columns=columns, place=place
        )

    if request.k is None and call.inline and count == 1:
        # A radius has no bound on its cost, so it needs a thread. Mostly, a search with a bound finds everything.
        found = search(request._replace(k=_FEW, exact=True))
        if len(found.distances) < _FEW:
            return found
    return search(request)
