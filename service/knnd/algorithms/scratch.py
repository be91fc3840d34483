"""Working memory for kernels, which cannot allocate."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

from knnd import limits
from knnd.arrays import Array
from knnd.kernels.pairs import Pairs
from knnd.kernels.simd import LANES

# Pages that no search touches cost nothing.
PAIR_CAPACITY = 2 * limits.K + 4 * LANES
_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like np.empty, but starting on a cache line, so that no SIMD load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def empty_pairs(count: int) -> Pairs:
    return Pairs(np.empty(count), np.empty(count, np.int64))


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.pairs = empty_pairs(PAIR_CAPACITY), empty_pairs(PAIR_CAPACITY)


per_thread = _Buffers()
