"""Putting points in leaf order, by halving. The kd-tree and the ball tree differ only in what they halve by.

A range of leaves is cut after the largest power of two. Points keep their order within each half, so copies of one
vector stay oldest first.

The kd-tree halves along an axis: each in turn (Bentley, 1975), or the one of widest spread (Friedman, Bentley and
Finkel, 1977). The ball tree (Omohundro, "Five balltree construction algorithms", 1989) halves along the line between
two points that lie far apart.
"""

from typing import NamedTuple

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import EUCLIDEAN
from knnd.kernels.distance.norms import keys_to
from knnd.kernels.simd import LANES
from knnd.kernels.topk.ranking import in_order, key_of_rank, ranked
from knnd.kernels.tree.nodes import Nodes, block_count
from knnd.model.arrays import Array, Floats, Ints

VARIANCE, CYCLIC, FAR_APART = range(3)
_SAMPLED_BLOCKS = 8


class Cuts(NamedTuple):
    """The axis and the value of each halving. Entry i describes the halving between leaves i - 1 and i."""

    axes: Ints
    values: Floats


class Workspace(NamedTuple):
    """Working memory for `split`.

    The first four hold the points to be halved and 2 * LANES more; the last two for one point.
    """

    keys: Floats
    spare: Floats
    spare_rows: Ints
    goes_left: Array
    pole: Floats
    other_pole: Floats


@kernel
def split(nodes: Nodes, cuts: Cuts, method: int, first: int, widest: int, narrowest: int, work: Workspace) -> None:
    """Halve the `widest` leaves from `first` on, and their halves, down to `narrowest`. Both are powers of two."""
    keep_loops_rolled()
    leaves, dimension = len(cuts.axes), len(work.pole)
    root_depth = 0
    while 1 << root_depth < leaves:
        root_depth += 1
    for leaf in range(first, min(first + widest, leaves), narrowest):
        span = widest if leaf == first else leaf & -leaf
        while span > narrowest:
            cut = leaf + span // 2
            if cut < leaves:
                start, stop = leaf * nodes.leaf_blocks, min((leaf + span) * nodes.leaf_blocks, block_count(nodes))
                axis = (root_depth - simd.lowest_bit(span)) % dimension if method == CYCLIC else 0
                cuts.axes[cut] = _fill_keys(nodes.points, start, stop, method, axis, work)
                cuts.values[cut] = _halve(nodes, start, cut * nodes.leaf_blocks, stop, work)
            span //= 2


@inline
def _fill_keys(points: Floats, start: int, stop: int, method: int, axis: int, work: Workspace) -> int:
    """Choose a direction, and fill `work.keys` with each point's place along it. Returns the axis, if it is one."""
    dimension = len(work.pole)
    for step in (max(1, (stop - start) // _SAMPLED_BLOCKS), 1):  # All blocks count if the sample shows no spread.
        spread = 1.0
        if method == VARIANCE:
            axis, spread = _widest_axis(points, dimension, start, stop, step)
        elif method == FAR_APART:
            _copy_point(points, start, 0, work.other_pole)
            _furthest(points, start, stop, step, work.other_pole, work.pole)
            spread = _furthest(points, start, stop, step, work.pole, work.other_pole)
        if spread > 0:
            break
    for block in range(start, stop):
        keys = simd.load(points, (block * dimension + axis) * LANES)
        if method == FAR_APART:
            keys -= keys
            for each in range(dimension):
                offsets = simd.load(points, (block * dimension + each) * LANES) - work.pole[each]
                keys = simd.multiply_add(offsets, work.other_pole[each] - work.pole[each], keys)
        simd.store(work.keys, (block - start) * LANES, keys)
    return axis


@inline
def _widest_axis(points: Floats, dimension: int, start: int, stop: int, step: int) -> tuple[int, float]:
    """The axis along which every `step`-th block spreads most, and that spread.

    Spread is the mean root of the gaps to a median, since squares would let a few outliers choose the axis.
    """
    best_axis, best_spread = 0, 0.0
    for axis in range(dimension):
        middle = ranked(in_order(simd.load(points, ((start + stop) // 2 * dimension + axis) * LANES)), LANES // 2)
        gaps, block = simd.splat(middle - middle), start
        while block < stop:
            gap = simd.absolute(simd.load(points, (block * dimension + axis) * LANES) - middle)
            gaps += simd.square_root(gap)
            block += step
        spread = simd.total(gaps)
        best_axis = axis if spread > best_spread else best_axis
        best_spread = spread if spread > best_spread else best_spread
    return best_axis, best_spread


@inline
def _furthest(points: Floats, start: int, stop: int, step: int, origin: Floats, out: Floats) -> float:
    """Copy to `out` the point of every `step`-th block that is furthest from `origin`, and return its key."""
    best_block, best_lane, best_key = start, 0, 0.0
    for block in range(start, stop, step):
        keys = keys_to(EUCLIDEAN, 2.0, origin, points, block * len(origin) * LANES, 0)
        key = simd.largest(keys)
        if key > best_key:
            best_block, best_lane, best_key = block, simd.lowest_bit(simd.bits(keys == key)), key
    _copy_point(points, best_block, best_lane, out)
    return best_key


@inline
def _copy_point(points: Floats, block: int, lane: int, out: Floats) -> None:
    for axis in range(len(out)):
        out[axis] = points[(block * len(out) + axis) * LANES + lane]


@inline
def _halve(nodes: Nodes, start: int, middle: int, stop: int, work: Workspace) -> float:
    """Move the points with the least keys to blocks start:middle. Returns the least key of the others."""
    blocks, left_count, dimension = stop - start, (middle - start) * LANES, len(work.pole)
    pivot, less = key_of_rank(work.keys, blocks * LANES, left_count, work.spare)
    ties_wanted = left_count - less
    for block in range(blocks):
        keys = simd.load(work.keys, block * LANES)
        left, ties = simd.bits(keys < pivot), simd.bits(keys == pivot)
        while ties_wanted and ties:
            left, ties, ties_wanted = left | ties & -ties, ties & ties - 1, ties_wanted - 1
        work.goes_left[block] = left
    goes_left = work.goes_left[:blocks]
    for axis in range(dimension):
        at = (start * dimension + axis) * LANES
        _partition(nodes.points, at, dimension * LANES, goes_left, left_count, work.spare)
    _partition(nodes.rows, start * LANES, LANES, goes_left, left_count, work.spare_rows)
    return pivot  # type: ignore[no-any-return]


@inline
def _partition(column: Array, at: int, step: int, goes_left: Array, left_count: int, spare: Array) -> None:
    """Reorder one coordinate, or the rows, so that the points that go left come first. Each half keeps its order."""
    left, right = 0, left_count + LANES  # Stores overshoot, so the halves keep their distance.
    for block in range(len(goes_left)):
        values, chosen = simd.load(column, at + block * step), goes_left[block]
        simd.store_chosen(spare, left, values, chosen)
        simd.store_chosen(spare, right, values, ~chosen)
        left, right = left + simd.count_bits(chosen), right + LANES - simd.count_bits(chosen)
    for block in range(len(goes_left)):
        source = block * LANES
        simd.store(column, at + block * step, simd.load(spare, source + LANES * (source >= left_count)))
