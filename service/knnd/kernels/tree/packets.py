"""Walking a kd-tree with WIDTH queries at once, one to a lane. It pays where queries that lie close share their leaves.

A packet first scans the leaves that its queries lie in. Then it climbs from the first of them, and scans every other
leaf that some query can reach. Each lane keeps its k lowest keys by minima and maxima alone, so few branches depend
on the data.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd import LANES, Vector
from knnd.kernels.topk.collectors import Collector, bound_of, prefetch_query
from knnd.kernels.tree.nodes import LEVEL_BITS, Nodes, block_count, bounds_start
from knnd.kernels.tree.transform import Transform, limit_from_bound, limits_from_keys, place_query
from knnd.kernels.tree.walk import FROM_ROOT, TreeWalker
from knnd.model.arrays import Array, Floats, Ints

WIDTH = 8
MOST_NOTED, _MOST_LEAVES = 1_024, 96  # A packet is given up past either.
_WORTH_A_REVIEW = 6  # New points.


class Packet(NamedTuple):
    """One packet's working memory. Floats are float32, and integers int32. A row has a column for each query."""

    coordinates: Floats  # A row for each axis.
    box: Floats  # For each axis, the least and the greatest coordinate.
    terms: Floats  # A row of slacks, and one of the limits to begin with.
    homes: Ints  # The leaf that each query lies in.
    lowest: Ints  # k rows: each query's lowest keys, in order. Keys are never negative, so their bits sort as they do.
    keys: Floats  # These three have MOST_NOTED + LANES entries, for the points that were within some query's limit.
    places: Ints
    takers: Ints  # A bit for each query that has the point as a candidate.
    stack: Ints  # STACK_SIZE rows of a level and a node that waits.


class _Progress(NamedTuple):
    limits: Vector
    noted: int
    reviewed: int
    leaves: int


@kernel
def find_in_packets(
    nodes: Nodes,
    transform: Transform,
    metric: Metric,
    queries: Floats,
    query_order: Ints,
    collector: Collector,
    walker: TreeWalker,
    packet: Packet,
) -> tuple[int, int]:
    """Like `find_candidates`, for a float32 tree of boxes under EUCLIDEAN, and queries that `order_queries` sorted.

    A packet that meets too many points is given up, and its queries' start leaves become FROM_ROOT.
    """
    keep_loops_rolled()
    used = spans = 0
    for first in range(0, len(query_order), WIDTH):
        if used + WIDTH * MOST_NOTED + LANES > len(walker.rows) or spans + WIDTH > len(walker.spans):
            return first, spans
        _fill(packet, transform, metric, queries, query_order[first:], collector, walker.stack)
        progress, members = _walk(nodes, transform, packet), query_order[first : first + WIDTH]
        if _is_given_up(nodes, progress):
            for lane in range(len(members)):
                members[lane, 1] = FROM_ROOT
            continue
        kept = _keep_within(nodes, packet, _review(transform, packet, progress))
        for lane in range(len(members)):
            start = used
            for at in range(0, kept, LANES):
                chosen = simd.bits(simd.load(packet.takers, at) << 31 - lane < 0)
                simd.store_chosen(walker.rows, used, simd.load(packet.places, at), chosen)
                used += simd.count_bits(chosen)
            walker.spans[spans, 0], walker.spans[spans, 1] = members[lane, 0], used
            spans += used > start
    return len(query_order), spans


@inline
def _row(array: Array, row: int) -> Vector:
    return simd.load_lanes(array, row * WIDTH, WIDTH)


@inline
def _fill(
    packet: Packet,
    transform: Transform,
    metric: Metric,
    queries: Floats,
    order: Ints,
    collector: Collector,
    point: Floats,
) -> None:
    """Begin a packet of the first queries in `order`. If they are too few, the last one fills it."""
    for lane in range(WIDTH):
        prefetch_query(queries, collector, order[np.uint64(min(lane + WIDTH, len(order) - 1)), 0])
        position = np.uint64(min(lane, len(order) - 1))
        query, packet.homes[lane] = order[position, 0], order[position, 1]
        slack = place_query(metric, transform, queries[np.uint64(query)], point)
        packet.terms[0, lane] = slack
        packet.terms[1, lane] = limit_from_bound(metric, transform, slack, bound_of(collector, query))
        for axis in range(len(packet.coordinates)):
            packet.coordinates[axis, lane] = point[axis]
    for axis in range(len(packet.coordinates)):
        values = _row(packet.coordinates, axis)
        packet.box[axis, 0], packet.box[axis, 1] = simd.smallest(values), simd.largest(values)
    for rank in range(len(packet.lowest)):
        simd.store(packet.lowest, rank * WIDTH, simd.reinterpret(simd.splat_lanes(np.float32(np.inf), WIDTH), np.int32))


@inline
def _is_given_up(nodes: Nodes, progress: _Progress) -> bool:
    return progress.noted + nodes.leaf_blocks * LANES > MOST_NOTED or progress.leaves > _MOST_LEAVES


@inline
def _walk(nodes: Nodes, transform: Transform, packet: Packet) -> _Progress:
    progress, homes, stack = _Progress(_row(packet.terms, 1), 0, 0, 0), _row(packet.homes, 0), packet.stack
    unseen = (1 << WIDTH) - 1
    while unseen and not _is_given_up(nodes, progress):
        home = packet.homes[np.uint64(simd.lowest_bit(unseen))]
        progress, unseen = _scan_leaf(nodes, transform, packet, progress, home), unseen & simd.bits(homes != home)
    waiting, home = len(nodes.level_starts) - 1, packet.homes[0]
    for level in range(waiting):
        stack[waiting - 1 - level, 0], stack[waiting - 1 - level, 1] = level, home >> LEVEL_BITS * (level + 1)
    while waiting:
        waiting -= 1
        level, index = stack[np.uint64(waiting), 0], stack[np.uint64(waiting), 1]
        near = _children_to_visit(nodes, packet, level, index, progress.limits)
        while near:
            child, near = index * LANES + simd.lowest_bit(near), near & near - 1
            if level:
                stack[np.uint64(waiting), 0], stack[np.uint64(waiting), 1] = level - 1, child
                waiting += 1
            elif _is_given_up(nodes, progress):
                return progress
            else:
                progress = _scan_leaf(nodes, transform, packet, progress, child)
    return progress


@inline
def _children_to_visit(nodes: Nodes, packet: Packet, level: int, index: int, limits: Vector) -> int:
    """A bit for each of a node's children that some query can reach, but for those that the walk began with."""
    node, ancestor = nodes.level_starts[np.uint32(level)] + index, packet.homes[0] >> LEVEL_BITS * level
    reached, near = _children_near_box(nodes, packet, node, simd.largest(limits)), 0
    while reached:
        lane, reached = simd.lowest_bit(reached), reached & reached - 1
        child = index * LANES + lane
        is_new = (child != ancestor) & ((level > 0) | (simd.bits(_row(packet.homes, 0) == child) == 0))
        near |= np.int64(is_new & _is_child_near(nodes, packet, node, lane, limits)) << lane
    return near


@inline
def _children_near_box(nodes: Nodes, packet: Packet, node: int, limit: float) -> int:
    """A bit for each of a node's children that has allowed points, and is within `limit` of the queries' box."""
    size, keys = len(packet.box) * LANES, simd.splat(np.float32(0))
    for axis in range(len(packet.box)):
        at = bounds_start(nodes, node, len(packet.box)) + axis * LANES
        below, above = simd.load(nodes.bounds, at), simd.load(nodes.bounds, at + size)
        gaps = simd.maximum(simd.maximum(below - packet.box[axis, 1], packet.box[axis, 0] - above), 0)
        keys = _add_square(keys, gaps)
    return int(simd.bits(keys <= limit) & nodes.allowed[np.uint64(block_count(nodes) + node)])


@inline
def _is_child_near(nodes: Nodes, packet: Packet, node: int, lane: int, limits: Vector) -> bool:
    """Whether a child's box is within the limit of any query."""
    start, size = bounds_start(nodes, node, len(packet.box)) + lane, len(packet.box) * LANES
    keys = simd.splat_lanes(np.float32(0), WIDTH)
    for axis in range(len(packet.box)):
        at, values = start + axis * LANES, _row(packet.coordinates, axis)
        nearest = simd.minimum(simd.maximum(values, nodes.bounds[np.uint64(at)]), nodes.bounds[np.uint64(at + size)])
        keys = _add_square(keys, nearest - values)
    return bool(simd.bits(keys <= limits) != 0)


@inline
def _scan_leaf(nodes: Nodes, transform: Transform, packet: Packet, progress: _Progress, leaf: int) -> _Progress:
    """Note the leaf's allowed points that are within the limit of any query, and lower the limits now and then."""
    limits, noted, reviewed, leaves = progress
    dimension, points = len(packet.box), nodes.points
    for block in range(leaf * nodes.leaf_blocks, min((leaf + 1) * nodes.leaf_blocks, block_count(nodes))):
        simd.prefetch(nodes.rows, block * LANES)
        allowed = nodes.allowed[np.uint64(block)] + 0
        for lane in range(0, LANES, 4):
            first = second = third = fourth = simd.splat_lanes(np.float32(0), WIDTH)
            for axis in range(dimension):
                at, values = (block * dimension + axis) * LANES + lane, _row(packet.coordinates, axis)
                first = _add_square(first, values - points[np.uint64(at)])
                second = _add_square(second, values - points[np.uint64(at + 1)])
                third = _add_square(third, values - points[np.uint64(at + 2)])
                fourth = _add_square(fourth, values - points[np.uint64(at + 3)])
            place = block * LANES + lane
            noted += _note(packet, noted, place, first, limits) & allowed
            noted += _note(packet, noted, place + 1, second, limits) & allowed >> 1
            noted += _note(packet, noted, place + 2, third, limits) & allowed >> 2
            noted += _note(packet, noted, place + 3, fourth, limits) & allowed >> 3
            allowed >>= 4
    progress = _Progress(limits, noted, reviewed, leaves + 1)
    return _review(transform, packet, progress) if noted - reviewed >= _WORTH_A_REVIEW else progress


@inline
def _add_square(keys: Vector, gaps: Vector) -> Vector:
    return simd.multiply_add(gaps, gaps, keys)


@inline
def _note(packet: Packet, at: int, place: int, keys: Vector, limits: Vector) -> int:
    """Write a point down. Returns 1 if it is worth keeping."""
    simd.store(packet.keys, at * WIDTH, keys)
    packet.places[np.uint64(at)] = place
    return int(simd.bits(keys <= limits) != 0)


@inline
def _review(transform: Transform, packet: Packet, progress: _Progress) -> _Progress:
    """Sink the new keys into each query's lowest, four at a time, and lower the limits to the k-th, widened."""
    limits, noted, reviewed, leaves = progress
    lowest = packet.lowest
    if not len(lowest):  # A search by radius alone.
        return progress
    for spare in range(3):
        simd.store(packet.keys, (noted + spare) * WIDTH, simd.splat_lanes(np.float32(np.inf), WIDTH))
    for at in range(reviewed, noted, 4):
        first, second = _words(packet, at), _words(packet, at + 1)
        third, fourth = _words(packet, at + 2), _words(packet, at + 3)
        for rank in range(len(lowest)):
            held, first = _in_order(_row(lowest, rank), first)
            held, second = _in_order(held, second)
            held, third = _in_order(held, third)
            held, fourth = _in_order(held, fourth)
            simd.store(lowest, rank * WIDTH, held)
    kth_keys = simd.reinterpret(_row(lowest, len(lowest) - 1), np.float32)
    limits = simd.minimum(limits, limits_from_keys(transform, _row(packet.terms, 0), kth_keys))
    return _Progress(limits, noted, noted, leaves)


@inline
def _words(packet: Packet, at: int) -> Vector:
    return simd.reinterpret(_row(packet.keys, at), np.int32)


@inline
def _in_order(left: Vector, right: Vector) -> tuple[Vector, Vector]:
    return simd.minimum(left, right), simd.maximum(left, right)


@inline
def _keep_within(nodes: Nodes, packet: Packet, progress: _Progress) -> int:
    """Keep the noted points that are some query's candidates, with rows in `places`. Returns their number."""
    kept = 0
    for at in range(progress.noted):
        takers = simd.bits(_row(packet.keys, at) <= progress.limits)
        packet.takers[np.uint64(kept)] = takers
        packet.places[np.uint64(kept)] = nodes.rows[np.uint32(packet.places[at])]
        kept += takers != 0
    simd.store(packet.takers, kept, simd.splat(np.int32(0)))
    return kept
