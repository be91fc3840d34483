"""A column of integers or texts that can be searched by value."""

import secrets
from typing import Any

import numpy as np

from knnd.kernels.columns import chains
from knnd.kernels.columns import keys as kernels
from knnd.model.arrays import Ints
from knnd.store.columns.append_only import AppendOnly, AppendOnlyTexts
from knnd.store.points import Ids
from knnd.store.texts import Texts

_SEED = secrets.randbits(63)  # Callers choose the keys, so they must not be able to choose collisions.


class HashIndex:
    """A column of keys with a hash table from each key to its rows, for one writer and readers without a lock.

    A key may be appended again; a reader finds its newest row among those that the reader knows.
    """

    def __init__(self, texts: bool) -> None:
        self._column: Any = AppendOnlyTexts() if texts else AppendOnly(np.int64)
        self._table = (np.zeros(1, np.int32), np.empty(0, np.int32))
        self._length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def filled(self) -> Ids:
        keys: Ids = self._column.filled
        return keys

    @property
    def nbytes(self) -> int:
        slots, previous = self._table
        return int(self._column.nbytes) + slots.nbytes + previous.itemsize * self._length

    def bytes_of(self, rows: Ints) -> int:
        """What these rows take, without their share of the hash table."""
        return int(self._column.bytes_of(rows))

    def reserve(self, extra: int) -> None:
        needed = self._length + extra
        if needed > len(self._table[1]):
            self._column.reserve(extra)
            table = (np.zeros(3 * needed, np.int32), np.empty(2 * needed, np.int32))
            if len(self):
                kernels.insert(*table, _SEED, _arrays(self.filled), 0, len(self))
            self._table = table

    def extend(self, keys: Ids) -> Ints:
        """Append keys, and return for each the row that held it before, or -1."""
        start, stop = self._length, self._length + len(keys)
        self.reserve(stop - start)
        self._column.extend(keys)
        kernels.insert(*self._table, _SEED, _arrays(self.filled), start, stop)
        self._length = stop
        return self._table[1][start:stop]

    def find(self, keys: Ids, count: int) -> Ints:
        """For each key, its newest row below `count`, or -1."""
        rows = np.empty(len(keys), np.int64)
        kernels.find(*self._table, _SEED, _arrays(self.filled), count, _arrays(keys), rows)
        return rows

    def find_all(self, keys: Ids, start: int, stop: int) -> Ints:
        """Every row among start:stop that holds one of these distinct keys, in no order."""
        newest, previous, rows = self.find(keys, stop), self._table[1], np.empty(2 * len(keys), np.int64)
        while (count := chains.follow(previous, newest, start, rows)) > len(rows):
            rows = np.empty(count, np.int64)
        return rows[:count]


def previous_duplicates(keys: Ids) -> Ints:
    """For each key, the last position before its own that holds the same key, or -1."""
    return HashIndex(isinstance(keys, Texts)).extend(keys)


def buckets(keys: Ids, count: int) -> Ints:
    """For each key, a number below `count`: evenly spread, and the same in every process."""
    numbers = np.empty(len(keys), np.int64)
    kernels.homes(np.empty(count, np.int32), 0, _arrays(keys), numbers)
    return numbers


def _arrays(keys: Ids) -> Any:
    return (keys.data, keys.offsets) if isinstance(keys, Texts) else np.ascontiguousarray(keys, np.int64)
