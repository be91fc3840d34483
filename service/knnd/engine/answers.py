"""What operations return: a dict with the fields of the operation's result.

A value is plain JSON data, an `orjson.Fragment`, or a column: an array, `Texts` (strings), a `Field` (JSON values),
or one of the types here. Each door turns columns into its own form, so none makes an object for each row needlessly.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from knnd.model.arrays import Array, Floats, Ints
from knnd.store import reads
from knnd.store.features.encoder import Encoder
from knnd.store.points import Columns, Field, Ids, Points
from knnd.store.protocol import Found, View
from knnd.store.texts import Texts

Answer = dict[str, Any]

GROUP = ""  # Among the fields of neighbours: the value of their group. No path is empty.
NUMBER_BYTES = 20  # As JSON.
OBJECT_BYTES = 1_024  # A guess, where metadata is not at hand yet.
FEW_BYTES = 256 << 10  # So much JSON is made at once.
_NEIGHBOR_BYTES = 256  # Without its vector and metadata.
_FEW_OBJECTS = 320  # So many are fetched at once, though each may have 64 KiB.


def dumps(value: Any) -> bytes:
    """Plain data and arrays as JSON."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


@dataclass(frozen=True)
class _Stored:
    """A column of some points that is fetched only as it is read, since it may take gigabytes."""

    view: View
    ids: Ids
    at_hand: Points | None = None  # The same points, if they were few enough to fetch already.

    def _points(self, start: int, stop: int, wanted: Columns) -> Points:
        if self.at_hand and stop - start == len(self.ids):
            return self.at_hand
        return self.view.get(self.ids.take(np.arange(start, stop)), wanted)[1] if stop > start else Points()


class StoredVectors(_Stored):
    """The vectors of some points."""

    def rows(self, start: int, stop: int) -> Floats:
        if start == stop:
            return np.empty((0, self.view.space.dimension), self.view.space.dtype)
        return np.ascontiguousarray(self._points(start, stop, Columns(vectors=True)).vectors)


class StoredMetadata(_Stored):
    """The metadata of some points."""

    def rows(self, start: int, stop: int) -> Texts:
        return self._points(start, stop, Columns(metadata=True)).metadata


class StoredRecords(StoredMetadata):
    """The records of some points, as JSON."""

    def rows(self, start: int, stop: int) -> Texts:
        points = self._points(start, stop, Columns(vectors=True))
        return Texts.of([*map(dumps, Encoder.of(self.view.state.settings).records(points))] if len(points) else [])


@dataclass(frozen=True, slots=True)
class Grouped:
    """A list for each query: query i owns the entries offsets[i]:offsets[i + 1] of `column`."""

    column: Array | Texts | Field | StoredVectors | StoredMetadata
    offsets: Ints


@dataclass(frozen=True, slots=True)
class Winners:
    """A label for each query, as a position in `classes`, or -1 for null."""

    positions: Ints
    classes: Field

    def labels(self) -> Field:
        return replace(self.classes, codes=self.positions + 1)  # Value 0 of the classes is null.


@dataclass(frozen=True, slots=True)
class NeighborList:
    """One query's neighbours, when they are too many to be made into objects at once."""

    view: View
    found: Found
    span: range
    missing: Columns | None  # What is still to be fetched.
    entry_bytes: int

    def json(self, start: int, stop: int) -> bytes:
        positions = np.arange(self.span.start + start, self.span.start + stop)
        some = self.found.points.take(positions)
        if self.missing:
            some = reads.completed(self.view, some, self.missing)
        return dumps(neighbor_objects(self.view, some, self.found.distances[positions]))


COLUMN_TYPES = frozenset(
    {np.ndarray, Texts, Field, StoredVectors, StoredMetadata, StoredRecords, Grouped, Winners, NeighborList}
)


def flattened(answer: Answer) -> Answer:
    """The compact form of an answer: flat columns with `counts`, and `winners` with `classes`."""
    flat: Answer = {}
    for name, value in answer.items():
        if isinstance(value, Grouped):
            flat[name] = value.column
            if "counts" not in flat:
                flat["counts"] = np.diff(value.offsets)
        elif isinstance(value, Winners):
            flat |= {"winners": value.positions, "classes": value.classes}
        else:
            flat[name] = value
    return flat


def are_few(view: View, points: int) -> bool:
    """Whether the vectors and metadata of so many points may be fetched at once."""
    return points <= _FEW_OBJECTS and points * view.space.dimension <= FEW_BYTES


def has_records(view: View) -> bool:
    """Whether records go with the vectors of a list of points. Elsewhere they would only repeat them."""
    return view.state.settings.encodes and bool(view.state.settings.features)


def neighbor_columns(
    view: View, neighbors: int | None, include: Collection[str] | None, fields: tuple[str, ...] = ()
) -> Columns:
    """What `neighbor_lists` needs from a search, and `fields`. Vectors and metadata come along only if they are few."""
    fields = fields if "label" in fields else ("label", *fields)
    if include and neighbors and are_few(view, neighbors):
        return Columns(True, "vector" in include, "metadata" in include, fields)
    return Columns(True, False, False, fields)


def neighbor_lists(view: View, found: Found, include: Collection[str] | None) -> list[Any]:
    """Each query's neighbours as objects. What `include` names and the search left out is fetched as it is read."""
    points, spans = found.points, pairwise(found.offsets.tolist())
    entry_bytes, missing = _NEIGHBOR_BYTES, None
    if include and len(points):
        bulky = Columns(vectors="vector" in include, metadata="metadata" in include)
        entry_bytes += bulky.vectors * view.space.dimension * NUMBER_BYTES
        if any(bulky) and not (len(points.vectors) or len(points.metadata)):
            entry_bytes, missing = entry_bytes + bulky.metadata * OBJECT_BYTES, bulky
    if missing or len(found.distances) * entry_bytes + points.metadata.data.size > FEW_BYTES:
        entry_bytes += points.metadata.nbytes // len(points)
        return [NeighborList(view, found, range(*span), missing, entry_bytes) for span in spans]
    entries = neighbor_objects(view, points, found.distances)
    if include:  # Arrays and fragments are no plain data.
        return [orjson.Fragment(dumps(entries[start:stop])) for start, stop in spans]
    return [entries[start:stop] for start, stop in spans]


def neighbor_objects(view: View, points: Points, distances: Floats) -> list[dict[str, Any]]:
    """An object for each point, with its vector and metadata if they were fetched."""
    columns = zip(points.ids.tolist(), distances.tolist(), points.fields["label"].tolist())  # noqa: B905
    entries = [{"id": id_, "distance": distance, "label": label} for id_, distance, label in columns]
    if GROUP in points.fields:
        for entry, group in zip(entries, points.fields[GROUP].tolist(), strict=True):
            entry["group"] = group
    if len(points.vectors):
        for entry, vector in zip(entries, points.vectors, strict=True):
            entry["vector"] = vector
        if has_records(view):
            for entry, record in zip(entries, Encoder.of(view.state.settings).records(points), strict=True):
                entry["record"] = record
    if points.metadata.offsets.size > 1:
        for entry, text in zip(entries, points.metadata.to_bytes(), strict=True):
            entry["metadata"] = orjson.Fragment(text or b"{}")
    return entries
