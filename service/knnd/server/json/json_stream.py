"""Columns as values for a response document.

Writing JSON holds the GIL, so a long column becomes a generator that writes a slice at a time.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from knnd.kernels.columns import json_cuts
from knnd.model import packed
from knnd.model.arrays import Array, Floats, Ints
from knnd.server.replies import Pieces, dumps
from knnd.store.points import Columns, Field, Ids, Points
from knnd.store.protocol import Found, View
from knnd.store.texts import Texts

_SLICE_BYTES = 256 << 10
_NUMBER_BYTES = 20
_ENTRY_BYTES = 256  # Of a neighbour without its vector and metadata.
_OBJECT_BYTES = 1_024  # A guess, where objects are not at hand yet.
_FEW_OBJECTS = 320  # So many are fetched at once, though each may have 64 KiB.

Value = orjson.Fragment | Pieces


class Column(NamedTuple):
    length: int
    entry_bytes: int
    json: Callable[[int, int], bytes]  # Entries start:stop as a JSON array.

    @property
    def step(self) -> int:
        return _SLICE_BYTES // max(self.entry_bytes, 1) or 1

    def slices(self) -> Iterator[tuple[int, int, bytes]]:
        """Start, stop and JSON of each. One that turns out far too long is cut, or a slow reader would hold it."""
        start, step = 0, self.step
        while start < self.length:
            stop = min(start + step, self.length)
            text = self.json(start, stop)
            step = min(self.step, (stop - start) * _SLICE_BYTES // len(text) or 1)
            if len(text) <= 4 * _SLICE_BYTES or stop == start + 1:
                yield start, stop, text
                start = stop


Source = Array | Texts | Field | Column  # Texts are written as strings.


def flat(source: Source) -> Value:
    """A list with an element for each entry, or for each row of a matrix."""
    column = _column(source)
    if column.length <= column.step and len(text := column.json(0, column.length)) <= 4 * _SLICE_BYTES:
        return orjson.Fragment(text)
    return _flat_pieces(column)


def grouped(source: Source, offsets: Ints) -> Value:
    """A list of lists: list i has the entries offsets[i]:offsets[i + 1]."""
    if len(offsets) == 1:
        return orjson.Fragment(b"[]")
    if isinstance(source, np.ndarray):
        counts = offsets[1:] - offsets[:-1]
        if source.size * _NUMBER_BYTES <= _SLICE_BYTES * len(counts) and (counts == counts[0]).all():
            return flat(source.reshape(len(counts), counts[0], *source.shape[1:]))
    return _grouped_pieces(_column(source), offsets[1:-1])


class Stored:
    """The vectors and metadata of some points, fetched only as they are written, since they may take gigabytes."""

    def __init__(self, view: View, ids: Ids, at_hand: Points | None = None) -> None:
        self._view, self._ids, self._settings, self._at_hand = view, ids, view.state.settings, at_hand

    def vectors(self) -> Column:
        entry_bytes = self._settings.dimension * _NUMBER_BYTES
        return Column(len(self._ids), entry_bytes, lambda start, stop: dumps(self._vectors(start, stop)))

    def packed_vectors(self) -> Pieces:
        return packed_rows(self._settings.dtype, (len(self._ids), self._settings.dimension), self._vectors)

    def metadata(self) -> Column:
        def json(start: int, stop: int) -> bytes:
            return self.points(start, stop, Columns(metadata=True)).metadata.json_values()

        return Column(len(self._ids), _OBJECT_BYTES, json)

    def points(self, start: int, stop: int, columns: Columns) -> Points:
        if self._at_hand and stop - start == len(self._ids):
            return self._at_hand
        return self._view.get(self._ids.take(np.arange(start, stop)), columns)[1] if stop > start else Points()

    def _vectors(self, start: int, stop: int) -> Floats:
        return np.ascontiguousarray(self.points(start, stop, Columns(vectors=True)).vectors)


def packed_if_numbers(source: Source) -> Value:
    if not isinstance(source, np.ndarray):
        return flat(source)
    if source.nbytes <= _SLICE_BYTES:
        return orjson.Fragment(dumps(packed.pack(source)))
    return packed_rows(source.dtype.name, source.shape, lambda start, stop: source[start:stop])


def packed_rows(dtype: str, shape: tuple[int, ...], fetch: Callable[[int, int], Array]) -> Pieces:
    """A packed array whose rows are fetched only as they are written."""
    # Base64 pieces can be joined only if they hold a multiple of three bytes.
    step = 3 * (_SLICE_BYTES // (8 * max((1, *shape[1:]))) or 1)
    yield dumps({"dtype": dtype, "shape": shape, "data": ""})[:-2]
    for start in range(0, shape[0], step):
        yield packed.pack(fetch(start, min(start + step, shape[0])))["data"].encode()
    yield b'"}'


def are_few(view: View, points: int) -> bool:
    """Whether the vectors and metadata of so many points may be fetched at once."""
    return points <= _FEW_OBJECTS and points * view.space.dimension <= _SLICE_BYTES


def neighbor_columns(
    view: View, queries: int, k: int | None, include: Collection[str] | None, fields: tuple[str, ...] = ()
) -> Columns:
    """What `neighbor_lists` needs from a search, and `fields`. Vectors and metadata come along only if they are few."""
    fields = fields if "label" in fields else ("label", *fields)
    if include and k and are_few(view, queries * k):
        return Columns(True, "vector" in include, "metadata" in include, fields)
    return Columns(True, False, False, fields)


def neighbor_lists(view: View, found: Found, include: Collection[str] | None) -> list[list[dict[str, Any]] | Value]:
    """Each query's neighbours as objects. What `include` names and the search left out is fetched as it is written."""
    points, spans = found.points, pairwise(found.offsets.tolist())
    entry_bytes, missing = _ENTRY_BYTES, None
    if include and len(points):
        bulky = Columns(vectors="vector" in include, metadata="metadata" in include)
        entry_bytes += bulky.vectors * view.space.dimension * _NUMBER_BYTES
        if any(bulky) and not (len(points.vectors) or len(points.metadata)):
            entry_bytes, missing = entry_bytes + bulky.metadata * _OBJECT_BYTES, bulky
    if not missing and len(found.distances) * entry_bytes + points.metadata.data.size <= _SLICE_BYTES:
        entries = _entries(points, found.distances)
        return [entries[start:stop] for start, stop in spans]

    def json(first: int, start: int, stop: int) -> bytes:
        positions = np.arange(first + start, first + stop)
        some = points.take(positions)
        if missing:
            rest = Stored(view, some.ids).points(0, len(some), missing)
            some = replace(some, vectors=rest.vectors, metadata=rest.metadata)
        return dumps(_entries(some, found.distances[positions]))

    entry_bytes += _mean_bytes(points.metadata)
    return [flat(Column(stop - start, entry_bytes, partial(json, start))) for start, stop in spans]


def warm() -> None:
    """Load the kernels that writing needs, so that the event loop never waits for the compiler."""
    texts = Texts.of([b"1"])
    texts.take(np.zeros(1, np.int64)).parsed()
    list(_grouped_pieces(_column(texts), np.zeros(1, np.int64)))


def _entries(points: Points, distances: Floats) -> list[dict[str, Any]]:
    columns = zip(points.ids.tolist(), distances.tolist(), points.fields["label"].tolist(), strict=True)
    entries = [{"id": id_, "distance": distance, "label": label} for id_, distance, label in columns]
    if len(points.vectors):
        for entry, vector in zip(entries, points.vectors, strict=True):
            entry["vector"] = vector
    if len(points.metadata):
        for entry, text in zip(entries, points.metadata.to_bytes(), strict=True):
            entry["metadata"] = orjson.Fragment(text or b"{}")
    return entries


def _column(source: Source) -> Column:
    if isinstance(source, Column):
        return source
    if isinstance(source, Texts):
        return Column(len(source), _mean_bytes(source), lambda start, stop: source.slice(start, stop).json_strings())
    if isinstance(source, Field):
        codes, values = source.codes, source.values
        return Column(len(codes), _mean_bytes(values), lambda start, stop: values.take(codes[start:stop]).json_values())
    entry_bytes = _NUMBER_BYTES * source[:1].size
    return Column(len(source), entry_bytes, lambda start, stop: dumps(np.ascontiguousarray(source[start:stop])))


def _mean_bytes(texts: Texts) -> int:
    return texts.nbytes // max(len(texts), 1)


def _flat_pieces(column: Column) -> Pieces:
    yield b"["
    for start, _, text in column.slices():
        yield b"," * (start > 0) + text[1:-1]
    yield b"]"


def _grouped_pieces(column: Column, boundaries: Ints) -> Pieces:
    yield b"[["
    for start, stop, text in column.slices():
        first, last = boundaries.searchsorted((start, stop))
        breaks = np.bincount(boundaries[first:last] - start, minlength=stop - start)
        array = np.frombuffer(bytearray(text), np.uint8)
        out = np.empty(len(array) + 3 * (last - first), np.uint8)
        yield out[: json_cuts.regroup(array, breaks, start == 0, out)].tobytes()
    yield b"],[" * int(len(boundaries) - boundaries.searchsorted(column.length))
    yield b"]]"
