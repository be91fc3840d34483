"""The structure behind the kd-tree, the ball tree and the plain scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd import LANES
from knnd.kernels.tree.nodes import Nodes, allow
from knnd.kernels.tree.order import order_queries
from knnd.kernels.tree.splits import Cuts
from knnd.kernels.tree.transform import Transform, for_nearest
from knnd.kernels.tree.walk import FROM_ROOT, find_candidates
from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.resources import threads
from knnd.search import buffers
from knnd.search.linear_scan import Builder, LinearScan
from knnd.search.protocol import Choice, QueryBatch, Structure
from knnd.search.rerank import rerank_candidates
from knnd.search.space import Space
from knnd.search.tree.packets import packets_pay, search_in_packets

_AS_GIVEN = np.array([(query, FROM_ROOT) for query in range(128)])  # So few are not worth ordering.
_ONE_QUERY = _AS_GIVEN[:1]
_CACHED_BYTES = 2 << 20
_find_candidates = Direct(find_candidates)
_order_queries = Direct(order_queries)
# A filter that passes fewer points than both of these gets a structure of its own.
_FEW_POINTS, _FEW_SHARE = 32_768, 0.02


@dataclass
class Tree:
    """An exact kd-tree or ball tree. With all points in one leaf, it is the plain scan."""

    space: Space
    transform: Transform
    nodes: Nodes
    cuts: Cuts
    count: int  # Of allowed points.
    plan: Choice
    query_seconds: float
    builder: Builder  # Makes a tree like this one over other rows.
    has_lost_points: bool = False  # Their coordinates are still in its leaves, bounds and cuts.

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in (*self.nodes, *self.cuts) if isinstance(field, np.ndarray))

    @cached_property
    def _search_transform(self) -> Transform:
        return self.transform if self.nodes.has_balls else for_nearest(self.transform, self.space.kernel_metric)

    def search(self, batch: QueryBatch) -> bool:
        queries, blocks = batch.queries.astype(np.float64, copy=False), len(self.nodes.rows) // LANES
        if len(queries) == 1:
            self._search_window(batch, queries, _ONE_QUERY, (0, blocks))
            return True
        query_order = self.query_order(batch.metric, queries)
        nodes, transform = self.nodes, self._search_transform
        if len(queries) > len(_AS_GIVEN) and packets_pay(nodes, transform, self.count, len(queries), batch.request.k):
            query_order = search_in_packets(nodes, transform, batch, queries, query_order)
        for window in self.windows():
            self._search_window(batch, queries, query_order, window)
        return True

    def windows(self) -> list[tuple[int, int]]:
        """Stretches of blocks. A scan takes all queries through one before the next, or it would wait for memory."""
        blocks = len(self.nodes.rows) // LANES
        pieces = -(-self.nodes.points.nbytes // _CACHED_BYTES) if self.nodes.leaf_blocks == blocks else 1
        return threads.spans(blocks, pieces)

    def query_order(self, metric: Metric, queries: Floats) -> Ints:
        """As `sorted_by_leaf`, but a few queries stay as they are."""
        return _AS_GIVEN[: len(queries)] if len(queries) <= len(_AS_GIVEN) else self.sorted_by_leaf(metric, queries)

    def sorted_by_leaf(self, metric: Metric, queries: Floats) -> Ints:
        """The order in which to take float64 queries, and where each one starts."""
        nodes, query_order = self.nodes, np.empty((len(queries), 2), np.int64)
        points = np.empty(LANES * len(self.transform.centre), nodes.points.dtype)
        leaves, starts = np.empty(len(queries), np.uint32), np.zeros(len(nodes.run_ends), np.uint32)
        _order_queries[points.itemsize](
            nodes, self.cuts, self.transform, metric, queries, points, leaves, starts, query_order
        )
        return query_order

    def _search_window(
        self, batch: QueryBatch, queries: Floats, query_order: Ints, window: tuple[int, int], is_retry: bool = False
    ) -> None:
        """Find and rerank candidates among the blocks in `window`.

        Looking up whether each point met is hidden is slow, so that is left to the few queries that need it.
        """
        metric, table, _, _, collector = batch
        nodes, transform, died, sequence = self.nodes, self._search_transform, table.died, table.sequence * is_retry
        extra, width = table.any_hidden and not (is_retry or collector.keeps_all), nodes.points.itemsize
        walker, walk = buffers.per_thread.walkers[width], _find_candidates[width]
        while True:
            done, spans = walk(
                nodes, transform, metric, died, sequence, extra, window, queries, query_order, collector, walker
            )
            if spans and (undone := rerank_candidates(batch, walker.rows, walker.spans[:spans], extra)):
                retries = walker.spans[:undone].copy()
                retries[:, 1] = FROM_ROOT
                self._search_window(batch, queries, retries, window, True)
            if done == len(query_order):
                return
            query_order = query_order[done:]
            if not done:
                walker = buffers.new_walker(len(nodes.rows) + LANES, nodes.points.dtype)

    def restricted(self, mask: Mask) -> Structure:
        tree = self.masked(mask)
        if tree.count > min(_FEW_POINTS, _FEW_SHARE * self.count):
            return tree
        blocks = np.flatnonzero(tree.nodes.allowed[: len(self.nodes.rows) // LANES])
        rows = self.nodes.rows.reshape(-1, LANES)[blocks].ravel()[_unpacked(tree.nodes.allowed[blocks])]
        return LinearScan(self.space, np.sort(rows), self.builder)

    def renumbered(self, new_rows: Ints) -> Structure:
        tree = self.masked(new_rows >= 0)
        rows = new_rows.take(self.nodes.rows, mode="clip") if tree.count else self.nodes.rows
        nodes = tree.nodes._replace(rows=buffers.aligned(rows.clip(0), np.int32))
        return replace(tree, nodes=nodes, has_lost_points=self.has_lost_points or tree.count < self.count)

    def masked(self, mask: Mask) -> Self:
        """The same tree, with only those of its points allowed whose rows are in `mask`."""
        allowed = np.empty_like(self.nodes.allowed)
        count = allow(self.nodes, np.require(mask, bool, ["C", "W"]), allowed)
        return replace(self, nodes=self.nodes._replace(allowed=allowed), count=count)

    def allowed_places(self) -> Mask:
        """For each place in leaf order, whether its point can be returned."""
        return _unpacked(self.nodes.allowed[: len(self.nodes.rows) // LANES])

    def arrays(self) -> dict[str, Array]:
        if self.has_lost_points:
            return {}
        fields: dict[str, Any] = {
            **self.transform._asdict(),
            **self.nodes._asdict(),
            **self.cuts._asdict(),
            "tree": self.plan.algorithm,
            "reason": self.plan.reason,
            "count": self.count,
            "query_seconds": self.query_seconds,
        }
        return {name: np.asarray(field) for name, field in fields.items()}


def _unpacked(words: Array) -> Mask:
    return np.unpackbits(words.astype("<u2", copy=False).view(np.uint8), bitorder="little").view(bool)
