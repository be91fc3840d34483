"""A hash table from keys to the rows that hold them, for one writer and readers that take no lock.

Keys are an int64 array, or texts as a (data, offsets) pair. A slot holds the newest row of its key,
plus one; `previous` leads from a row to the one before it, so a reader can step back into its own time.
"""

from typing import Any

import numpy as np
from numba import types

from knnd.kernels.columns.texts import compare
from knnd.kernels.compiler.jit import inline, intrinsic, kernel, overload
from knnd.model.arrays import Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
# Hashing a group of keys before probing lets their cache misses overlap.
GROUP = 32


@intrinsic
def _release_fence(context: Any) -> Any:
    """Make this thread's earlier writes visible to readers before its later ones."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("release")

    return types.void(), generate


@inline
def _mix(state: np.uint64, word: Any) -> np.uint64:
    state = (state ^ np.uint64(word)) * _GOLDEN
    return state ^ (state >> _HALF)


def _hash(keys: Any, position: int, seed: np.uint64) -> np.uint64:
    raise NotImplementedError


@overload(_hash)
def _hash_by_type(keys: Any, position: Any, seed: Any) -> Any:
    def of_text(keys: Any, position: Any, seed: Any) -> Any:
        data, offsets = keys
        for byte in data[offsets[position] : offsets[position + 1]]:
            seed = _mix(seed, byte)
        return seed

    return (lambda keys, position, seed: _mix(seed, keys[position])) if isinstance(keys, types.Array) else of_text


def _same(keys: Any, row: int, others: Any, position: int) -> bool:
    raise NotImplementedError


@overload(_same)
def _same_by_type(keys: Any, row: Any, others: Any, position: Any) -> Any:
    def of_texts(keys: Any, row: Any, others: Any, position: Any) -> Any:
        (data, offsets), (other_data, other_offsets) = keys, others
        other = other_data[other_offsets[position] : other_offsets[position + 1]]
        return compare(data[offsets[row] : offsets[row + 1]], other) == 0

    def of_integers(keys: Any, row: Any, others: Any, position: Any) -> Any:
        return keys[row] == others[position]

    return of_integers if isinstance(keys, types.Array) else of_texts


@inline
def _home(slots: Ints, keys: Any, position: int, seed: int) -> int:
    """The slot at which linear probing for a key starts."""
    fraction = (_hash(keys, position, np.uint64(seed)) * _GOLDEN) >> _HALF
    return int(np.int64((fraction * np.uint64(len(slots))) >> _HALF))


@inline
def _probe(table: tuple[Ints, Ints], keys: Any, count: int, wanted: Any, position: int, slot: int) -> tuple[int, int]:
    """From `slot` on: the key's slot and its newest row below `count`, or the first free slot and -1."""
    slots, previous = table
    while slots[slot]:
        row = slots[slot] - 1
        while row >= count:
            row = previous[row]
        if row >= 0 and _same(keys, row, wanted, position):
            return slot, row
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot, -1


@kernel
def insert(slots: Ints, previous: Ints, seed: int, keys: Any, start: int, stop: int) -> None:
    """Enter the keys of rows start:stop. The table must keep a free slot."""
    for first in range(start, stop, GROUP):
        last = min(first + GROUP, stop)
        for row in range(first, last):
            previous[row] = _home(slots, keys, row, seed)
        for row in range(first, last):
            slot, previous[row] = _probe((slots, previous), keys, row, keys, row, np.int64(previous[row]))  # type: ignore[arg-type]
            _release_fence()
            slots[slot] = row + 1


@kernel
def find(slots: Ints, previous: Ints, seed: int, keys: Any, count: int, wanted: Any, rows: Ints) -> None:
    """Fill `rows` with each wanted key's newest row below `count`, or -1."""
    for first in range(0, len(rows), GROUP):
        last = min(first + GROUP, len(rows))
        for position in range(first, last):
            rows[position] = _home(slots, wanted, position, seed)
        for position in range(first, last):
            rows[position] = _probe((slots, previous), keys, count, wanted, position, rows[position])[1]


@kernel
def homes(slots: Ints, seed: int, keys: Any, out: Ints) -> None:
    """Fill `out` with the slot at which probing for each key starts."""
    for position in range(len(out)):
        out[position] = _home(slots, keys, position, seed)
