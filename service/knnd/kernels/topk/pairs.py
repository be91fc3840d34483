"""Sorting (distance, row) pairs, with few branches that depend on the data."""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats, Ints

_ALL_BUT_SIGN = 2**63 - 1
_PLACE_BITS = 7
_COUNTED = 1 << _PLACE_BITS
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


class Pairs(NamedTuple):
    """Distances and their rows, side by side."""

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
def sort_few(source: Pairs, count: int, target: Pairs, at: int, capacity: int) -> None:
    """Sort up to LANES pairs into `target` at `at`, by counting the pairs before each. At most `capacity` are kept."""
    distances, rows = simd.load(source.distances, 0), simd.load(source.rows, 0)
    words, ranks = simd.reinterpret(distances, np.int64), simd.splat(0)
    keys = simd.where(words < 0, (words ^ _ALL_BUT_SIGN), words)  # As integers, in the order of the distances.
    for i in range(count):
        word = np.float64(source.distances[i]).view(np.int64)
        key = simd.splat(word ^ _ALL_BUT_SIGN if word < 0 else word)
        ranks += simd.convert(key - simd.convert(rows > source.rows[i], np.int64) < keys, np.int64)
    for i in range(count):
        rank = simd.lane(ranks, i)
        if rank < capacity:
            copy_pairs(source, i, 1, target, at + rank)


@inner
def sort_pairs(source: Pairs, count: int, target: Pairs) -> None:
    """Sort `count` pairs into `target`.

    Place the pairs roughly, by counting or by dealing them into buckets, then finish with a Shell sort, which mostly
    has little to do.

    The rest of `target.rows` is working memory, so a longer one makes it faster.
    """
    keep_loops_rolled()
    keep_out_of_line()
    if count <= LANES:
        sort_few(source, count, target, 0, count)
        return
    is_counted = count <= _COUNTED and len(target.rows) >= 2 * count + 2 * LANES
    gap, fullest = 1, _place_by_counting(source, count, target) if is_counted else _deal(source, count, target)
    while 9 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        _insertion_sort(target, count, gap)
        gap //= 3


@inline
def _place_by_counting(source: Pairs, count: int, target: Pairs) -> int:
    """Copy more than LANES pairs to `target`, in order but for near ties. Returns a guess at how many tie.

    Each gets a distinct 32-bit key, of its rounded distance and its position. Its place is the number of lesser keys.
    """
    keys, places = target.rows[count:].view(np.int32), target.rows[count + count // 2 + LANES :].view(np.int32)
    for start in range(0, count, LANES):
        at = min(start, count - LANES)
        words = simd.reinterpret(simd.convert(simd.load(source.distances, at), np.float32), np.int32)
        words = simd.where(words < 0, words ^ (2**31 - 1), words)
        simd.store(keys, at, (words >> _PLACE_BITS << _PLACE_BITS) + simd.load(_LANE_NUMBERS, 0) + at)
    for start in range(0, count, 2 * LANES):
        at, beside = min(start, count - LANES), min(start + LANES, count - LANES)
        some, others = simd.load(keys, at), simd.load(keys, beside)
        below_some = below_others = simd.splat(np.int32(0))
        for i in range(count):
            below_some += simd.convert(some > keys[np.uint64(i)], np.int32)
            below_others += simd.convert(others > keys[np.uint64(i)], np.int32)
        simd.store(places, at, below_some)
        simd.store(places, beside, below_others)
    for i in range(count):
        copy_pairs(source, i, 1, target, places[np.uint64(i)])
    return count if target.distances[count // 4] == target.distances[count // 2] else 1


@inline
def _deal(source: Pairs, count: int, target: Pairs) -> int:
    """Copy the pairs to `target`, grouped into buckets by distance. Returns the size of the fullest bucket."""
    distances, ends = source.distances, target.rows[count : 3 * count]
    lows = highs = simd.load(distances, count - LANES)
    for at in range(0, count - LANES, LANES):
        lows, highs = simd.minimum(lows, simd.load(distances, at)), simd.maximum(highs, simd.load(distances, at))
    low = simd.smallest(lows)
    per_distance = (len(ends) - 1) / max(simd.largest(highs) - low, 1e-290)
    for bucket in range(len(ends)):
        ends[bucket] = 0
    for i in range(count):
        ends[np.uint32((distances[i] - low) * per_distance)] += 1
    total = fullest = 0
    for bucket in range(len(ends)):
        ends[bucket], total, fullest = total, total + ends[bucket], max(fullest, ends[bucket])
    for i in range(count):
        bucket_number = np.uint32((distances[i] - low) * per_distance)
        copy_pairs(source, i, 1, target, ends[bucket_number])
        ends[bucket_number] += 1
    return fullest


@inline
def _insertion_sort(pairs: Pairs, count: int, gap: int) -> None:
    for i in range(gap, count):
        at, distance, row = i, pairs.distances[np.uint64(i)], pairs.rows[np.uint64(i)]
        while at >= gap and precedes(
            distance, row, pairs.distances[np.uint64(at - gap)], pairs.rows[np.uint64(at - gap)]
        ):
            copy_pairs(pairs, at - gap, 1, pairs, at)
            at -= gap
        pairs.distances[np.uint64(at)], pairs.rows[np.uint64(at)] = distance, row
