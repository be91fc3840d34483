"""Walking a tree for all that lies within a radius: to count it, or to list each pair of stored points once.

The limit never shrinks, so children are visited in any order. Rounded keys settle what is plainly inside or outside,
and the reported distance settles the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import EUCLIDEAN, Metric, distance, prepare_query
from knnd.kernels.distance.norms import keys_to
from knnd.kernels.rerank import measure
from knnd.kernels.simd import LANES, Vector
from knnd.kernels.topk.collectors import Collector, radius_of
from knnd.kernels.topk.pairs import Pairs, copy_pairs, sort_pairs
from knnd.kernels.tree.nodes import LEVEL_BITS, Nodes, bounds_start, child_keys
from knnd.kernels.tree.transform import Transform, limit_from_bound, place_query
from knnd.model.arrays import Floats, Ints


class Sweep(NamedTuple):
    """A tree, the queries that go through it, and one thread's working memory. The metric is not DOT."""

    nodes: Nodes
    transform: Transform
    metric: Metric
    vectors: Floats  # The table.
    queries: Floats  # In the table's dtype.
    query_order: Ints  # The first column has the numbers of the queries to take.
    window: tuple[int, int]  # Only these blocks are looked at.
    stack: Ints  # STACK_SIZE rows of a level and a node that waits.
    point: Floats  # One point, in the dtype of the tree's.
    corners: Floats  # One block of such points.


class Candidates(NamedTuple):
    """The points that may be paired with one query after another, in the order of a sweep."""

    rows: Ints  # These two are int32.
    ranks: Ints
    ends: Ints  # Of each query's.


@kernel
def count_inside(sweep: Sweep, tally: Ints, collector: Collector) -> None:
    """Add to each query's count the allowed points within its radius. tally[b] of them lie before block b."""
    keep_loops_rolled()
    nodes, transform, metric, vectors, queries, query_order, window, stack, point, _ = sweep
    for position in range(len(query_order)):
        query = query_order[position, 0]
        radius, prepared = radius_of(collector, query), prepare_query(metric, queries[query])
        outer, inner = _limits(sweep, query, radius)
        waiting, total = _push(stack, 0, len(nodes.level_starts) - 2, 0), 0
        while waiting:
            waiting -= 1
            level, index = stack[waiting, 0], stack[waiting, 1]
            reached = simd.bits(child_keys(nodes, transform, metric.p, point, level, index, 0) <= outer)
            inside = simd.bits(_furthest_keys(sweep, level, index) <= inner) if reached else 0
            while reached:
                lane, reached = simd.lowest_bit(reached), reached & reached - 1
                start, stop = _blocks_of(nodes, window, level, index * LANES + lane)
                if inside >> lane & 1:
                    total += tally[np.uint64(stop)] - tally[np.uint64(start)]
                elif level:
                    waiting = _push(stack, waiting, level - 1, index * LANES + lane)
                else:
                    for block in range(start, stop):
                        keys, allowed = _keys_of(sweep, block), nodes.allowed[np.uint64(block)]
                        sure = simd.bits(keys <= inner) & allowed
                        total += simd.count_bits(sure)
                        unsure = simd.bits(keys <= outer) & allowed & ~sure
                        while unsure:
                            row = nodes.rows[np.uint64(block * LANES + simd.lowest_bit(unsure))]
                            total += distance(metric, prepared, vectors[np.uint64(row)]) <= radius
                            unsure &= unsure - 1
        collector.counts[query] += total


@kernel
def find_later(sweep: Sweep, radius: float, ranks: Ints, first: int, found: Candidates) -> bool:
    """Find, for query q, the allowed points that may be within the radius and whose rank is above first + q.

    `ranks` has an int32 for each place in the tree. Returns False if `found` overflows.
    """
    keep_loops_rolled()
    nodes, transform, metric, _, queries, query_order, window, stack, point, _ = sweep
    noted = 0
    for position in range(len(query_order)):
        query, upcoming = query_order[position, 0], query_order[min(position + 2, len(query_order) - 1), 0]
        simd.prefetch(queries, upcoming * queries.shape[1])
        outer, own = _limits(sweep, query, radius)[0], np.int32(first + query)
        waiting = _push(stack, 0, len(nodes.level_starts) - 2, 0)
        while waiting:
            waiting -= 1
            level, index = stack[waiting, 0], stack[waiting, 1]
            reached = simd.bits(child_keys(nodes, transform, metric.p, point, level, index, 0) <= outer)
            while reached:
                child, reached = index * LANES + simd.lowest_bit(reached), reached & reached - 1
                if level:
                    waiting = _push(stack, waiting, level - 1, child)
                    continue
                start, stop = _blocks_of(nodes, window, 0, child)
                for block in range(start, stop):
                    theirs = simd.load(ranks, block * LANES)
                    hits = (
                        simd.bits((theirs > own) & (_keys_of(sweep, block) <= outer)) & nodes.allowed[np.uint64(block)]
                    )
                    if noted + 2 * LANES > len(found.rows):
                        return False
                    simd.store_chosen(found.rows, noted, simd.load(nodes.rows, block * LANES), hits)
                    simd.store_chosen(found.ranks, noted, theirs, hits)
                    noted += simd.count_bits(hits)
        found.ends[position] = noted
    return True


@kernel
def list_later(sweep: Sweep, radius: float, found: Candidates, pending: Pairs, pool: Pairs, spans: Ints) -> None:
    """Put each query's candidates that are within the radius into `pool`, as sorted pairs of distance and rank.

    The start and the stop of query q's go to spans[q]. `pool` is as long as `found.rows`, and `pending` has room for
    the longest list and LANES more.
    """
    keep_loops_rolled()
    metric, queries, query_order = sweep.metric, sweep.queries, sweep.query_order
    rows, start, used = found.rows[: found.ends[-1]], 0, 0
    for position, stop in enumerate(found.ends):
        query, upcoming = query_order[position, 0], query_order[min(position + 4, len(query_order) - 1), 0]
        simd.prefetch(queries, upcoming * queries.shape[1])
        simd.prefetch(spans, 2 * upcoming)
        prepared, count = prepare_query(metric, queries[query]), 0
        measure(metric, prepared, sweep.vectors, rows[start:], stop - start, radius, pending.distances)
        for i in range(stop - start):
            each = pending.distances[i]
            pending.distances[np.uint64(count)], pending.rows[np.uint64(count)] = (
                each,
                found.ranks[np.uint64(start + i)],
            )
            count += each <= radius
        sort_pairs(pending, count, Pairs(pool.distances[used:], pool.rows[used:]))
        spans[query, 0], spans[query, 1] = used, used + count
        start, used = stop, used + count


@kernel
def gather_lists(pool: Pairs, spans: Ints, offsets: Ints, target: Pairs) -> None:
    """Copy the list that spans[q] marks in `pool` to offsets[q] of `target`."""
    keep_loops_rolled()
    for query in range(len(spans)):
        upcoming = spans[min(query + 8, len(spans) - 1), 0]
        simd.prefetch(pool.distances, upcoming)
        simd.prefetch(pool.rows, upcoming)
        copy_pairs(pool, spans[query, 0], spans[query, 1] - spans[query, 0], target, offsets[query])


@inline
def _push(stack: Ints, waiting: int, level: int, index: int) -> int:
    stack[waiting, 0], stack[waiting, 1] = level, index
    return waiting + 1


@inline
def _blocks_of(nodes: Nodes, window: tuple[int, int], level: int, child: int) -> tuple[int, int]:
    """Where the blocks of a child of a node on this level start and stop."""
    size = nodes.leaf_blocks << LEVEL_BITS * level
    return max(child * size, window[0]), min((child + 1) * size, window[1])


@inline
def _keys_of(sweep: Sweep, block: int) -> Vector:
    at = block * len(sweep.point) * LANES
    return keys_to(sweep.transform.norm, sweep.metric.p, sweep.point, sweep.nodes.points, at, 0)


@inline
def _limits(sweep: Sweep, query: int, radius: float) -> tuple[Any, Any]:
    """Place the query. Points with keys above the first limit are outside the radius; up to the second, inside."""
    metric, transform, as_key = sweep.metric, sweep.transform, sweep.point.dtype.type
    slack = place_query(metric, transform, sweep.queries[query], sweep.point)
    widened = limit_from_bound(metric, transform, 0.0, radius)
    # One growth undoes the widening. The others cover the key's own error, and that of a box's corner.
    growth = transform.growth * transform.growth
    root = (math.sqrt(widened) if transform.norm == EUCLIDEAN else widened) / (growth * growth) - 2 * slack
    inner = root * root if transform.norm == EUCLIDEAN else root
    return as_key(limit_from_bound(metric, transform, slack, radius)), as_key(inner if root > 0 else -1.0)


@inline
def _furthest_keys(sweep: Sweep, level: int, index: int) -> Vector:
    """For each child of a node, a key that none of its points is above."""
    nodes, transform, point = sweep.nodes, sweep.transform, sweep.point
    start, block_size = (
        bounds_start(nodes, nodes.level_starts[np.uint64(level)] + index, len(point)),
        len(point) * LANES,
    )
    if nodes.has_balls:
        keys = keys_to(transform.norm, sweep.metric.p, point, nodes.bounds, start, 0)
        keys = (simd.square_root(keys) if transform.norm == EUCLIDEAN else keys) * transform.growth
        keys += simd.load(nodes.bounds, start + block_size)
        return keys * keys if transform.norm == EUCLIDEAN else keys
    for axis in range(len(point)):
        at = start + axis * LANES
        low, high, value = simd.load(nodes.bounds, at), simd.load(nodes.bounds, at + block_size), point[axis]
        simd.store(sweep.corners, axis * LANES, simd.where(high - value > (low - value) * -1, high, low))
    return keys_to(transform.norm, sweep.metric.p, point, sweep.corners, 0, 0)
