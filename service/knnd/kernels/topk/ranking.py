"""The k-th smallest of some keys: by a sorting network for up to 16, by counting for up to 48, or by quickselect.

The network is bitonic (Batcher, "Sorting networks and their applications", 1968). Quickselect is from Hoare, "Algorithm
65: Find", 1961.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, intrinsic, keep_loops_rolled, keep_out_of_line
from knnd.kernels.compiler.vector_type import INT32, call_llvm, llvm_suffix, shuffled
from knnd.kernels.simd import LANES, Vector
from knnd.model.arrays import Floats, Ints

# A bitonic network: at each step, rank r meets rank r ^ step.
_SORT_STEPS = (1, 3, 1, 7, 2, 1, 15, 4, 2, 1)
_MERGE_STEPS = (8, 4, 2, 1)
_COUNTED = 3 * LANES


@inline
def _lane_of(rank: int) -> int:
    """The lane in which a sorted vector holds the key of this rank.

    Even and odd ranks meet most often, so they get a register each where registers hold 8 lanes.
    """
    return rank >> 1 | (rank & 1) << 3


def _extreme(builder: Any, name: str, left: Any, right: Any) -> Any:
    """Emit a minimum or a maximum.

    Keys are never NaN. LLVM would rewrite a comparison and a select here into something far slower.
    """
    if left.type.element == INT32:
        return call_llvm(builder, f"llvm.s{name}.{llvm_suffix(left.type)}", left.type, left, right)
    result = call_llvm(builder, f"llvm.{name}num.{llvm_suffix(left.type)}", left.type, left, right)
    result.fastmath.add("nnan")
    return result


def _run_network(builder: Any, keys: Any, steps: tuple[int, ...]) -> Any:
    ranks = sorted(range(LANES), key=_lane_of)
    for step in steps:
        partners = shuffled(builder, keys, keys, [_lane_of(rank ^ step) for rank in ranks])
        lesser, greater = (_extreme(builder, name, keys, partners) for name in ("min", "max"))
        keys = shuffled(builder, lesser, greater, [_lane_of(rank) + LANES * (rank > rank ^ step) for rank in ranks])
    return keys


@intrinsic
def in_order(typing: Any, keys: Any) -> Any:
    """The keys sorted, for `ranked` to read."""
    return keys(keys), lambda context, builder, _, values: _run_network(builder, values[0], _SORT_STEPS)


def _shuffler(lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return lambda context, builder, _, values: shuffled(builder, values[0], values[0], picks)


@intrinsic
def _reversed(typing: Any, keys: Any) -> Any:
    return keys(keys), _shuffler(reversed(range(LANES)))


@intrinsic
def _by_rank(typing: Any, keys: Any) -> Any:
    """A sorted vector with each key in the lane of its rank."""
    return keys(keys), _shuffler(map(_lane_of, range(LANES)))


@intrinsic
def _merged(typing: Any, keys: Any) -> Any:
    """Sort keys that first rise and then fall, or any rotation of that."""
    return keys(keys), lambda context, builder, _, values: _run_network(builder, values[0], _MERGE_STEPS)


@inline
def lowest_of(first: Vector, second: Vector) -> Vector:
    """The lower half of two sorted vectors, sorted."""
    return _merged(simd.minimum(first, _reversed(second)))


@inline
def sort_words(words: Ints, vectors: int) -> None:
    """Sort so many whole vectors of int32, in place."""
    for at in range(0, vectors * LANES, LANES):
        simd.store(words, at, in_order(simd.load(words, at)))
    half = 1
    while half < vectors:
        _compare(words, vectors, half, True)
        gap = half // 2
        while gap:
            _compare(words, vectors, gap, False)
            gap //= 2
        for at in range(0, vectors * LANES, LANES):
            simd.store(words, at, _merged(simd.load(words, at)))
        half *= 2
    for at in range(0, vectors * LANES, LANES):
        simd.store(words, at, _by_rank(simd.load(words, at)))


@inline
def _compare(words: Ints, vectors: int, gap: int, is_mirrored: bool) -> None:
    """One step of the network between vectors. Those past the end count as infinite, so they are left out."""
    upper = gap
    while upper < vectors:
        lower = upper ^ (2 * gap - 1 if is_mirrored else gap)
        low, high = simd.load(words, lower * LANES), simd.load(words, upper * LANES)
        high = _reversed(high) if is_mirrored else high
        simd.store(words, lower * LANES, simd.minimum(low, high))
        greater = simd.maximum(low, high)
        simd.store(words, upper * LANES, _reversed(greater) if is_mirrored else greater)
        upper = upper + 1 | gap


@inline
def ranked(ordered: Vector, rank: int) -> Any:
    """The key of this rank, from 0, in a result of `in_order` or `lowest_of`."""
    return simd.lane(ordered, _lane_of(rank))


@inline
def first_lanes(count: int) -> int:
    """A bit for each of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


@inner
def key_of_rank(keys: Floats, count: int, rank: int, spare: Floats) -> tuple[Any, int]:
    """The key that sorting keys[:count] would put at `rank`, and how many keys are less.

    Both arrays need LANES spare entries past `count`.
    """
    keep_loops_rolled()
    keep_out_of_line()
    dropped_below = 0
    while count > _COUNTED:
        step = count // LANES
        # Aiming a little towards the middle makes the short side the likely one to hold the rank.
        pivot = ranked(in_order(simd.load_spaced(keys, step // 2, step)), 2 + rank * (LANES - 4) // count)
        less = not_more = 0
        for at in range(0, count, LANES):
            block, present = simd.load(keys, at), first_lanes(count - at)
            less += simd.count_bits(simd.bits(block < pivot) & present)
            not_more += simd.count_bits(simd.bits(block <= pivot) & present)
        if less <= rank < not_more:
            return pivot, dropped_below + less
        goes_up, kept = rank >= less, 0
        for at in range(0, count, LANES):
            block = simd.load(keys, at)
            chosen = simd.bits(block > pivot if goes_up else block < pivot) & first_lanes(count - at)
            simd.store_chosen(spare, kept, block, chosen)
            kept += simd.count_bits(chosen)
        keys, count, rank, dropped_below = spare, kept, rank - not_more * goes_up, dropped_below + not_more * goes_up
    if count > LANES:
        key, less = _by_counting(keys, count, rank)
        return key, dropped_below + less
    last = simd.where(simd.lanes_of(first_lanes(count)), simd.load(keys, 0), np.inf)
    key = ranked(in_order(last), rank)
    return key, dropped_below + simd.count_bits(simd.bits(last < key))


@inline
def _by_counting(keys: Floats, count: int, rank: int) -> tuple[Any, int]:
    """`key_of_rank` for more than LANES keys and up to _COUNTED, with no branch that depends on them.

    It is the largest key that at most `rank` are less than. The three vectors may overlap.
    """
    first, middle, last = simd.load(keys, 0), simd.load(keys, (count - LANES) // 2), simd.load(keys, count - LANES)
    below_first = below_middle = below_last = simd.splat(np.int32(0))
    for i in range(count):
        key = keys[np.uint64(i)]
        below_first += simd.convert(first > key, np.int32)
        below_middle += simd.convert(middle > key, np.int32)
        below_last += simd.convert(last > key, np.int32)
    largest = simd.maximum(
        simd.where(below_first <= rank, first, -np.inf), simd.where(below_middle <= rank, middle, -np.inf)
    )
    largest = simd.maximum(largest, simd.where(below_last <= rank, last, -np.inf))
    less = simd.maximum(
        simd.where(below_first <= rank, below_first, 0), simd.where(below_middle <= rank, below_middle, 0)
    )
    less = simd.maximum(less, simd.where(below_last <= rank, below_last, 0))
    return simd.largest(largest), int(simd.largest(less))
