"""Reads that work on any view, local or sharded."""

from dataclasses import replace

import numpy as np

from knnd.errors import NotFoundError
from knnd.model.arrays import Floats, Ints
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.search.rounds import check_total
from knnd.store import id_rules
from knnd.store.filters.conditions import Filter
from knnd.store.points import STORED, Columns, Ids, Points, id_at
from knnd.store.protocol import Found, View
from knnd.store.roster import Ranking, Roster

_NEIGHBOR_BYTES = 40  # Its row, distance, age and id, and the copies made on the way.
_FIELD_BYTES = 16
_QUERY_BYTES = 64  # A search's bookkeeping, however few neighbours it finds.
_ROSTER_BYTES = 96  # A point's id, age, position and rank, and the copies made on the way.
_FEW_NEIGHBORS = 1_000
_WORTH_COUNTING = 500_000  # Neighbours.


def neighbors(
    view: View,
    request: SearchParams,
    columns: Columns,
    where: Filter | None = None,
    vectors: Floats | None = None,
    ids: Ids | None = None,
) -> Found:
    """The neighbours of `vectors` or, if that is None, of the stored points `ids`."""
    given = ids if vectors is None else vectors
    assert given is not None
    queries = len(given)
    if request.radius is None and request.k and queries * request.k > request.limit:
        # Refused before any search is paid for.
        check_total(queries * min(request.k, view.count(where) - (ids is not None)), request.limit)
    if request.k is None:
        request = request._replace(neighbor_bytes=_neighbor_bytes(view, queries, columns, ids is not None))
    elif queries * request.k > _FEW_NEIGHBORS:
        matching = view.count(where) if queries * request.k > _WORTH_COUNTING else request.k
        most = min(queries * min(request.k, matching), request.limit)
        reservation.hold(queries * _QUERY_BYTES + most * _neighbor_bytes(view, queries, columns, ids is not None))
    if vectors is not None:
        return view.search(view.space.checked(vectors), request, where, columns)
    assert ids is not None
    reservation.hold(2 * 8 * queries * view.space.dimension)
    return neighbors_of_stored(view, stored(view, ids, Columns(vectors=True)), request, where, columns)


def _neighbor_bytes(view: View, queries: int, columns: Columns, is_copied: bool) -> int:
    """About how much memory each neighbour of an answer takes."""
    size = _NEIGHBOR_BYTES + _FIELD_BYTES * len(columns.fields)
    # A batch may repeat long ids without end, so their length is sampled.
    has_many_texts = columns.ids and view.state.id_kind == "string" and queries > 32
    if has_many_texts and (sample := next(view.chunks(Columns(ids=True)), None)):
        size += sample.ids.nbytes // len(sample)
    return size * (1 + is_copied)


def neighbors_of_stored(
    view: View, points: Points, request: SearchParams, where: Filter | None, columns: Columns
) -> Found:
    """The neighbours of `points`, which came from this view with their vectors. Each is left out of its own answer."""
    wider = request._replace(k=request.k and request.k + 1, spare=1)
    found = view.search(points.vectors, wider, where, columns)
    counts = np.diff(found.offsets)
    dropped = found.points.ages == np.repeat(points.ages, counts)
    offsets = _offsets_without(found.offsets, np.flatnonzero(dropped))
    if request.k is not None:  # A point that the filter or older duplicates kept out leaves one neighbour too many.
        dropped[found.offsets[1:][np.diff(offsets) > request.k] - 1] = True
        offsets = _offsets_without(found.offsets, np.flatnonzero(dropped))
    kept = np.flatnonzero(~dropped)
    check_total(len(kept), request.limit)
    return found.take(offsets, kept)


def _offsets_without(offsets: Ints, dropped: Ints) -> Ints:
    return offsets - dropped.searchsorted(offsets)


def roster(view: View, where: Filter | None) -> Roster:
    """The matching points, numbered oldest first."""

    def gathered() -> Roster:
        reservation.hold(view.count(where) * _ROSTER_BYTES)
        chunks = []
        for chunk in view.chunks(Columns(ids=True), where):
            cancellation.check()
            chunks.append(chunk)
        return Roster(Points.concatenate(chunks or [Points(id_rules.parse_ids((), view.state.id_kind))]))

    return view.remembered((Roster, where), gathered)


def ranking(view: View, where: Filter | None) -> Ranking:
    """The matching points, numbered in id order."""
    return view.remembered((Ranking, where), lambda: Ranking(roster(view, where)))


def completed(view: View, points: Points, wanted: Columns) -> Points:
    """Points that a search found, with the vectors and the metadata that are `wanted`."""
    rest = view.get(points.ids, Columns(vectors=wanted.vectors, metadata=wanted.metadata))[1]
    return replace(points, vectors=rest.vectors, gaps=rest.gaps, metadata=rest.metadata)


def stored(view: View, ids: Ids, columns: Columns = STORED) -> Points:
    """The points with these ids, in their order. An unknown id is an error."""
    present, points = view.get(ids, columns)
    if not present.all():
        unknown = id_at(ids, int(present.argmin()))
        raise NotFoundError(f"index {view.state.settings.name!r} has no point with id {unknown!r}", "unknown_id")
    return points
