"""Writing, reading, listing and deleting points."""

import math
from bisect import bisect_right

import numpy as np
import orjson

from knnd.engine import cursors, inputs, record_writes, records
from knnd.engine.answers import Answer, StoredMetadata, StoredRecords, StoredVectors, are_few, dumps, has_records
from knnd.engine.conditions import Conditions
from knnd.engine.operations.searches import search_cost
from knnd.engine.plans import Plan, Step, Target
from knnd.engine.writes import Write
from knnd.errors import InvalidInputError, NotFoundError, Place
from knnd.model.fields import Nothing
from knnd.model.points import Deletion, Listing, MetadataPatch, NewPoints, Update
from knnd.model.settings import Settings
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams
from knnd.store import id_rules, reads
from knnd.store.features.encoder import Encoder
from knnd.store.filters.conditions import Filter
from knnd.store.points import STORED, Columns, Id, Ids, Points, id_at, id_order
from knnd.store.protocol import State, View

_DEFAULT_PAGE = 100
_IDS = Columns(ids=True)


def write(target: Target, request: NewPoints) -> Answer:
    state, given, has_labels = target.index.view.state, request.metadata, request.labels is not None
    has_features = request.vectors is not None or request.records is not None
    change = Write(
        vectors=None if request.vectors is None else inputs.vectors(request.vectors, state),
        ids=None if request.ids is None else inputs.ids(request.ids, state),
        labels=None if request.labels is None else inputs.labels(request.labels),
        metadata=None if given is None else inputs.written_metadata(given, state, has_labels, has_features),
        merge=bool(request.merge),
        ttl=math.inf if request.ttl == "none" else request.ttl,
        conditions=_conditions(request, state),
        replacing=_replacing(request, state),
    )
    features = request.features
    if request.records is not None:
        change, features = record_writes.with_records(change, request.records, state), state.settings.features
    elif features is not None:
        change = record_writes.with_features(change, features, state)
    if not change.lengths:
        raise InvalidInputError("a write needs vectors, or ids with labels, metadata or ttl", "missing_vector")
    with records.errors_as_given(request):
        written = target.index.write(change, attempt=target.attempt, features=features)
    answer: Answer = {"ids": written.ids, "count": written.count}
    if request.replace is not None:
        answer["deleted"] = written.deleted
    if request.on_conflict == "skip":
        answer["skipped"] = written.skipped
    return answer


def plan_get(target: Target, request: Nothing) -> Plan:
    view = target.index.view
    point_id = inputs.id_from_text(target.id, view.state)
    return Step(
        lambda: _point(reads.stored(view, point_id), view.state.settings),
        search_cost(view, SearchParams(k=1), None, STORED),
    )


def patch(target: Target, request: MetadataPatch) -> Answer:
    state = target.index.view.state
    point_id, changes = inputs.id_from_text(target.id, state), inputs.patch(request.metadata, state)
    return _point(*target.index.patch_metadata(point_id, changes, target.attempt))


def delete_one(target: Target, request: Nothing) -> Answer:
    point_id = inputs.id_from_text(target.id, target.index.view.state)
    if not target.index.delete(point_id, None, target.attempt):
        raise NotFoundError(f"index {target.name!r} has no point with id {id_at(point_id, 0)!r}", "unknown_id")
    return {}


def delete(target: Target, request: Deletion) -> Answer:
    return {"deleted": target.index.delete(*_selectors(target, request, "a delete"), target.attempt)}


def update(target: Target, request: Update) -> Answer:
    inputs.metadata([request.metadata])  # A patch that cannot be stored is refused even if nothing matches.
    changes = inputs.patch(request.metadata, target.index.view.state)
    return {"updated": target.index.update(*_selectors(target, request, "an update"), changes, target.attempt)}


def list_page(target: Target, request: Listing) -> Answer:
    view = target.index.view
    limit, where = _DEFAULT_PAGE if request.limit is None else request.limit, inputs.where(request.filter, view.state)
    include = ("vector", "metadata") if request.include is None else request.include
    wanted = Columns(ids=True, vectors="vector" in include, metadata="metadata" in include)
    after = None if request.cursor is None else _read_cursor(request.cursor, view)
    is_at_hand = not request.sample and request.ids is None and are_few(view, limit)
    if request.sample:
        if request.ids is not None or after is not None:
            raise InvalidInputError("a sample takes neither ids nor a cursor")
        points, total = _sample(view, where, limit)
    elif request.ids is None:
        points = view.page(after, limit + 1, wanted if is_at_hand else _IDS, where) if limit else _none(view)
        total = view.count(where)
    else:
        points, total = _page_of_ids(view, inputs.ids(request.ids, view.state), where, after, limit + 1)
    cursor = None
    if not limit:
        points = _none(view)
    elif len(points) > limit:
        points = points.take(np.arange(limit))
        cursor = cursors.text(id_at(points.ids, limit - 1))
    ids, at_hand = points.ids, points if is_at_hand else None
    stored: Answer = {}
    if wanted.vectors:
        stored["vectors"] = StoredVectors(view, ids, at_hand)
    if wanted.metadata:
        stored["metadata"] = StoredMetadata(view, ids, at_hand)
    if wanted.vectors and has_records(view):
        stored["records"] = StoredRecords(view, ids, at_hand)
    return {"ids": ids, **stored, "total": total, "cursor": cursor}


def _none(view: View) -> Points:
    return Points(id_rules.parse_ids((), view.state.id_kind))


def _conditions(request: NewPoints, state: State) -> Conditions | None:
    if request.only == "existing" and request.ids is None and not (request.records and state.settings.id_column):
        raise InvalidInputError((Place("only"), " can be existing only in a write with ids"))
    where = inputs.named_filter("if", request.if_, state)
    if not (request.only or request.if_newer or where):
        return None
    newer = request.if_newer and inputs.field(request.if_newer, state)
    return Conditions(request.only, where, newer, skip=request.on_conflict == "skip")


def _replacing(request: NewPoints, state: State) -> Filter | None:
    if request.replace == {}:
        raise InvalidInputError((Place("replace"), " may not be {}, which would match every point"), "empty_selector")
    return inputs.named_filter("replace", request.replace, state)


def _selectors(target: Target, request: Deletion | Update, action: str) -> tuple[Ids | None, Filter | None]:
    ids = None if request.ids is None else inputs.ids(request.ids, target.index.view.state)
    where = inputs.where(request.filter, target.index.view.state)
    for name, selector in (("ids", ids), ("filter", where)):
        if selector is None and name in request.model_fields_set:  # Passing over it would change more than was meant.
            raise InvalidInputError((f"on {action}, ", Place(name), " may be neither null nor {}"), "empty_selector")
    return ids, where


def _point(points: Points, settings: Settings) -> Answer:
    metadata = orjson.loads(points.metadata.data.data or b"{}")
    vector = orjson.Fragment(dumps(points.vectors[0]))
    point = {"id": points.ids.tolist()[0], "vector": vector, "label": metadata.get("label"), "metadata": metadata}
    return point | {"record": Encoder.of(settings).records(points)[0]} if settings.features else point


def _page_of_ids(view: View, ids: Ids, where: Filter | None, after: Id | None, limit: int) -> tuple[Points, int]:
    found = view.get(ids, _IDS, where)[1]
    distinct = found.ids.take(np.unique(found.ages, return_index=True)[1])
    order = id_order(distinct)
    start = 0 if after is None else bisect_right(order, after, key=lambda position: id_at(distinct, position))
    return view.get(distinct.take(order[start : start + limit]), _IDS)[1], len(order)


def _sample(view: View, where: Filter | None, limit: int) -> tuple[Points, int]:
    """Some matching points in id order, which stay the same for as long as the index does."""
    total = view.count(where)
    if not limit:
        return _none(view), total
    if total <= limit:
        return view.page(None, limit, _IDS, where), total
    chosen = np.sort(np.random.default_rng(0).choice(total, limit, replace=False))
    parts, start = [], 0
    for chunk in view.chunks(_IDS, where):
        cancellation.check()
        first, last = chosen.searchsorted((start, start + len(chunk)))
        parts.append(chunk.take(chosen[first:last] - start))
        start += len(chunk)
    ids = Points.concatenate(parts).ids
    return view.get(ids.take(id_order(ids)), _IDS)[1], total


def _read_cursor(cursor: str, view: View) -> Id:
    with cursors.reading(cursor) as after:
        return id_at(inputs.one_id(after, view.state), 0)
