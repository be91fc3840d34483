"""A binary min-heap of scored nodes. A key is a float32 score as a float64, with the node in the bits left over."""

import numpy as np

from knnd.kernels.compiler.jit import inline
from knnd.model.arrays import Floats

_MOST_NODES = 1 << 29


@inline
def key_of(score: float, node: int) -> float:
    """Pack a float32 score and a node into one float64 that sorts by the score."""
    return np.int64(np.float64(score).view(np.int64) | np.int64(node)).view(np.float64)


@inline
def node_of(key: float) -> int:
    return np.uint32(np.float64(key).view(np.int64) & _MOST_NODES - 1)  # type: ignore[return-value]


@inline
def score_of(key: float) -> float:
    return np.int64(np.float64(key).view(np.int64) & -_MOST_NODES).view(np.float64)


@inline
def push(heap: Floats, size: int, key: float) -> None:
    """Add a key. The heap starts at heap[1], and has `size` keys before this one."""
    at, one = np.uint64(size + 1), np.uint64(1)
    while at > one and key < heap[at >> one]:
        heap[at] = heap[at >> one]
        at >>= one
    heap[at] = key


@inline
def replace_least(heap: Floats, size: int, key: float) -> None:
    """Drop the least of the heap's `size` keys, and add `key`. It overwrites the entry after the last."""
    at, child = np.uint64(1), np.uint64(2)
    heap[np.uint64(size + 1)] = np.inf
    while child <= np.uint64(size):
        child += np.uint64(heap[child + np.uint64(1)] < heap[child])
        if not heap[child] < key:
            break
        heap[at], at, child = heap[child], child, child + child
    heap[at] = key


@inline
def pop(heap: Floats, size: int) -> float:
    """Remove and return the least of the heap's `size` keys."""
    least: float = heap[1]
    replace_least(heap, size - 1, heap[np.uint64(size)])
    return least
