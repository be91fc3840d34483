"""Columns as values for a response document.

Writing JSON holds the GIL, so a long column becomes a generator that writes a slice at a time.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from knnd import packed
from knnd.api.replies import Pieces, dumps
from knnd.arrays import Array, Floats, Ints
from knnd.index.points import Columns, Field, Points
from knnd.index.store import Found
from knnd.index.texts import Texts
from knnd.kernels import json_cuts

_SLICE_BYTES = 256 << 10
_NUMBER_BYTES = 20
_OBJECT_BYTES = 256  # A guess, where objects are not at hand yet.

Value = orjson.Fragment | Pieces


class Column(NamedTuple):
    length: int
    entry_bytes: int
    json: Callable[[int, int], bytes]  # Entries start:stop as a JSON array.

    @property
    def step(self) -> int:
        return _SLICE_BYTES // max(self.entry_bytes, 1) or 1

    def slices(self) -> Iterable[tuple[int, int]]:
        return ((start, min(start + self.step, self.length)) for start in range(0, self.length, self.step))


Source = Array | Texts | Field | Column  # Texts are written as strings.


def flat(source: Source) -> Value:
    """A list with an element for each entry, or for each row of a matrix."""
    column = _column(source)
    return orjson.Fragment(column.json(0, column.length)) if column.length <= column.step else _flat_pieces(column)


def grouped(source: Source, offsets: Ints) -> Value:
    """A list of lists: list i has the entries offsets[i]:offsets[i + 1]."""
    if len(offsets) == 1:
        return orjson.Fragment(b"[]")
    if isinstance(source, np.ndarray):
        counts = offsets[1:] - offsets[:-1]
        if source.size * _NUMBER_BYTES <= _SLICE_BYTES * len(counts) and (counts == counts[0]).all():
            return flat(source.reshape(len(counts), counts[0], *source.shape[1:]))
    return _grouped_pieces(_column(source), offsets[1:-1])


def objects(metadata: Texts) -> Column:
    """Metadata, which is JSON already."""
    return Column(len(metadata), _mean_bytes(metadata), lambda start, stop: metadata.slice(start, stop).json_values())


def fetched(length: int, numbers: int, fetch: Callable[[int, int], Source]) -> Column:
    """Entries that are fetched only as they are written: vectors of so many numbers, or objects if that is 0."""
    entry_bytes = numbers * _NUMBER_BYTES or _OBJECT_BYTES
    return Column(length, entry_bytes, lambda start, stop: _column(fetch(start, stop)).json(0, stop - start))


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


def neighbor_columns(include: Collection[str] = (), fields: tuple[str, ...] = ()) -> Columns:
    """What `neighbor_lists` needs from a search, and `fields`."""
    fields = fields if "label" in fields else ("label", *fields)
    return Columns(True, "vector" in include, "metadata" in include, fields)


def neighbor_lists(found: Found) -> list[list[dict[str, Any]] | Value]:
    """Each query's neighbours as objects, with their vectors and metadata if the search fetched those."""
    points, spans = found.points, pairwise(found.offsets.tolist())
    entry_bytes = _OBJECT_BYTES + points.vectors.shape[1] * _NUMBER_BYTES
    if len(found.distances) * entry_bytes + points.metadata.data.size <= _SLICE_BYTES:
        entries = _entries(points, found.distances)
        return [entries[start:stop] for start, stop in spans]

    def json(first: int, start: int, stop: int) -> bytes:
        positions = np.arange(first + start, first + stop)
        return dumps(_entries(points.take(positions), found.distances[positions]))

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
    for start, stop in column.slices():
        yield b"," if start else b"["
        yield column.json(start, stop)[1:-1]
    yield b"]"


def _grouped_pieces(column: Column, boundaries: Ints) -> Pieces:
    yield b"[["
    for start, stop in column.slices():
        first, last = boundaries.searchsorted((start, stop))
        breaks = np.bincount(boundaries[first:last] - start, minlength=stop - start)
        array = np.frombuffer(bytearray(column.json(start, stop)), np.uint8)
        out = np.empty(len(array) + 3 * (last - first), np.uint8)
        yield out[: json_cuts.regroup(array, breaks, start == 0, out)].tobytes()
    yield b"],[" * int(len(boundaries) - boundaries.searchsorted(column.length))
    yield b"]]"
