"""The structure behind the kd-tree, the ball tree and the plain scan."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd.simd import LANES
from knnd.kernels.tree.frame import Frame
from knnd.kernels.tree.tree_nodes import Nodes, allow
from knnd.kernels.tree.tree_splits import Cuts
from knnd.kernels.tree.tree_walk import NO_HOME, nominate, order_by_home
from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.resources import threads
from knnd.search import buffers
from knnd.search.linear_scan import Builder, LinearScan
from knnd.search.protocol import Batch, Choice, Structure
from knnd.search.rerank import judge_nominees
from knnd.search.space import Space

_AS_GIVEN = np.array([(query, NO_HOME) for query in range(128)])  # So few are not worth ordering.
_ONLY_TURN = _AS_GIVEN[:1]
_CACHED_BYTES = 2 << 20
_nominate = Direct(nominate)
_order_by_home = Direct(order_by_home)
# A filter that passes fewer points than both of these gets a structure of its own.
_FEW_POINTS, _FEW_SHARE = 32_768, 0.02


@dataclass
class Tree:
    space: Space
    frame: Frame
    nodes: Nodes
    cuts: Cuts
    count: int  # Of candidates.
    plan: Choice
    query_seconds: float
    builder: Builder  # Makes a tree like this one over other rows.
    has_lost_points: bool = False  # Their coordinates are still in its leaves, bounds and cuts.

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in (*self.nodes, *self.cuts) if isinstance(field, np.ndarray))

    def search(self, batch: Batch) -> bool:
        queries, blocks = batch.queries.astype(np.float64, copy=False), len(self.nodes.rows) // LANES
        if len(queries) == 1:
            self._search_window(batch, queries, _ONLY_TURN, (0, blocks))
            return True
        turns = _AS_GIVEN[: len(queries)] if len(queries) <= len(_AS_GIVEN) else self.turns_of(batch.metric, queries)
        # A scan takes all queries through one cached stretch before the next, or it would wait for memory.
        pieces = -(-self.nodes.points.nbytes // _CACHED_BYTES) if self.nodes.leaf_blocks == blocks else 1
        for window in threads.spans(blocks, pieces):
            self._search_window(batch, queries, turns, window)
        return True

    def _search_window(
        self, batch: Batch, queries: Floats, turns: Ints, window: tuple[int, int], is_retry: bool = False
    ) -> None:
        """Looking up whether each point met is hidden is slow, so that is left to the few queries that need it."""
        metric, table, _, _, collector = batch
        nodes, frame, died, sequence = self.nodes, self.frame, table.died, table.sequence * is_retry
        extra, width = table.any_hidden and not (is_retry or collector.keeps_all), nodes.points.itemsize
        walker, walk = buffers.per_thread.walkers[width], _nominate[width]
        while True:
            done, spans = walk(nodes, frame, metric, died, sequence, extra, window, queries, turns, collector, walker)
            if spans and (undone := judge_nominees(batch, walker.rows, walker.spans[:spans], extra)):
                retries = walker.spans[:undone].copy()
                retries[:, 1] = NO_HOME
                self._search_window(batch, queries, retries, window, True)
            if done == len(turns):
                return
            turns = turns[done:]
            if not done:
                walker = buffers.new_walker(len(nodes.rows) + LANES, nodes.points.dtype)

    def turns_of(self, metric: Metric, queries: Floats) -> Ints:
        """The order in which to take float64 queries, and where each one starts."""
        nodes, turns = self.nodes, np.empty((len(queries), 2), np.int64)
        points = np.empty(LANES * len(self.frame.centre), nodes.points.dtype)
        homes, starts = np.empty(len(queries), np.int64), np.zeros(nodes.level_starts[1], np.int64)
        _order_by_home[points.itemsize](nodes, self.frame, metric, queries, points, homes, starts, turns)
        return turns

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
        allowed = np.empty_like(self.nodes.allowed)
        count = allow(self.nodes, np.require(mask, bool, ["C", "W"]), allowed)
        return replace(self, nodes=self.nodes._replace(allowed=allowed), count=count)

    def candidates(self) -> Mask:
        """For each place in leaf order, whether its point can be returned."""
        return _unpacked(self.nodes.allowed[: len(self.nodes.rows) // LANES])

    def arrays(self) -> dict[str, Array]:
        if self.has_lost_points:
            return {}
        fields: dict[str, Any] = {
            **self.frame._asdict(),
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
