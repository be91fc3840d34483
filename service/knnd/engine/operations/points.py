"""Writing, reading, listing and deleting points."""

import base64
import re
from bisect import bisect_right
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np
import orjson

from knnd.engine.inputs import one_id
from knnd.engine.writes import Write
from knnd.errors import InvalidInputError, NotFoundError
from knnd.model import points as schemas
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams
from knnd.server.json import json_stream
from knnd.server.routing import INDEX, POINT, Router
from knnd.server.service import Call
from knnd.store import reads
from knnd.store.filters.conditions import Filter
from knnd.store.points import STORED, Columns, Id, Ids, Points, id_at, id_order
from knnd.store.protocol import View

router = Router("Vectors")

_DEFAULT_PAGE = 100
_IDS = Columns(ids=True)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


@router.add("POST", INDEX + "/vectors", schemas.Written, "write")
def write_vectors(call: Call, body: schemas.NewPoints) -> dict[str, Any]:
    """Add or replace points, all or nothing. A write that names its ids is safe to repeat."""
    write = Write(body.ids, body.vectors, body.metadata, body.labels)
    if not write.lengths:
        raise InvalidInputError("a write needs vectors, or ids with labels or metadata", "missing_vector")
    ids, count = call.index.write(write)
    return {"ids": json_stream.flat(ids), "count": count}


@router.add("GET", POINT, schemas.Point, "inline")
def get_vector(call: Call) -> dict[str, Any]:
    """One point, as it was written."""
    call.expect(1, SearchParams(k=1), None, STORED)
    return _point(reads.stored(call.view, _id_in_path(call)))


@router.add("PATCH", POINT, schemas.Point, "write")
def patch_metadata(call: Call, body: schemas.MetadataPatch) -> dict[str, Any]:
    """Merge into one point's metadata. Its vector stays."""
    return _point(call.index.patch_metadata(_id_in_path(call), body.metadata))


@router.add("DELETE", POINT, None, "write", status=204)
def delete_vector(call: Call) -> None:
    """Delete one point."""
    point_id = _id_in_path(call)
    if not call.index.delete(point_id, None):
        raise NotFoundError(f"index {call.name!r} has no point with id {id_at(point_id, 0)!r}", "unknown_id")


@router.add("POST", INDEX + "/vectors/list", schemas.Page, "long")
def list_vectors(call: Call, body: schemas.Listing) -> dict[str, Any]:
    """A page of points in id order. Ids that are not stored are passed over."""
    view, limit = call.view, body.limit or _DEFAULT_PAGE
    after = None if body.cursor is None else _read_cursor(body.cursor, view)
    is_at_hand = not body.sample and body.ids is None and json_stream.are_few(view, limit)
    if body.sample:
        if body.ids is not None or after is not None:
            raise InvalidInputError("a sample takes neither ids nor a cursor")
        points, total = _sample(view, body.filter, limit)
    elif body.ids is None:
        points = view.page(after, limit + 1, STORED if is_at_hand else _IDS, body.filter)
        total = view.count(body.filter)
    else:
        points, total = _page_of_ids(view, body.ids, body.filter, after, limit + 1)
    cursor = None
    if len(points) > limit:
        points = points.take(np.arange(limit))
        cursor = base64.urlsafe_b64encode(orjson.dumps(id_at(points.ids, limit - 1))).decode()
    stored = json_stream.Stored(view, points.ids, points if is_at_hand else None)
    return {
        "ids": json_stream.flat(points.ids),
        "vectors": stored.packed_vectors() if body.packed else json_stream.flat(stored.vectors()),
        "metadata": json_stream.flat(stored.metadata()),
        "total": total,
        "cursor": cursor,
    }


@router.add("POST", INDEX + "/vectors/delete", schemas.Deleted, "write")
def delete_vectors(call: Call, body: schemas.Deletion) -> dict[str, Any]:
    """Delete by ids, by filter, or the points that meet both."""
    for name in body.model_fields_set:
        if getattr(body, name) is None:  # Passing over it would delete more than was meant.
            raise InvalidInputError(f"on a delete, {name} may be neither null nor {{}}", "empty_selector")
    return {"deleted": call.index.delete(body.ids, body.filter)}


def _id_in_path(call: Call) -> Ids:
    state = call.view.state
    try:
        text = unquote_to_bytes(call.point).decode()
    except UnicodeDecodeError:
        raise InvalidInputError("the id in the path is not percent-encoded UTF-8", "invalid_id") from None
    return one_id(int(text) if state.id_kind != "string" and _INTEGER.fullmatch(text) else text, state)


def _point(points: Points) -> dict[str, Any]:
    metadata = orjson.loads(points.metadata.data.data or b"{}")
    return {
        "id": points.ids.tolist()[0],
        "vector": points.vectors[0],
        "label": metadata.get("label"),
        "metadata": metadata,
    }


def _page_of_ids(view: View, ids: Ids, where: Filter | None, after: Id | None, limit: int) -> tuple[Points, int]:
    found = view.get(ids, Columns(ids=True), where)[1]
    distinct = found.ids.take(np.unique(found.ages, return_index=True)[1])
    order = id_order(distinct)
    start = 0 if after is None else bisect_right(order, after, key=lambda position: id_at(distinct, position))
    return view.get(distinct.take(order[start : start + limit]), _IDS)[1], len(order)


def _sample(view: View, where: Filter | None, limit: int) -> tuple[Points, int]:
    """In id order, and the same for as long as the index is."""
    total = view.count(where)
    if total <= limit:
        return view.page(None, limit, _IDS, where), total
    chosen = np.sort(np.random.default_rng(0).choice(total, limit, replace=False))
    parts, start = [], 0
    for chunk in view.chunks(Columns(ids=True), where):
        cancellation.check()
        first, last = chosen.searchsorted((start, start + len(chunk)))
        parts.append(chunk.take(chosen[first:last] - start))
        start += len(chunk)
    ids = Points.concatenate(parts).ids
    return view.get(ids.take(id_order(ids)), _IDS)[1], total


def _read_cursor(cursor: str, view: View) -> Id:
    try:
        after: Id = orjson.loads(base64.urlsafe_b64decode(cursor))
        one_id(after, view.state)
    except (ValueError, InvalidInputError):
        raise InvalidInputError("cursor is not one that this index gave out", "invalid_cursor") from None
    return after
