"""The layout that the kd-tree, the ball tree and the plain scan share.

Points lie in leaf order, in blocks of 16, one axis after another. They were put in that order by halving, and four
halvings make one node: a node holds the boxes or balls of its 16 children in the form of a block, so that one SIMD
pass bounds them all. Every leaf and node but the last of its level is full, so node i has children 16i to 16i + 15
and no links are stored. Level 0 holds the parents of leaves.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import EUCLIDEAN
from knnd.kernels.distance.norms import keys_to
from knnd.kernels.simd import LANES, Vector
from knnd.kernels.tree.transform import Transform
from knnd.model.arrays import Array, Floats, Ints, Mask

LEVEL_BITS = 4


class Nodes(NamedTuple):
    """A tree's points and the bounds of its nodes, as flat arrays."""

    points: Floats  # Flat blocks.
    rows: Ints  # int32: the table row of each point.
    bounds: Floats  # Flat; for each node, a block of lower and one of upper corners, or one of centres and 16 radii.
    level_starts: Ints  # The first node of each level, and the number of nodes.
    allowed: Array  # uint16: for each block a bit for each allowed point, then for each node one per child with any.
    run_ends: Ints  # int32: for a leaf that holds copies of one vector, the end of the run of such leaves; else 0.
    leaf_blocks: int
    has_balls: bool


@inline
def block_count(nodes: Nodes) -> int:
    return len(nodes.rows) // LANES


@inline
def bounds_start(nodes: Nodes, node: int, dimension: int) -> int:
    """Where the bounds of a node's children lie in `nodes.bounds`."""
    return node * (dimension + 1 if nodes.has_balls else 2 * dimension) * LANES


@inline
def child_keys(
    nodes: Nodes, transform: Transform, p: float, point: Floats, level: int, index: int, walked: int
) -> Vector:
    """For each child, a key that none of its points is below; infinite if it has no allowed point or is in `walked`."""
    node, block_size = nodes.level_starts[np.uint64(level)] + index, len(point) * LANES
    at = bounds_start(nodes, node, len(point))
    if nodes.has_balls:
        keys = keys_to(transform.norm, p, point, nodes.bounds, at, 0)
        radii = simd.load(nodes.bounds, at + block_size)
        keys = (simd.square_root(keys) if transform.norm == EUCLIDEAN else keys) * (2 - transform.growth) - radii
        if transform.norm == EUCLIDEAN:
            keys *= simd.absolute(keys)  # Staying negative inside a ball puts the deepest ball first.
    else:
        keys = keys_to(transform.norm, p, point, nodes.bounds, at, block_size)
    return simd.where(simd.lanes_of(nodes.allowed[np.uint64(block_count(nodes) + node)] & ~walked), keys, np.inf)


@kernel
def bound_children(
    nodes: Nodes, transform: Transform, p: float, level: int, first: int, last: int, centre: Floats
) -> None:
    """Fill in the bounds of children first:last of a level's nodes. `centre` is working memory."""
    keep_loops_rolled()
    dimension, child_blocks = len(centre), nodes.leaf_blocks << LEVEL_BITS * level
    block_size = dimension * LANES
    for child in range(first, last):
        at = bounds_start(nodes, nodes.level_starts[level] + child // LANES, dimension) + child % LANES
        start, stop = child * child_blocks, min((child + 1) * child_blocks, block_count(nodes))
        for axis in range(dimension):
            low, high, mean = _summary(nodes.points, start * block_size + axis * LANES, stop - start, block_size)
            nodes.bounds[at + axis * LANES] = centre[axis] = mean if nodes.has_balls else low
            if not nodes.has_balls:
                nodes.bounds[at + axis * LANES + block_size] = high
        if nodes.has_balls:
            furthest = 0.0
            for block in range(start, stop):
                keys = keys_to(transform.norm, p, centre, nodes.points, block * block_size, 0)
                furthest = max(furthest, simd.largest(keys))
            nodes.bounds[at + block_size] = (
                np.sqrt(furthest) if transform.norm == EUCLIDEAN else furthest
            ) * transform.growth


@inline
def _summary(points: Floats, at: int, blocks: int, block_size: int) -> tuple[float, float, float]:
    """The least, the greatest and the mean value along one axis of some blocks."""
    origin = low = high = simd.load(points, at)
    shift = origin - origin
    for block in range(1, blocks):
        values = simd.load(points, at + block * block_size)
        low, high, shift = simd.minimum(low, values), simd.maximum(high, values), shift + (values - origin)
    return simd.smallest(low), simd.largest(high), simd.total(origin + shift / blocks) / LANES


@kernel
def find_runs(nodes: Nodes, vectors: Floats, blur: float, least_width: float) -> int:
    """Find the runs of leaves that hold copies of one vector.

    Fill in `run_ends`. Returns the number of other leaves that are so narrow that rounding blurs them.
    """
    keep_loops_rolled()
    block_size, leaves, blurred = len(nodes.points) // block_count(nodes), len(nodes.run_ends), 0
    for leaf in range(leaves - 1, -1, -1):
        start, stop = leaf * nodes.leaf_blocks, min((leaf + 1) * nodes.leaf_blocks, block_count(nodes))
        width = length = 0.0
        for at in range(start * block_size, (start + 1) * block_size, LANES):
            low, high, _ = _summary(nodes.points, at, stop - start, block_size)
            width, length = max(width, high - low), max(length, abs(high))
        nodes.run_ends[leaf] = 0
        if width == 0 and _are_copies(vectors, nodes.rows[start * LANES : stop * LANES]):
            next_end = nodes.run_ends[leaf + 1] if leaf + 1 < leaves else 0
            goes_on = next_end > 0 and _are_copies(vectors, nodes.rows[stop * LANES - 1 : stop * LANES + 1])
            nodes.run_ends[leaf] = next_end if goes_on else leaf + 1
        else:
            blurred += width < blur * length + least_width
    return blurred


@inline
def _are_copies(vectors: Floats, rows: Ints) -> bool:
    """Whether the rows hold one vector, oldest first."""
    same = True
    for i in range(1, len(rows)):
        same &= rows[i - 1] <= rows[i]
        for axis in range(vectors.shape[1]):
            same &= vectors[rows[i], axis] == vectors[rows[0], axis]
    return same


@kernel
def allow(nodes: Nodes, mask: Mask, allowed: Array) -> int:
    """Fill `allowed` with those of the tree's allowed points whose rows are in `mask`. Returns their number."""
    blocks, count = block_count(nodes), 0
    allowed[blocks:] = 0
    for block in range(blocks):
        chosen = 0
        if nodes.allowed[block]:
            for lane in range(LANES):
                chosen |= int(mask[np.uint64(nodes.rows[np.uint64(block * LANES + lane)])]) << lane
        allowed[block] = chosen = chosen & nodes.allowed[block]
        count += simd.count_bits(chosen)
        leaf = np.uint32(block) // np.uint32(nodes.leaf_blocks)
        allowed[blocks + leaf // LANES] |= np.int64(chosen != 0) << leaf % LANES
    for level in range(1, len(nodes.level_starts) - 1):
        children, parents = blocks + nodes.level_starts[level - 1], blocks + nodes.level_starts[level]
        for child in range(parents - children):
            allowed[parents + child // LANES] |= np.int64(allowed[children + child] != 0) << child % LANES
    return count
