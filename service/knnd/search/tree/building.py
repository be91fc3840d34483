"""Building a `Tree` on every core."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance import metrics
from knnd.kernels.distance.norms import MINKOWSKI_ERROR
from knnd.kernels.simd import LANES
from knnd.kernels.tree import splits
from knnd.kernels.tree.nodes import Nodes, allow, bound_children, find_runs
from knnd.kernels.tree.splits import Cuts, Workspace, split
from knnd.kernels.tree.transform import LARGEST_COORDINATE, Transform, place_rows
from knnd.model.arrays import Array, Floats, Ints
from knnd.model.settings import Algorithm, Split
from knnd.resources import threads
from knnd.search.batch import search
from knnd.search.buffers import aligned_empty, restored
from knnd.search.protocol import UNTRIED, Choice, SearchParams, none_hidden
from knnd.search.space import Space
from knnd.search.tree.structure import Tree

_WORTH_A_THREAD = 1 << 15  # Coordinates.
_BLUR = 8  # A leaf is blurred if it is narrower than this many times the slack of a query inside it.
_MANY_LEAVES = 64
_place_rows, _split_leaves, _bound_children = Direct(place_rows), Direct(split), Direct(bound_children)


class Shape(NamedTuple):
    """The settings that decide which kind of tree is built."""

    algorithm: Algorithm  # "brute" makes one leaf of all points.
    split: Split = "variance"
    leaf_size: int | None = None


def build_tree(space: Space, shape: Shape, vectors: Floats, rows: Ints, may_widen: bool = False) -> Tree:
    """Build a tree over some rows of `vectors`.

    With `may_widen`, points that float32 cannot tell apart are held in float64, which needs its own kernels.
    """
    tree, is_blurred = _build(space, shape, vectors, rows, np.dtype(np.float32))
    if may_widen and is_blurred:
        del tree
        warm_trees(space, np.float64)
        tree, _ = _build(space, shape, vectors, rows, np.dtype(np.float64))
    return tree


def warm_trees(space: Space, dtype: DTypeLike = np.float32) -> None:
    """Compile, or load, every kernel of trees whose points have this dtype, so that no query has to."""
    space = replace(space, divisors=None)  # They need no kernel of their own, and tiny ones put 1 out of range.
    vectors = space.checked(np.ones((2 * LANES, space.dimension)))
    tree, _ = _build(space, Shape("kd_tree", leaf_size=LANES), vectors, np.arange(len(vectors)), np.dtype(dtype))
    search(space, none_hidden(vectors), [tree], vectors[:1], SearchParams(radius=1.0))
    tree.sorted_by_leaf(space.kernel_metric, vectors[:1].astype(np.float64))


def restore_tree(space: Space, arrays: Mapping[str, Array]) -> Tree:
    def field(name: str) -> Any:
        return restored(arrays[name])

    transform, nodes = Transform._make(map(field, Transform._fields)), Nodes._make(map(field, Nodes._fields))
    cuts = Cuts._make(map(field, Cuts._fields))
    if nodes.points.dtype == np.float64:
        warm_trees(space, np.float64)
    plan, builder = Choice(field("tree"), field("reason")), partial(build_tree, space, Shape(field("tree")))
    return Tree(space, transform, nodes, cuts, field("count"), plan, field("query_seconds"), builder)


def _guess_query_seconds(space: Space, shape: Shape, count: int) -> float:
    """Estimate a query's time for evenly spread points, which are a tree's worst case."""
    visited = count if shape.algorithm == "brute" else min(count, 60 * 1.6 ** min(space.dimension, 64))
    return 0.3e-6 + visited * space.dimension * (1e-9 if space.metric == "minkowski" else 0.15e-9)


def _build(space: Space, shape: Shape, vectors: Floats, given_rows: Ints, dtype: np.dtype[Any]) -> tuple[Tree, bool]:
    """Build a tree whose points have this dtype.

    Also returns whether rounding to `dtype` blurs many leaves, which would make searches slow.
    """
    count, dimension = len(given_rows), 3 if space.metric == "haversine" else space.dimension
    blocks = -(-count // LANES)
    rows = aligned_empty((blocks * LANES,), np.int32)
    rows[:count], rows[count:] = given_rows, given_rows[-1]  # Copies of the last point fill the last block.
    points = aligned_empty((len(rows) * dimension,), dtype)
    transform = _place(space, vectors, rows, points)
    nodes = _empty_nodes(shape, points, rows, dimension)
    leaves = len(nodes.run_ends)
    cuts = Cuts(np.zeros(leaves, np.int32), np.zeros(leaves, dtype))
    by_axis = splits.CYCLIC if shape.split == "cyclic" else splits.VARIANCE
    _split(nodes, cuts, splits.FAR_APART if nodes.has_balls else by_axis, dimension)
    _bound(nodes, transform, space.kernel_metric.p)
    _allow_all_but_filling(nodes, len(rows) - count, int(given_rows[-1]))
    blurred = find_runs(nodes, vectors, _BLUR * transform.slack_per_length, _BLUR * transform.least_slack)
    plan, seconds = Choice(shape.algorithm, UNTRIED), _guess_query_seconds(space, shape, count)
    tree = Tree(space, transform, nodes, cuts, count, plan, seconds, partial(build_tree, space, shape))
    return tree, leaves > 1 and blurred > min(_MANY_LEAVES, leaves // 4)


def _pieces(points: Floats) -> int:
    return 1 if threads.thread_count() == 1 else max(1, min(4 * threads.thread_count(), len(points) // _WORTH_A_THREAD))


def _place(space: Space, vectors: Floats, rows: Ints, points: Floats) -> Transform:
    """Choose the transform, and fill `points` with the rows in its coordinates."""
    metric, dimension = space.kernel_metric, len(points) // len(rows)
    norm = metrics.EUCLIDEAN if space.metric in ("cosine", "haversine") else metric.kind
    transform = Transform(np.zeros(dimension), 1.0, norm, 1.0, 0.0, 0.0)
    is_mapped = norm != metric.kind or space.divisors is not None
    is_rounded = is_mapped or points.itemsize < vectors.itemsize
    place = _place_rows[vectors.itemsize, points.itemsize]

    def fill(span: tuple[int, int]) -> Any:
        start, stop = span[0] * LANES, span[1] * LANES
        return place(metric, transform, vectors, rows[start:stop], points[start * dimension : stop * dimension])

    if is_rounded and norm != metrics.DOT:
        sample = np.empty(dimension * LANES)
        _place_rows[vectors.itemsize, sample.itemsize](
            metric, transform, vectors, rows[:: len(rows) // LANES].copy(), sample
        )
        transform = transform._replace(centre=np.sort(sample.reshape(-1, LANES))[:, LANES // 2].copy())
    spans = threads.spans(len(rows) // LANES, _pieces(points))
    largest = max(threads.run(fill, spans))
    if largest and not 2**-10 < largest < LARGEST_COORDINATE:
        transform = transform._replace(scale=2.0 ** min(30 - math.frexp(largest)[1], 450))
        largest = max(threads.run(fill, spans))
    return _with_errors(transform, points.dtype, largest, is_rounded, is_mapped)


def _with_errors(
    transform: Transform, dtype: np.dtype[Any], largest: float, is_rounded: bool, is_mapped: bool
) -> Transform:
    """Give the transform its error bounds.

    Each bound is at least twice what the arithmetic needs, which also covers its own rounding.
    """
    epsilon, dimension = float(np.finfo(dtype).eps), len(transform.centre)
    error = (dimension + 16) * epsilon + (MINKOWSKI_ERROR if transform.norm == metrics.MINKOWSKI else 0)
    underflow = (1e-16 if dtype == np.float32 else 1e-150) + 1e-150 * transform.scale  # In keys, and in reports.
    if transform.norm == metrics.DOT:
        longest = largest * math.sqrt(dimension)
        return transform._replace(slack_per_length=2 * error * longest, least_slack=underflow * (underflow + longest))
    mapping_error = 4e-15 * transform.scale * (1 + float(np.abs(transform.centre).sum())) if is_mapped else 0.0
    return transform._replace(
        growth=1 + error, slack_per_length=2 * epsilon * is_rounded, least_slack=underflow + mapping_error
    )


def _empty_nodes(shape: Shape, points: Floats, rows: Ints, dimension: int) -> Nodes:
    blocks, has_balls = len(rows) // LANES, shape.algorithm == "ball_tree"
    leaf_size = len(rows) if shape.algorithm == "brute" else shape.leaf_size or _usual_leaf_size(dimension)
    leaf_blocks = -(-leaf_size // LANES)
    leaves = -(-blocks // leaf_blocks)
    level_starts, width = [0], leaves
    while width > 1 or len(level_starts) == 1:
        width = -(-width // LANES)
        level_starts.append(level_starts[-1] + width)
    bounds = aligned_empty((level_starts[-1] * (dimension + 1 if has_balls else 2 * dimension) * LANES,), points.dtype)
    bounds.fill(0)
    allowed = np.full(blocks + level_starts[-1], 0xFFFF, np.uint16)
    run_ends = np.empty(leaves, np.int32)
    return Nodes(points, rows, bounds, np.array(level_starts), allowed, run_ends, leaf_blocks, has_balls)


def _usual_leaf_size(dimension: int) -> int:
    return 32 if dimension <= 16 else 64 if dimension <= 48 else 128


def _split(nodes: Nodes, cuts: Cuts, method: int, dimension: int) -> None:
    """Put the points in leaf order.

    The top levels go one at a time, until there are enough subtrees for every thread.
    """
    leaves, dtype = len(cuts.axes), nodes.points.dtype
    widest = 1 << (leaves - 1).bit_length()

    def halve(narrowest: int, first: int) -> None:
        capacity = (min(widest, leaves - first) * nodes.leaf_blocks + 2) * LANES
        columns = np.empty(capacity, dtype), np.empty(capacity, dtype), np.empty(capacity, np.int32)
        work = Workspace(*columns, np.empty(capacity // LANES, np.uint16), *np.empty((2, dimension), dtype))
        _split_leaves[dtype.itemsize](nodes, cuts, method, first, widest, narrowest, work)

    while widest > 1:
        firsts = range(0, leaves, widest)
        narrowest = 1 if len(firsts) >= _pieces(nodes.points) else widest // 2
        threads.run(partial(halve, narrowest), firsts)
        widest = narrowest


def _bound(nodes: Nodes, transform: Transform, p: float) -> None:
    """Compute the box or the ball of every node's children."""

    def bound(task: tuple[int, int, int]) -> None:
        centre = np.empty(len(transform.centre), nodes.points.dtype)
        _bound_children[centre.itemsize](nodes, transform, p, *task, centre)

    children = [len(nodes.run_ends), *(stop - start for start, stop in pairwise(nodes.level_starts.tolist()[:-1]))]
    pieces = _pieces(nodes.points)
    tasks = [(level, *span) for level, count in enumerate(children) for span in threads.spans(count, pieces)]
    if pieces > 1:
        threads.run(bound, tasks)
    else:
        list(map(bound, tasks))


def _allow_all_but_filling(nodes: Nodes, filling: int, last_row: int) -> None:
    """Allow every point but the copies that fill up the last block."""
    for place in (nodes.rows == last_row).nonzero()[0][1:].tolist() if filling else ():
        nodes.allowed[place // LANES] ^= 1 << place % LANES
    allow(nodes, np.ones(last_row + 1, bool), nodes.allowed)
