"""Walking a tree, nearest child first, to nominate every row that may be in a query's answer."""

from typing import NamedTuple

import numpy as np

from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.distance.norms import keys_to
from knnd.kernels.simd import simd
from knnd.kernels.simd.simd import LANES
from knnd.kernels.topk.collectors import Collector, extra_nominees, has_died, reach_of, room_of
from knnd.kernels.tree.frame import Frame, limit_from_reach, place, place_query
from knnd.kernels.tree.shortlist import Progress, Shortlist, begin, finish, note, review
from knnd.kernels.tree.tree_nodes import LEVEL_BITS, Nodes, child_keys
from knnd.model.arrays import Floats, Ints

STACK_SIZE = 8 * LANES  # Enough levels for 2 ** 31 points.
NO_HOME = -1
_ALL = 1 << 60


class Walker(NamedTuple):
    """Working memory. Floats have the dtype of the tree's points."""

    rows: Ints  # int32: the nominees of one query after another.
    spans: Ints  # For each query that has nominees: its number, and where they end in `rows`.
    keys: Floats  # As long as `rows`.
    spare: Floats  # As long as `rows`.
    stack: Floats  # STACK_SIZE keys of children that wait, then the query's coordinates.


class _Walk(NamedTuple):
    nodes: Nodes
    frame: Frame
    p: float
    died: Ints
    sequence: int
    window: tuple[int, int]
    point: Floats
    shortlist: Shortlist
    stack: Floats


class _Copies(NamedTuple):
    """Copies of one vector tie, so no limit prunes them; but once k are seen, the younger ones cannot win."""

    leaf: int
    run_end: int
    seen: int


@kernel
def nominate(
    nodes: Nodes,
    frame: Frame,
    metric: Metric,
    died: Ints,
    sequence: int,
    takes_extra: bool,
    window: tuple[int, int],
    queries: Floats,
    turns: Ints,
    collector: Collector,
    walker: Walker,
) -> tuple[int, int]:
    """Take `turns` until the walker is full. Returns how many were done, and how many spans they filled.

    A turn is a query's number and the level-0 node to start from, or NO_HOME. Rows that had died by `sequence`
    are passed over; at 0, `died` is not read. Only the blocks in `window`, a start and a stop, are looked at.
    """
    keep_loops_rolled()
    point, used, spans = walker.stack[STACK_SIZE : STACK_SIZE + len(frame.centre)], 0, 0
    for turn in range(len(turns)):
        query, upcoming = turns[turn, 0], turns[min(turn + 2, len(turns) - 1), 0]
        simd.prefetch(queries, upcoming * queries.shape[1])
        simd.prefetch(collector.offsets, upcoming)
        simd.prefetch(collector.counts, upcoming)
        slack = place_query(metric, frame, queries[query], point)
        limit = limit_from_reach(metric, frame, slack, reach_of(collector, query))
        k = _ALL if collector.keeps_all else room_of(collector, query)
        k += extra_nominees(k) if takes_extra else 0
        shortlist = Shortlist(k, slack, walker.rows[used:], walker.keys, walker.spare)
        walk = _Walk(nodes, frame, metric.p, died, sequence, window, point, shortlist, walker.stack)
        progress = _walk(walk, begin(shortlist, limit), turns[turn, 1])
        if _is_full(shortlist, progress) or spans == len(walker.spans):
            return turn, spans
        count = finish(shortlist, frame, progress)
        for i in range(count):
            shortlist.places[i] = nodes.rows[np.uint32(shortlist.places[i])]
        used += count
        walker.spans[spans, 0], walker.spans[spans, 1] = query, used
        spans += count > 0
    return len(turns), spans


@inline
def _is_full(shortlist: Shortlist, progress: Progress) -> bool:
    return progress.noted + LANES > len(shortlist.places)


@inline
def _walk(walk: _Walk, progress: Progress, home: int) -> Progress:
    root = len(walk.nodes.level_starts) - 2
    level, index = (root, 0) if home == NO_HOME else (0, home)
    highest, copies = level, _Copies(0, 0, 0)
    waiting = child_keys(walk.nodes, walk.frame, walk.p, walk.point, level, index, 0)
    while not _is_full(walk.shortlist, progress):
        nearest = simd.smallest(waiting)
        if nearest <= progress.limit:
            lanes = simd.bits(waiting == nearest)
            child = index * LANES + simd.lowest_bit(lanes)
            waiting = simd.where(simd.lanes_of(lanes & -lanes), np.inf, waiting)
            if copies.seen >= walk.shortlist.k and _are_younger_copies(copies, level, child):
                continue
            if level == 0:
                progress, copies = _scan_leaf(walk, progress, copies, child)
                continue
            simd.store(walk.stack, level * LANES, waiting)
            level, index, walked = level - 1, child, 0
        elif level == root:
            break
        else:
            level, index, walked = level + 1, index >> LEVEL_BITS, 1 << index % LANES
            if level <= highest:
                waiting = simd.load(walk.stack, level * LANES)
                continue
            highest = level
        waiting = child_keys(walk.nodes, walk.frame, walk.p, walk.point, level, index, walked)
    return progress


@inline
def _scan_leaf(walk: _Walk, progress: Progress, copies: _Copies, leaf: int) -> tuple[Progress, _Copies]:
    nodes, frame, p, _, _, window, point, shortlist, _ = walk
    run_end = nodes.run_ends[np.uint64(leaf)]
    start, stop = max(leaf * nodes.leaf_blocks, window[0]), min((leaf + 1) * nodes.leaf_blocks, window[1])
    simd.prefetch(nodes.rows, start * LANES)
    simd.prefetch(nodes.rows, (start + 1) * LANES)
    for block in range(start, stop):
        keys = keys_to(frame.norm, p, point, nodes.points, block * len(point) * LANES, 0)
        hits = simd.bits(keys <= progress.limit) & nodes.allowed[np.uint64(block)]
        if hits:
            hits = _without_hidden(walk, block, hits) if walk.sequence else hits
            progress = note(shortlist, progress, block, keys, hits)
            if run_end:
                copies = _with_copies(copies, leaf, run_end, simd.count_bits(hits))
            if _is_full(shortlist, progress):
                break
        is_last = block + 1 == stop or (run_end != 0 and copies.seen >= shortlist.k and copies.leaf == leaf)
        if (block & 1 or is_last) and progress.noted >= progress.next_review:
            progress = review(shortlist, frame, progress)
        if is_last:
            break
    return progress, copies


@inline
def _with_copies(copies: _Copies, leaf: int, run_end: int, count: int) -> _Copies:
    goes_on = run_end == copies.run_end and leaf >= copies.leaf
    return _Copies(leaf, run_end + 0, count + (copies.seen if goes_on else 0))


@inline
def _are_younger_copies(copies: _Copies, level: int, child: int) -> bool:
    return copies.leaf < child << LEVEL_BITS * level and child + 1 << LEVEL_BITS * level <= copies.run_end


@inline
def _without_hidden(walk: _Walk, block: int, hits: int) -> int:
    unchecked = hits
    while unchecked:
        lane = simd.lowest_bit(unchecked)
        unchecked &= unchecked - 1
        hits ^= has_died(walk.died, walk.sequence, walk.nodes.rows[np.uint64(block * LANES + lane)]) << lane
    return hits


@kernel
def order_by_home(
    nodes: Nodes, frame: Frame, metric: Metric, queries: Floats, points: Floats, homes: Ints, starts: Ints, turns: Ints
) -> None:
    """Sort the queries by the level-0 node they lie nearest to, so that each finds the last one's memory in cache.

    `starts` holds a zero for each such node, and `points` has room for LANES queries.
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
                point = points[i * dimension : (i + 1) * dimension]
                keys = child_keys(nodes, frame, metric.p, point, level, group[i], 0)
                group[i] = group[i] * LANES + simd.lowest_bit(simd.bits(keys == simd.smallest(keys)))
    for home in homes:
        starts[home] += 1
    total = 0
    for home in range(len(starts)):
        starts[home], total = total, total + starts[home]
    for query, home in enumerate(homes):
        turns[starts[home], 0], turns[starts[home], 1] = query, home
        starts[home] += 1
