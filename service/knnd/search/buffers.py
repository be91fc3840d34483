"""Working memory for kernels, which cannot allocate."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from knnd.kernels.simd import LANES
from knnd.kernels.topk.pairs import Pairs
from knnd.kernels.tree.walk import STACK_SIZE, TreeWalker
from knnd.model import limits
from knnd.model.arrays import Array

# Pages that no search touches cost nothing.
PAIR_CAPACITY = 2 * limits.K + 4 * LANES
_WALKER_CAPACITY, _WALKER_QUERIES = 1 << 17, 4_096
_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like np.empty, but starting on a cache line, so that no SIMD load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned(array: Array, dtype: DTypeLike) -> Array:
    """A writable copy that starts on a cache line."""
    copy = aligned_empty(array.shape, dtype)
    copy[...] = array
    return copy


def restored(saved: Array) -> Any:
    """A saved field as kernels want it: a number, or an aligned array. One that is so already is not copied."""
    if not saved.ndim:
        return saved.item()
    is_ready = saved.flags.carray and not saved.__array_interface__["data"][0] % _CACHE_LINE
    return saved if is_ready else aligned(saved, saved.dtype)


def new_walker(capacity: int, dtype: DTypeLike) -> TreeWalker:
    rows, spans = np.empty(capacity, np.int32), np.empty((_WALKER_QUERIES, 2), np.int64)
    stack = aligned_empty((STACK_SIZE + limits.DIMENSION,), dtype)
    return TreeWalker(rows, spans, np.empty(capacity, dtype), np.empty(capacity, dtype), stack)


def empty_pairs(count: int) -> Pairs:
    return Pairs(np.empty(count), np.empty(count, np.int64))


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.pairs = empty_pairs(PAIR_CAPACITY), empty_pairs(2 * PAIR_CAPACITY)
        self.shortlist, self.sorting = empty_pairs(PAIR_CAPACITY), empty_pairs(2 * PAIR_CAPACITY)
        self.walkers = {4: new_walker(_WALKER_CAPACITY, np.float32), 8: new_walker(_WALKER_CAPACITY, np.float64)}


per_thread = _Buffers()
