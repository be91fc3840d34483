"""Resolving the changes to points that a caller selects, by ids or by a filter: deletes and updates."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError
from knnd.resources import cancellation
from knnd.store import id_rules, metadata, reads
from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids, Points, concatenate_ids, id_at
from knnd.store.protocol import Change, State, View


def resolve_delete(ids: Ids | None, where: Filter | None, view: View, state: State) -> Change | None:
    deleted = selected_ids(ids, where, view, state)
    return Change(state.following(), deleted=deleted) if len(deleted) else None


def resolve_update(
    ids: Ids | None, where: Filter | None, patch: dict[str, Any], view: View, state: State
) -> Change | None:
    if not len(chosen := selected_ids(ids, where, view, state, set(_paths_set_by(patch)))):
        return None
    try:
        return _patched(view.get(chosen)[1], patch, state)
    except InvalidInputError as error:
        error.relocate(lambda at: at if at.row is None else f"the merged metadata of {id_at(chosen, at.row)!r}")
        raise


def resolve_patch(point_id: Ids, patch: dict[str, Any], view: View, state: State) -> Change:
    return _patched(reads.stored(view, point_id), patch, state)


def selected_ids(ids: Ids | None, where: Filter | None, view: View, state: State, spelt: Collection[str] = ()) -> Ids:
    """The stored points that a write is to change, each once: those among `ids`, if given, that match.

    The fields `spelt` are taken to be spelt right, even if no point has them yet.
    """
    if ids is None and where is None:
        raise InvalidInputError("this needs ids, or a filter that is not empty", "empty_selector")
    if view.state.id_kind is None or (ids is not None and not len(ids)):
        return concatenate_ids([])
    with cancellation.scope(None):  # This thread may be serving another caller's request.
        if where is not None:
            _check_fields_are_known(where, view, spelt)
        if ids is None:
            return concatenate_ids([chunk.ids for chunk in view.chunks(Columns(ids=True), where)])
        id_rules.check_kind(ids, state.id_kind)
        _, found = view.get(ids, Columns(ids=True), where)
        return found.ids.take(np.flatnonzero(previous_duplicates(found.ages) < 0))


def unnamed(where: Filter, named: Ids | None, view: View, state: State) -> Ids:
    """The matching points that are not among `named`."""
    matches = selected_ids(None, where, view, state)
    if named is None or not (len(named) and len(matches)):
        return matches
    return matches.take(np.flatnonzero(previous_duplicates(concatenate_ids([named, matches]))[len(named) :] < 0))


def _patched(old: Points, patch: dict[str, Any], state: State) -> Change:
    """The points keep their vectors and their times of expiry."""
    written = replace(old, metadata=metadata.merged(old.metadata, metadata.encode([patch])), ages=old.ages[:0])
    return Change(state.following(), written=written)


def _paths_set_by(patch: dict[str, Any]) -> Iterator[str]:
    for key, value in patch.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{rest}" for rest in _paths_set_by(value))


def _check_fields_are_known(where: Filter, view: View, spelt: Collection[str]) -> None:
    """Every point lacks a misspelt field, so a condition that its lack satisfies would select them all."""
    where.check(view.state.settings, view.state.id_kind)  # The index may have changed since the request was planned.
    for path, _, present in dict.fromkeys(use for use in where.fields() if use.lack_helps):
        if path not in spelt and view.count() and not view.count(present):
            problem = f"no point has the metadata field {path[:100]!r}, so the condition on it holds for every point"
            advice = "a point's id is no field: use `$id`, or `ids`" if path in ("id", "_id") else "check its spelling"
            raise InvalidInputError(f"{problem}; {advice}. Nothing was changed", "unknown_field")
