"""Answers as replies: JSON, with packed arrays or in a frame if the caller asked for that.

Writing JSON holds the GIL, so a long column is written a slice at a time, as fast as the client reads.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from knnd.engine import answers
from knnd.engine.answers import (
    COLUMN_TYPES,
    FEW_BYTES,
    NUMBER_BYTES,
    OBJECT_BYTES,
    Answer,
    Grouped,
    NeighborList,
    StoredMetadata,
    StoredVectors,
    Winners,
    dumps,
)
from knnd.kernels.columns import json_cuts
from knnd.model import media, packed
from knnd.model.arrays import Array, Ints
from knnd.model.fields import Request
from knnd.model.operations import Operation
from knnd.server.replies import JSON, SEND_BYTES, Pieces, Reply
from knnd.store.points import Field
from knnd.store.texts import Texts


class _Column(NamedTuple):
    """Any column, as something that can write a stretch of itself."""

    length: int
    entry_bytes: int
    json: Callable[[int, int], bytes]  # Entries start:stop as a JSON array.

    def slices(self) -> Iterator[tuple[int, int, bytes]]:
        """Start, stop and JSON of each. One that turns out far too long is cut, or a slow reader would hold it."""
        start = 0
        step = longest = FEW_BYTES // max(self.entry_bytes, 1) or 1
        while start < self.length:
            stop = min(start + step, self.length)
            text = self.json(start, stop)
            step = min(longest, (stop - start) * FEW_BYTES // len(text) or 1)
            if len(text) <= 4 * FEW_BYTES or stop == start + 1:
                yield start, stop, text
                start = stop


def reply(operation: Operation, request: Request, answer: Answer, index: str, wants_frame: bool) -> Reply:
    """The reply to a request on the index named `index`."""
    if operation.file == "download":
        saved_as = f'attachment; filename="{index}.knnd"'  # The name of an existing index needs no escaping.
        headers = (b"content-type", media.FILE.encode()), (b"content-disposition", saved_as.encode())
        return Reply(operation.status, headers, rest=answer["content"]).advanced()
    if operation.result is None:
        return Reply(operation.status, ())
    if COLUMN_TYPES.isdisjoint(map(type, answer.values())):
        return Reply(operation.status, JSON, dumps(answer))
    if wants_frame and operation.result.has_frame and getattr(request, "packed", True):
        return _frame(answers.flattened(answer))
    if not getattr(request, "packed", False):
        return Reply(operation.status, JSON, rest=_document(answer, ())).advanced()
    to_pack = (StoredVectors, np.ndarray) if operation.result.has_frame else (StoredVectors,)
    return Reply(operation.status, JSON, rest=_document(answers.flattened(answer), to_pack)).advanced()


def warm() -> None:
    """Load the kernels that writing needs, so that the event loop never waits for the compiler."""
    texts = Texts.of([b"1"])
    texts.take(np.zeros(1, np.int64)).parsed()
    list(_grouped(Grouped(texts, np.array([0, 0, 1]))))


def _frame(answer: Answer) -> Reply:
    """A document whose arrays travel as raw bytes."""
    arrays = {name: value for name, value in answer.items() if isinstance(value, np.ndarray)}
    others = {name: value for name, value in answer.items() if name not in arrays}
    blocks = (
        part[start : start + SEND_BYTES]
        for part in packed.frame_start(arrays)
        for start in range(0, len(part), SEND_BYTES)
    )
    pieces = cast("Pieces", chain(blocks, _document(others, (StoredVectors,))))  # Views join as bytes do.
    return Reply(200, ((b"content-type", media.FRAME.encode()),), rest=pieces).advanced()


def _document(fields: Mapping[str, Any], to_pack: tuple[type, ...]) -> Pieces:
    yield b"{"
    for position, (name, value) in enumerate(fields.items()):
        yield b"," * (position > 0) + dumps(name) + b":"
        if type(value) in to_pack:
            yield from _packed(value)
        elif isinstance(value, Grouped):
            yield from _grouped(value)
        elif type(value) in COLUMN_TYPES:
            yield from _flat(_column(value))
        else:
            yield dumps(value)
    yield b"}"


def _flat(column: _Column) -> Pieces:
    yield b"["
    for start, _, text in column.slices():
        yield b"," * (start > 0) + text[1:-1]
    yield b"]"


def _grouped(value: Grouped) -> Pieces:
    source, offsets = value.column, value.offsets
    if len(offsets) == 1:
        return iter([b"[]"])
    if isinstance(source, np.ndarray):
        counts = offsets[1:] - offsets[:-1]
        if source.size * NUMBER_BYTES <= FEW_BYTES * len(counts) and (counts == counts[0]).all():
            return _flat(_column(source.reshape(len(counts), counts[0], *source.shape[1:])))
    return _ragged(_column(source), offsets[1:-1])


def _ragged(column: _Column, boundaries: Ints) -> Pieces:
    yield b"[["
    for start, stop, text in column.slices():
        first, last = boundaries.searchsorted((start, stop))
        breaks = np.bincount(boundaries[first:last] - start, minlength=stop - start)
        array = np.frombuffer(bytearray(text), np.uint8)
        out = np.empty(len(array) + 3 * (last - first), np.uint8)
        yield out[: json_cuts.regroup(array, breaks, start == 0, out)].tobytes()
    yield b"],[" * int(len(boundaries) - boundaries.searchsorted(column.length))
    yield b"]]"


def _packed(source: Array | StoredVectors) -> Pieces:
    if isinstance(source, StoredVectors):
        dtype, shape = str(source.view.space.dtype), (len(source.ids), source.view.space.dimension)
    else:
        dtype, shape = source.dtype.name, source.shape
    # Base64 pieces can be joined only if they hold a multiple of three bytes.
    step = 3 * (FEW_BYTES // (8 * max((1, *shape[1:]))) or 1)
    yield dumps({"dtype": dtype, "shape": shape, "data": ""})[:-2]
    for start in range(0, shape[0], step):
        stop = min(start + step, shape[0])
        rows = source.rows(start, stop) if isinstance(source, StoredVectors) else source[start:stop]
        yield packed.pack(rows)["data"].encode()
    yield b'"}'


def _column(source: Any) -> _Column:
    match source:
        case Texts():
            return _Column(
                len(source), _mean_bytes(source), lambda start, stop: source.slice(start, stop).json_strings()
            )
        case Field(codes=codes, values=values):
            return _Column(
                len(codes), _mean_bytes(values), lambda start, stop: values.take(codes[start:stop]).json_values()
            )
        case Winners():
            return _column(source.labels())
        case StoredVectors():
            entry_bytes = source.view.space.dimension * NUMBER_BYTES
            return _Column(len(source.ids), entry_bytes, lambda start, stop: dumps(source.rows(start, stop)))
        case StoredMetadata():
            return _Column(len(source.ids), OBJECT_BYTES, lambda start, stop: source.rows(start, stop).json_values())
        case NeighborList():
            return _Column(len(source.span), source.entry_bytes, source.json)
    return _Column(len(source), NUMBER_BYTES * source[:1].size, lambda start, stop: _numbers(source[start:stop]))


def _numbers(array: Array) -> bytes:
    """NaN is written as null, and so is a whole row of it."""
    text = dumps(np.ascontiguousarray(array))
    has_empty_rows = array.ndim == 2 and array.dtype.kind == "f" and np.isnan(array[:, :1]).any()
    return text.replace(dumps([None] * array.shape[1]), b"null") if has_empty_rows else text


def _mean_bytes(texts: Texts) -> int:
    return texts.nbytes // max(len(texts), 1)
