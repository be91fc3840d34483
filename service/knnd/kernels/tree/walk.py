"""Walking a tree, nearest child first, to find as candidates all rows that may be in a query's answer.

This is the branch-and-bound search of Friedman, Bentley and Finkel, "An algorithm for finding best matches in
logarithmic expected time", 1977.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.distance.norms import keys_to
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import Collector, bound_of, capacity_of, extra_candidates, has_died, prefetch_query
from knnd.kernels.tree.nodes import LEVEL_BITS, Nodes, child_keys
from knnd.kernels.tree.shortlist import Progress, Shortlist, begin, finish, note, review
from knnd.kernels.tree.transform import Transform, limit_from_bound, place_query
from knnd.model.arrays import Floats, Ints

STACK_SIZE = 8 * LANES  # Enough levels for 2 ** 31 points.
FROM_ROOT = -1
_ALL = 1 << 60


class TreeWalker(NamedTuple):
    """Working memory for one thread's walks. Floats have the dtype of the tree's points."""

    rows: Ints  # int32: the candidates of one query after another.
    spans: Ints  # For each query that has candidates: its number, and where they end in `rows`.
    keys: Floats  # As long as `rows`.
    spare: Floats  # As long as `rows`.
    stack: Floats  # STACK_SIZE keys of children that wait, then the query's coordinates.


class _Walk(NamedTuple):
    nodes: Nodes
    transform: Transform
    p: float
    died: Ints
    sequence: int
    window: tuple[int, int]
    point: Floats
    shortlist: Shortlist
    stack: Floats


class _Copies(NamedTuple):
    """How many copies of one vector a walk has seen in a run of leaves.

    Copies of one vector tie, so no limit prunes them; but once k are seen, the younger ones cannot win.
    """

    leaf: int
    run_end: int
    seen: int


@kernel
def find_candidates(
    nodes: Nodes,
    transform: Transform,
    metric: Metric,
    died: Ints,
    sequence: int,
    takes_extra: bool,
    window: tuple[int, int],
    queries: Floats,
    query_order: Ints,
    collector: Collector,
    walker: TreeWalker,
) -> tuple[int, int]:
    """Find the candidates of one query after another, until the walker is full.

    Returns how many queries were done, and how many spans they filled. Each row of `query_order` is a query's number
    and the leaf to start from, or FROM_ROOT. Rows that had died by `sequence` are passed over; at 0, `died` is
    not read. Only the blocks in `window`, a start and a stop, are looked at.
    """
    keep_loops_rolled()
    point, used, spans = walker.stack[STACK_SIZE : STACK_SIZE + len(transform.centre)], 0, 0
    for position in range(len(query_order)):
        query = query_order[position, 0]
        prefetch_query(queries, collector, query_order[min(position + 2, len(query_order) - 1), 0])
        slack = place_query(metric, transform, queries[query], point)
        limit = limit_from_bound(metric, transform, slack, bound_of(collector, query))
        k = _ALL if collector.keeps_all else capacity_of(collector, query)
        k += extra_candidates(k) if takes_extra else 0
        shortlist = Shortlist(k, slack, walker.rows[used:], walker.keys, walker.spare)
        walk = _Walk(nodes, transform, metric.p, died, sequence, window, point, shortlist, walker.stack)
        progress = _walk(walk, begin(shortlist, limit), query_order[position, 1])
        if _is_full(shortlist, progress) or spans == len(walker.spans):
            return position, spans
        count = finish(shortlist, transform, progress)
        for i in range(count):
            shortlist.places[i] = nodes.rows[np.uint32(shortlist.places[i])]
        used += count
        walker.spans[spans, 0], walker.spans[spans, 1] = query, used
        spans += count > 0
    return len(query_order), spans


@inline
def _is_full(shortlist: Shortlist, progress: Progress) -> bool:
    return progress.noted + LANES > len(shortlist.places)


@inline
def _walk(walk: _Walk, progress: Progress, start_leaf: int) -> Progress:
    """Visit every leaf that may hold a point within the limit. From a start leaf, it climbs until it is at the root."""
    root = len(walk.nodes.level_starts) - 2
    level, index = (root, 0) if start_leaf == FROM_ROOT else (0, start_leaf >> LEVEL_BITS)
    highest, copies = level, _Copies(0, 0, 0)
    waiting = child_keys(walk.nodes, walk.transform, walk.p, walk.point, level, index, 0)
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
        waiting = child_keys(walk.nodes, walk.transform, walk.p, walk.point, level, index, walked)
    return progress


@inline
def _scan_leaf(walk: _Walk, progress: Progress, copies: _Copies, leaf: int) -> tuple[Progress, _Copies]:
    """Note the leaf's allowed points that are within the limit, and lower the limit now and then."""
    nodes, transform, p, _, _, window, point, shortlist, _ = walk
    run_end = nodes.run_ends[np.uint64(leaf)]
    start, stop = max(leaf * nodes.leaf_blocks, window[0]), min((leaf + 1) * nodes.leaf_blocks, window[1])
    simd.prefetch(nodes.rows, start * LANES)
    simd.prefetch(nodes.rows, (start + 1) * LANES)
    for block in range(start, stop):
        keys = keys_to(transform.norm, p, point, nodes.points, block * len(point) * LANES, 0)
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
            progress = review(shortlist, transform, progress)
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
    """Clear the bits of the block's hidden points in `hits`."""
    unchecked = hits
    while unchecked:
        lane = simd.lowest_bit(unchecked)
        unchecked &= unchecked - 1
        hits ^= has_died(walk.died, walk.sequence, walk.nodes.rows[np.uint64(block * LANES + lane)]) << lane
    return hits
