"""Sorting (distance, row) pairs without branches that depend on the data."""

from typing import NamedTuple

import numpy as np

from knnd.arrays import Floats, Ints
from knnd.kernels import simd
from knnd.kernels.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.simd import LANES


class Pairs(NamedTuple):
    distances: Floats  # float64
    rows: Ints  # int64


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """The order of every answer: nearer first, then older first."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def copy_pairs(source: Pairs, start: int, count: int, target: Pairs, at: int) -> None:
    for i in range(count):
        origin, place = np.uint64(start + i), np.uint64(at + i)
        target.distances[place], target.rows[place] = source.distances[origin], source.rows[origin]


@inline
def sort_few(source: Pairs, start: int, count: int, target: Pairs, at: int, room: int) -> None:
    """Put up to LANES pairs in order at `at`, as far as there is `room`. Reads LANES pairs whatever the count."""
    distances, rows = simd.load(source.distances, start), simd.load(source.rows, start)
    present = (1 << count) - 1
    for i in range(start, start + count):
        distance, row = source.distances[i], source.rows[i]
        rank = simd.count_bits(simd.bits(precedes(distances, rows, distance, row)) & present)
        if rank < room:
            target.distances[at + rank], target.rows[at + rank] = distance, row


@inner
def sort_pairs(pairs: Pairs, count: int, spare: Pairs) -> Pairs:
    """Merge sort. Both arguments need LANES of room past `count`; the one that holds the result is returned."""
    keep_loops_rolled()
    keep_out_of_line()
    for start in range(0, count, LANES):
        sort_few(pairs, start, min(LANES, count - start), spare, start, LANES)
    source, target, width = spare, pairs, LANES
    while width < count:
        for start in range(0, count, 2 * width):
            _merge(source, start, min(start + width, count), min(start + 2 * width, count), target)
        source, target, width = target, source, 2 * width
    return source


@inline
def _merge(source: Pairs, start: int, middle: int, stop: int, target: Pairs) -> None:
    distances, rows = source
    left, right, at = start, middle, start
    while left < middle and right < stop:
        first, second = np.uint64(left), np.uint64(right)
        takes_right = precedes(distances[second], rows[second], distances[first], rows[first])
        copy_pairs(source, left + (right - left) * takes_right, 1, target, at)
        left, right, at = left + 1 - takes_right, right + takes_right, at + 1
    copy_pairs(source, left, middle - left, target, at)
    copy_pairs(source, right, stop - right, target, at)
