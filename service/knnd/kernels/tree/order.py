"""Sorting a batch of queries by the leaf that each lies in, so that each finds the last one's memory in cache."""

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd import LANES
from knnd.kernels.tree.nodes import Nodes, child_keys
from knnd.kernels.tree.splits import Cuts
from knnd.kernels.tree.transform import Transform, place
from knnd.model.arrays import Floats, Ints


@kernel
def order_queries(
    nodes: Nodes,
    cuts: Cuts,
    transform: Transform,
    metric: Metric,
    queries: Floats,
    points: Floats,
    leaves: Ints,
    starts: Ints,
    query_order: Ints,
) -> None:
    """Fill each row of `query_order` with a query's number and its leaf.

    `points` has room for LANES queries, the uint32 `leaves` for all, and `starts` holds a zero for each leaf.
    """
    keep_loops_rolled()
    dimension = len(transform.centre)
    for first in range(0, len(queries), LANES):  # A group descends a step at a time, so that its queries overlap.
        group = leaves[first : first + LANES]
        for i in range(len(group)):
            place(metric, transform, queries[np.uint64(first + i)], points, i * dimension, 1)
            group[i] = 0
        if nodes.has_balls:
            _descend_by_bounds(nodes, transform, metric.p, points, group)
        else:
            _descend_by_cuts(cuts, dimension, points, group)
    for leaf in leaves:
        starts[leaf] += 1
    total = 0
    for number in range(len(starts)):
        starts[number], total = total, total + starts[number]
    for query, leaf in enumerate(leaves):
        query_order[starts[leaf], 0], query_order[starts[leaf], 1] = query, leaf
        starts[leaf] += 1


@inline
def _descend_by_cuts(cuts: Cuts, dimension: int, points: Floats, group: Ints) -> None:
    """Take one bit of each leaf's number from each halving. Shifts keep the compiler from making branches."""
    height, last = 0, len(cuts.axes) - 1
    while last >> height:
        height += 1
    for bit in range(height - 1, -1, -1):
        for i in range(len(group)):
            exists = group[i] + (1 << bit) <= last
            cut = np.uint64(group[i] + (np.int64(exists) << bit))
            is_above = points[np.uint64(i * dimension + cuts.axes[cut])] >= cuts.values[cut]
            group[i] += np.int64(is_above & exists) << bit


@inline
def _descend_by_bounds(nodes: Nodes, transform: Transform, p: float, points: Floats, group: Ints) -> None:
    dimension = len(transform.centre)
    for level in range(len(nodes.level_starts) - 2, -1, -1):
        for i in range(len(group)):
            keys = child_keys(nodes, transform, p, points[i * dimension : (i + 1) * dimension], level, group[i], 0)
            group[i] = group[i] * LANES + simd.lowest_bit(simd.bits(keys == simd.smallest(keys)))
