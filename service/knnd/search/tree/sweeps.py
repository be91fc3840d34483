"""A tree's own ways to count what lies within a radius, and to list pairs."""

from functools import cached_property
from typing import TypeGuard

import numpy as np

from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd import LANES
from knnd.kernels.topk.pairs import Pairs
from knnd.kernels.tree.walk import STACK_SIZE
from knnd.kernels.tree.within import Candidates, Sweep, count_inside, find_later, gather_lists, list_later
from knnd.model.arrays import Floats, Ints
from knnd.resources import threads
from knnd.search.batch import offsets_of
from knnd.search.buffers import empty_pairs
from knnd.search.protocol import Neighbors, QueryBatch, Structure
from knnd.search.rounds import check_total
from knnd.search.tree.structure import Tree

_WORTH_A_THREAD = 500  # Queries.


def can_sweep(structure: Structure) -> TypeGuard[Tree]:
    """Under dot, nothing bounds a subtree."""
    return isinstance(structure, Tree) and structure.space.metric != "dot"


class Counter:
    """Counts a tree's allowed points within each query's radius, whole subtrees at a time. None may be hidden."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self.query_seconds = tree, tree.query_seconds

    @cached_property
    def _tally(self) -> Ints:
        return offsets_of(np.bitwise_count(self._tree.nodes.allowed[: len(self._tree.nodes.rows) // LANES]).astype(int))

    def search(self, batch: QueryBatch) -> bool:
        tree, queries = self._tree, batch.queries
        query_order = tree.query_order(batch.metric, queries.astype(np.float64, copy=False))
        for window in tree.windows():
            sweep = _sweep(tree, batch.metric, batch.rows.vectors, queries, query_order, window)
            count_inside(sweep, self._tally, batch.collector)
        return True


def later_in_tree(
    tree: Tree, ranks: Ints, vectors: Floats, queries: Floats, first: int, radius: float, most: int
) -> Neighbors:
    """For query q, the points within the radius whose rank is above first + q. An answer near `most` may be refused.

    `ranks` has an int32 for each place in the tree, and the answer has ranks in place of rows. Each thread has room
    for its share of `most`.
    """
    metric, everything = tree.space.kernel_metric, (0, len(tree.nodes.rows) // LANES)
    query_order = tree.query_order(metric, queries.astype(np.float64, copy=False))
    shares = threads.spans(len(queries), min(threads.thread_count(), len(queries) // _WORTH_A_THREAD))
    size = most // len(shares) + 2 * LANES
    pool, spans = empty_pairs(size * len(shares)), np.empty((len(queries), 2), np.int64)

    def fill(share: int) -> bool:
        theirs, part = query_order[slice(*shares[share])], slice(share * size, (share + 1) * size)
        sweep = _sweep(tree, metric, vectors, queries, theirs, everything)
        found = Candidates(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(len(theirs), np.int64))
        if not find_later(sweep, radius, ranks, first, found):
            return False
        pending, own_pool = empty_pairs(min(len(ranks), size) + LANES), Pairs(pool.distances[part], pool.rows[part])
        list_later(sweep, radius, found, pending, own_pool, spans)
        moved[theirs[:, 0]] = part.start
        return True

    moved = np.empty((len(queries), 1), np.int64)
    if not all(threads.run(fill, range(len(shares)))):
        check_total(most + 1, most)
    spans += moved
    offsets = offsets_of(spans[:, 1] - spans[:, 0])
    found = empty_pairs(offsets[-1])
    threads.run(lambda span: gather_lists(pool, spans[slice(*span)], offsets[span[0] :], found), shares)
    return Neighbors(offsets, found.rows, found.distances, True)


def _sweep(
    tree: Tree, metric: Metric, vectors: Floats, queries: Floats, query_order: Ints, window: tuple[int, int]
) -> Sweep:
    dimension, dtype = len(tree.transform.centre), tree.nodes.points.dtype
    memory = np.empty((STACK_SIZE, 2), np.int64), np.empty(dimension, dtype), np.empty(dimension * LANES, dtype)
    return Sweep(tree.nodes, tree.transform, metric, vectors, queries, query_order, window, *memory)
