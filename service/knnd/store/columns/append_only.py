"""Columns that one writer appends to while readers keep using the part that they know."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from knnd.model.arrays import Array, Ints
from knnd.resources import address_space, threads
from knnd.store.texts import Texts

_LARGE_BYTES = 64 << 20
_WORTH_SPLITTING_BYTES = 4 << 20
_LONGEST_EXPECTED_TEXT = 256  # A few long texts say little about the rest.


class AppendOnly:
    """An array that grows at its end. `filled` is what it holds, and stays valid for a reader that keeps it."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._buffer: Array = np.empty((0, *row_shape), dtype)
        self.filled: Array = self._buffer

    def __len__(self) -> int:
        return len(self.filled)

    def reserve(self, extra: int) -> None:
        """Ensure capacity for `extra` more rows. Spare capacity is only address space until it is written to."""
        length = len(self.filled)
        if length + extra > len(self._buffer):
            capacity = length + extra + max(min(16, length), length // 2, extra // 4)
            buffer = _empty(capacity, self._buffer.shape[1:], self._buffer.dtype)
            buffer[:length] = self.filled
            self._buffer, self.filled = buffer, buffer[:length]

    def extend(self, values: Array) -> None:
        start = len(self.filled)
        if (stop := start + len(values)) > len(self._buffer):
            self.reserve(len(values))
        if values.nbytes < _WORTH_SPLITTING_BYTES:
            self._buffer[start:stop] = values
        else:  # Most of the time goes to the system, for each page that is touched first.
            added = self._buffer[start:stop]
            threads.run_in_slices(lambda some: np.copyto(added[some], values[some], "unsafe"), len(values))
        self.filled = self._buffer[:stop]

    @property
    def nbytes(self) -> int:
        return self.filled.nbytes

    def bytes_of(self, rows: Ints) -> int:
        return len(rows) * self._buffer.strides[0] if len(self.filled) else 0


def _empty(rows: int, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Space for at least so many rows. A large column gets all that it can ever need, where that is free."""
    row_values = math.prod(row_shape)
    size = rows * row_values * dtype.itemsize
    if size < _LARGE_BYTES or dtype.hasobject or (memory := address_space.reserve(size)) is None:
        return np.empty((rows, *row_shape), dtype)
    rows = len(memory) // (row_values * dtype.itemsize)
    return np.frombuffer(memory, dtype, rows * row_values).reshape(rows, *row_shape)


class AppendOnlyTexts:
    """Texts that grow at their end. They take no memory for as long as every text is blank."""

    def __init__(self) -> None:
        self._data, self._offsets = AppendOnly(np.uint8), AppendOnly(np.int64)
        self._length = self._expected_length = 0
        self.nbytes = 0
        self._texts: Texts | None = None

    def __len__(self) -> int:
        return self._length

    @property
    def filled(self) -> Texts:
        return Texts.blank(self._length) if self._texts is None else self._texts

    def take(self, rows: Ints) -> Texts:
        return Texts.blank(len(rows)) if self._texts is None else self._texts.take(rows)

    def slice(self, start: int, stop: int) -> Texts:
        return Texts.blank(stop - start) if self._texts is None else self._texts.slice(start, stop)

    def reserve(self, extra: int) -> None:
        """Expect `extra` more texts. This takes effect with the next ones, which show how long a text is."""
        self._expected_length = self._length + extra

    def extend(self, texts: Texts) -> None:
        count, data, offsets = len(texts), self._data, self._offsets
        if self._texts is not None or len(texts.data):
            if self._texts is None:
                offsets.extend(np.zeros(self._length + 1, np.int64))
            if (coming := self._expected_length - self._length) > count > 0:
                offsets.reserve(coming)
                data.reserve(coming * min(len(texts.data) // count, _LONGEST_EXPECTED_TEXT))
            offsets.extend(texts.offsets[1:] + len(data.filled))
            data.extend(texts.data)
            self._texts = Texts(data.filled, offsets.filled)
            self.nbytes = self._texts.nbytes
        self._length += count

    def extend_by(self, count: int, texts: Texts) -> None:
        """Add `count` texts: these, or blanks if there are none."""
        if self._texts is None and not len(texts.data):
            self._length += count
        else:
            self.extend(texts if len(texts) else Texts.blank(count))

    def bytes_before(self, row: int) -> int:
        return 0 if self._texts is None else self._texts.bytes_between(0, row) + self._texts.offsets.itemsize * row

    def bytes_of(self, rows: Ints) -> int:
        return 0 if self._texts is None else self._texts.bytes_of(rows) + self._texts.offsets.itemsize * len(rows)
