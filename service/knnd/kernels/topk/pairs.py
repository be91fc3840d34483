"""Sorting (distance, row) pairs, with few branches that depend on the data."""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.simd import LANE_NUMBERS, LANES
from knnd.kernels.topk.ranking import sort_words
from knnd.model.arrays import Floats, Ints

FEW = 2 * LANES
_ALL_BUT_SIGN = 2**63 - 1
_MOST_FOR_A_NETWORK = 1 << 13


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
    """Sort up to FEW pairs into `target` at `at`, by counting the pairs before each. At most `capacity` are kept."""
    for first in range(0, count, LANES):
        distances, rows = simd.load(source.distances, first), simd.load(source.rows, first)
        words, ranks = simd.reinterpret(distances, np.int64), simd.splat(0)
        keys = simd.where(words < 0, (words ^ _ALL_BUT_SIGN), words)  # As integers, in the order of the distances.
        for i in range(count):
            word = np.float64(source.distances[i]).view(np.int64)
            key = simd.splat(word ^ _ALL_BUT_SIGN if word < 0 else word)
            ranks += simd.convert(key - simd.convert(rows > source.rows[i], np.int64) < keys, np.int64)
        for i in range(min(count - first, LANES)):
            rank = simd.lane(ranks, i)
            if rank < capacity:
                copy_pairs(source, first + i, 1, target, at + rank)


@inner
def sort_pairs(source: Pairs, count: int, target: Pairs) -> None:
    """Sort `count` pairs into `target`.

    Place the pairs roughly, by a network or by dealing them into buckets, then finish with a Shell sort, which mostly
    has little to do.

    The rest of `target.rows` is working memory, so a longer one makes it faster.
    """
    keep_loops_rolled()
    keep_out_of_line()
    if count <= FEW:
        sort_few(source, count, target, 0, count)
        return
    fits_network = count <= _MOST_FOR_A_NETWORK and len(target.rows) >= 2 * count
    gap, fullest = 1, _place_by_network(source, count, target) if fits_network else _deal(source, count, target)
    if fullest == 1:
        return
    while 9 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        _insertion_sort(target, count, gap)
        gap //= 3


@inline
def _range_of(distances: Floats, count: int) -> tuple[float, float]:
    """The least of more than LANES distances, and how much larger the largest is, which is never quite 0."""
    lows = highs = simd.load(distances, count - LANES)
    for at in range(0, count - LANES, LANES):
        lows, highs = simd.minimum(lows, simd.load(distances, at)), simd.maximum(highs, simd.load(distances, at))
    return simd.smallest(lows), max(simd.largest(highs) - simd.smallest(lows), 1e-290)


@inline
def _place_by_network(source: Pairs, count: int, target: Pairs) -> int:
    """Copy more than FEW pairs to `target`, in order but for near ties. Returns the most that tie with each other.

    What is sorted are 32-bit words, each of a rounded distance and then a position.
    """
    words, vectors, bits = target.rows[count:].view(np.int32), -(-count // LANES), 5
    while 1 << bits < count:
        bits += 1
    low, spread = _range_of(source.distances, count)
    per_distance = ((1 << 31 - bits) - 2) / spread
    simd.store(words, (vectors - 1) * LANES, simd.splat(np.int32(2**31 - 1)))
    for start in range(0, count, LANES):
        at = min(start, count - LANES)
        steps = simd.convert((simd.load(source.distances, at) - low) * per_distance, np.int32)
        simd.store(words, at, (steps << bits) + simd.load(LANE_NUMBERS, 0) + at)
    sort_words(words, vectors)
    last, run, longest = -1, 0, 0
    for rank in range(count):
        word = words[np.uint64(rank)]
        copy_pairs(source, word & (1 << bits) - 1, 1, target, rank)
        run = run * (word >> bits == last) + 1
        last, longest = word >> bits, max(longest, run)
    return longest


@inline
def _deal(source: Pairs, count: int, target: Pairs) -> int:
    """Copy the pairs to `target`, grouped into buckets by distance. Returns the size of the fullest bucket."""
    distances, ends = source.distances, target.rows[count : 3 * count]
    low, spread = _range_of(distances, count)
    per_distance = (len(ends) - 1) / spread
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
