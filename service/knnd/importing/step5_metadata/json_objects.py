"""Putting columns of JSON members together as one object for each point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnd.model.arrays import Ints
from knnd.resources import cancellation
from knnd.store.texts import Texts

_SLICE_BYTES = 4 << 20
_SLICE_TEXTS = 1 << 16


class Members(NamedTuple):
    """One field of the objects."""

    distinct: pa.Array  # Each starts with a comma, or is empty.
    positions: pa.Array  # Of each point's member in `distinct`.
    points: Ints | None  # Ascending. None stands for all of them.

    @property
    def nbytes(self) -> int:
        return int(self.distinct.nbytes + self.positions.nbytes + (0 if self.points is None else self.points.nbytes))


def offsets_of(fields: list[Members], count: int) -> Ints:
    """Where each of `count` objects starts, and the last ends. One without members is blank."""
    offsets = np.zeros(count + 1, np.int64)
    lengths = offsets[1:]
    for field in fields:
        own = pc.binary_length(field.distinct).take(field.positions).to_numpy()
        lengths[slice(None) if field.points is None else field.points] += own
    lengths += lengths > 0
    return np.cumsum(offsets, out=offsets)


def objects(fields: list[Members], offsets: Ints) -> Texts:
    """Built a slice at a time, in a time that goes by the members there are, not by fields times points."""
    data = np.empty(offsets[-1], np.uint8)
    slice_bytes = max(_SLICE_BYTES, len(fields) << 13)  # Each slice has a cost for each field.
    for start, stop in slices(offsets, slice_bytes):
        filled = np.diff(offsets[start : stop + 1]) > 0
        braces = pc.if_else(filled, pa.scalar("}", pa.large_string()), "")
        data[offsets[start] : offsets[stop]] = as_texts(_joined(fields, braces, start, stop)).data
        data[offsets[start:stop][filled]] = ord("{")  # In place of the first comma.
    return Texts(data, offsets)


def slices(offsets: Ints, size: int) -> Iterator[tuple[int, int]]:
    """Runs of texts of about `size` bytes, with a chance to stop before each."""
    start = 0
    while start < len(offsets) - 1:
        cancellation.check()
        stop = int(np.searchsorted(offsets, offsets[start] + size, "right")) - 1
        stop = min(max(stop, start + 1), start + _SLICE_TEXTS)
        yield start, stop
        start = stop


def as_texts(array: pa.Array) -> Texts:
    _, offsets, data = array.cast(pa.large_string()).buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return Texts(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), bounds - bounds[0])


def _joined(fields: list[Members], braces: pa.Array, start: int, stop: int) -> pa.Array:
    """Texts that, end to end, make up these objects."""
    whole = [field.distinct.take(field.positions[start:stop]) for field in fields if field.points is None]
    nothing = pa.scalar("", pa.large_string())
    if len(whole) == len(fields):
        return pc.binary_join_element_wise(*whole, braces, nothing)
    pieces = [(pc.binary_join_element_wise(*whole, nothing), np.arange(start, stop))] if whole else []
    for distinct, positions, points in fields:
        if points is not None:
            first, last = np.searchsorted(points, (start, stop)).tolist()
            pieces.append((distinct.take(positions[first:last]), points[first:last]))
    texts, owners = zip(*pieces, (braces, np.arange(start, stop)), strict=True)
    return pa.concat_arrays(texts).take(np.argsort(np.concatenate(owners), kind="stable"))
