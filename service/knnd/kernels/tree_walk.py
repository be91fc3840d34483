"""Walking a tree, nearest child first, to nominate every row that may be in a query's answer.

The walk keeps only a limit on keys: the k-th smallest so far, widened by the rounding error. Points within the limit
are noted unsorted, and those still within it at the end are the nominees: k of them, unless some are all but tied.
"""

from typing import NamedTuple

import numpy as np

from knnd.arrays import Floats, Ints
from knnd.kernels import simd
from knnd.kernels.collectors import Collector, has_died, reach_of, room_of
from knnd.kernels.frame import Frame, limit_from_key, limit_from_reach, place, place_query
from knnd.kernels.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.metrics import Metric
from knnd.kernels.norms import keys_to
from knnd.kernels.ranking import first_lanes, in_order, key_of_rank, lowest_of, ranked
from knnd.kernels.simd import LANES
from knnd.kernels.tree_nodes import LEVEL_BITS, Nodes, block_count, child_keys

STACK_SIZE = 8 * LANES  # Enough levels for 2 ** 31 points.
_ALL = 1 << 60


class Walker(NamedTuple):
    """Working memory. Floats have the dtype of the tree's points."""

    rows: Ints  # int32: the nominees of one query after another.
    spans: Ints  # For each query that has nominees: its number, and where they end in `rows`.
    keys: Floats  # As long as `rows`: those of the current query's nominees.
    spare: Floats  # As long as `rows`.
    stack: Floats  # STACK_SIZE keys of children that wait, then the query's coordinates.


class Deaths(NamedTuple):
    died: Ints
    sequence: int  # 0 if no row is hidden.


@kernel
def nominate(
    nodes: Nodes,
    frame: Frame,
    metric: Metric,
    deaths: Deaths,
    queries: Floats,
    order: Ints,
    collector: Collector,
    walker: Walker,
) -> tuple[int, int]:
    """Take queries in `order` until the walker is full. Returns how many were done, and the spans they fill."""
    keep_loops_rolled()
    point, used, spans = walker.stack[STACK_SIZE : STACK_SIZE + len(frame.centre)], 0, 0
    for done in range(len(order)):
        query, upcoming = order[done, 0], order[min(done + 2, len(order) - 1), 0]
        simd.prefetch(queries, upcoming * queries.shape[1])
        simd.prefetch(collector.offsets, upcoming)
        simd.prefetch(collector.counts, upcoming)
        slack = place_query(metric, frame, queries[query], point)
        limit = limit_from_reach(metric, frame, slack, reach_of(collector, query))
        k = _ALL if collector.keeps_all else room_of(collector, query)
        count = _walk(nodes, frame, metric.p, deaths, point, k, slack, limit, walker, used, order[done, 1])
        if count < 0 or spans == len(walker.spans):
            return done, spans
        used += count
        walker.spans[spans, 0], walker.spans[spans, 1] = query, used
        spans += count > 0
    return len(order), spans


@inline
def _walk(
    nodes: Nodes,
    frame: Frame,
    p: float,
    deaths: Deaths,
    point: Floats,
    k: int,
    slack: float,
    limit: float,
    walker: Walker,
    used: int,
    home: int,
) -> int:
    """Put the nominees at walker.rows[used:]. Returns their number, or -1 if there is no room."""
    rows, root = walker.rows[used:], len(nodes.level_starts) - 2
    level, index = (root, 0) if home < 0 else (0, home)
    highest = level
    waiting = child_keys(nodes, frame, p, point, level, index)
    lowest = simd.convert(simd.splat(np.inf), point.dtype)
    count, next_review, copies = 0, k, _Copies(0, 0, 0)
    while True:
        nearest = simd.smallest(waiting)
        if nearest > limit:
            if level == root:
                break
            level, index, done = level + 1, index >> LEVEL_BITS, 1 << index % LANES
            if level <= highest:
                waiting = simd.load(walker.stack, level * LANES)
            else:
                highest = level
                waiting = simd.where(simd.lanes_of(done), np.inf, child_keys(nodes, frame, p, point, level, index))
            continue
        nearest_lanes = simd.bits(waiting == nearest)
        child = index * LANES + simd.lowest_bit(nearest_lanes)
        waiting = simd.where(simd.lanes_of(nearest_lanes & -nearest_lanes), np.inf, waiting)
        if copies.seen >= k and _are_younger_copies(copies, level, child):
            continue
        if level:
            simd.store(walker.stack, level * LANES, waiting)
            level, index = level - 1, child
            waiting = child_keys(nodes, frame, p, point, level, index)
            continue
        run_end = nodes.run_ends[np.uint64(child)]
        for block in range(child * nodes.leaf_blocks, min((child + 1) * nodes.leaf_blocks, block_count(nodes))):
            keys = keys_to(frame.norm, p, point, nodes.points, block * len(point) * LANES, 0)
            hits = simd.bits(keys <= limit) & nodes.allowed[np.uint64(block)]
            if not hits:
                continue
            if deaths.sequence:
                hits = _without_hidden(deaths, nodes.rows, block, hits)
            if count + LANES > len(rows):
                return -1
            simd.store_chosen(walker.keys, count, keys, hits)
            simd.store_chosen(rows, count, simd.load(nodes.rows, block * LANES), hits)
            count += simd.count_bits(hits)
            keys = simd.where(simd.lanes_of(hits), keys, np.inf)
            if k == 1:
                limit = min(limit, limit_from_key(frame, slack, simd.smallest(keys)))
            elif k <= LANES:
                lowest = lowest_of(lowest, in_order(keys))
                limit = min(limit, limit_from_key(frame, slack, ranked(lowest, k - 1)))
            elif count >= next_review:
                limit = min(
                    limit, limit_from_key(frame, slack, key_of_rank(walker.keys, count, k - 1, walker.spare)[0])
                )
                count = _keep_within(walker.keys, rows, count, limit)
                next_review = max(k, count + count // 2)
            if run_end:
                copies = _with_copies(copies, child, run_end, simd.count_bits(hits))
                if copies.seen >= k:
                    break
    if count > k > LANES:
        limit = min(limit, limit_from_key(frame, slack, key_of_rank(walker.keys, count, k - 1, walker.spare)[0]))
    return _keep_within(walker.keys, rows, count, limit) if count > k else count


class _Copies(NamedTuple):
    """Copies of one vector tie, so no limit prunes them; but once k are seen, the younger ones cannot win."""

    leaf: int
    run_end: int
    seen: int


@inline
def _with_copies(copies: _Copies, leaf: int, run_end: int, count: int) -> _Copies:
    goes_on = run_end == copies.run_end and leaf >= copies.leaf
    return _Copies(leaf, np.int64(run_end), count + (copies.seen if goes_on else 0))  # type: ignore[arg-type]


@inline
def _are_younger_copies(copies: _Copies, level: int, child: int) -> bool:
    return copies.leaf < child << LEVEL_BITS * level and child + 1 << LEVEL_BITS * level <= copies.run_end


@inline
def _without_hidden(deaths: Deaths, rows: Ints, block: int, hits: int) -> int:
    unchecked = hits
    while unchecked:
        lane = simd.lowest_bit(unchecked)
        unchecked &= unchecked - 1
        hits ^= has_died(deaths.died, deaths.sequence, rows[np.uint64(block * LANES + lane)]) << lane
    return hits


@inline
def _keep_within(keys: Floats, rows: Ints, count: int, limit: float) -> int:
    kept = 0
    for at in range(0, count, LANES):
        some_keys, some_rows = simd.load(keys, at), simd.load(rows, at)
        chosen = simd.bits(some_keys <= limit) & first_lanes(count - at)
        simd.store_chosen(keys, kept, some_keys, chosen)
        simd.store_chosen(rows, kept, some_rows, chosen)
        kept += simd.count_bits(chosen)
    return kept


@kernel
def order_by_place(
    nodes: Nodes, frame: Frame, metric: Metric, queries: Floats, points: Floats, homes: Ints, starts: Ints, order: Ints
) -> None:
    """Sort the queries by the level-0 node they lie nearest to, so that each finds the last one's memory in cache.

    `starts` holds a zero for each such node.
    """
    keep_loops_rolled()
    dimension = len(frame.centre)
    for first in range(0, len(queries), LANES):
        group = homes[first : first + LANES]
        for i in range(len(group)):
            place(metric, frame, queries[first + i], points, i * dimension, 1)
            group[i] = 0
        for level in range(len(nodes.level_starts) - 2, 0, -1):  # A level at a time, so that the queries overlap.
            for i in range(len(group)):
                keys = child_keys(nodes, frame, metric.p, points[i * dimension : (i + 1) * dimension], level, group[i])
                group[i] = group[i] * LANES + simd.lowest_bit(simd.bits(keys == simd.smallest(keys)))
    for home in homes:
        starts[home] += 1
    total = 0
    for home in range(len(starts)):
        starts[home], total = total, total + starts[home]
    for query, home in enumerate(homes):
        order[starts[home], 0], order[starts[home], 1] = query, home
        starts[home] += 1
