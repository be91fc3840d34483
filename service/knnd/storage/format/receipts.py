"""Receipts as a change holds them, in a field, and as a snapshot does, in arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knnd.model import limits
from knnd.model.arrays import Array
from knnd.storage.failures import FormatError
from knnd.store.receipts import KEY_DTYPE, Receipt, Receipts, Run
from knnd.store.texts import Texts

RECORD_BYTES = 32  # At least.
_COLUMNS = {"keys": KEY_DTYPE, "times": "<f8", "sizes": "<i8", "records": "u1", "records.offsets": "<i8"}
_MOST_RUNS = 1_000


def as_rows(receipts: Sequence[Receipt]) -> list[Any]:
    return [(key.hex(), time, record.hex(), size) for key, time, record, size in receipts]


def from_rows(rows: Sequence[Any]) -> tuple[Receipt, ...]:
    return tuple(Receipt(bytes.fromhex(key), time, bytes.fromhex(record), size) for key, time, record, size in rows)


def as_arrays(receipts: Receipts, size: int) -> dict[str, Array]:
    """`size` is the number of points in the snapshot."""
    return {
        f"receipts.{number}.{name}": array
        for number, run in enumerate(receipts.as_runs(size))
        for name, array in zip(_COLUMNS, (*run[:3], run.records.data, run.records.offsets), strict=True)
    }


def from_arrays(arrays: Mapping[str, Array]) -> Receipts:
    """The arrays may be a stranger's, so they are checked."""
    numbers = range(min(len(arrays) // len(_COLUMNS), _MOST_RUNS))
    expected = {
        f"receipts.{number}.{name}": (np.dtype(kind), 1) for number in numbers for name, kind in _COLUMNS.items()
    }
    if arrays.keys() != expected.keys() or any((a.dtype, a.ndim) != expected[name] for name, a in arrays.items()):
        raise FormatError("has receipts of the wrong kind")
    receipts = Receipts(tuple(_run(*(arrays[f"receipts.{number}.{name}"] for name in _COLUMNS)) for number in numbers))
    if receipts.nbytes() > 2 * limits.IDEMPOTENCY_BYTES:
        raise FormatError("has more receipts than an index remembers")
    return receipts


def _run(keys: Array, times: Array, sizes: Array, records: Array, offsets: Array) -> Run:
    if not 0 < len(keys) == len(times) == len(sizes) == len(offsets) - 1:
        raise FormatError("has receipts whose columns are empty or differ in length")
    is_cut_right = (offsets[0], offsets[-1]) == (0, len(records)) and offsets.min() == 0
    if not (is_cut_right and np.diff(offsets).min() >= RECORD_BYTES and (np.abs(times) < 2**53).all()):
        raise FormatError("has receipts that knnd did not write")
    return Run(keys, times, sizes, Texts(records, offsets), float(times.max()))
