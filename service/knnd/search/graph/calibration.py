"""Finding, by comparison with the exact scan, the least effort at which a graph reaches its recall."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Floats, Ints, Mask
from knnd.resources import threads
from knnd.search.batch import new_batch
from knnd.search.protocol import QueryBatch, SearchParams, VisibleRows
from knnd.search.quantized.scan import QuantizedScan

# Answers a batch at some slack, as if each query's own node were not in the graph.
Walk = Callable[[QueryBatch, float, Ints], object]

_SLACKS = (0.0, *(0.004 * 1.1**step for step in range(63)))
_FIRST_STEP, _STRIDE = 28, 6
_STANDARD_ERRORS = 1.5  # By which the sample must pass the target, so that other queries reach it too.
_QUERIES_PER_TASK = 256
_FEWEST_NODES = 512


class Calibration(NamedTuple):
    """The slack at which a graph reaches its target for one k, and the recall and time measured there."""

    slack: float
    recall: float
    seconds: float  # For a query. Infinite if no slack reaches the target.


def sample_size(k: int) -> int:
    """How many queries to calibrate on. The recall of a query for more neighbours varies less."""
    return 2_048 if k < 5 else 1_024 if k < 50 else 256 if k < 500 else 64


def last_inserted(count: int) -> Mask:
    """Mark the nodes to calibrate on: the last eighth of some that are inserted in random order.

    Taking an early node out leaves a hole in the paths that later ones built on, which understates the recall. A graph
    without a late node is much as if it had never been there.
    """
    return np.arange(count) >= count - count // 8


class CalibrationSample:
    """Some of a graph's own points as queries, with their true k-th distances, for measuring recall.

    Each is left out of its own answer. `scan` must allow more than k nodes.
    """

    def __init__(
        self, scan: QuantizedScan, calibration_nodes: Mask, table: VisibleRows, k: int, size: int | None = None
    ) -> None:
        self._scan, self._table, self._k = scan, table, k
        present = np.flatnonzero(calibration_nodes & (scan.rows >= 0))
        if len(present) < _FEWEST_NODES:
            present = np.flatnonzero(scan.rows >= 0)
        self._nodes = np.random.default_rng(k).choice(present, min(size or sample_size(k), len(present)), replace=False)
        self._parts = [slice(*span) for span in threads.spans(len(self._nodes), self._pieces())]
        self._kth_distances = np.concatenate(threads.run(self._true_kth_distances, self._parts))

    def _pieces(self) -> int:
        return max(len(self._nodes) // _QUERIES_PER_TASK, min(threads.thread_count(), len(self._nodes) // 32))

    def _batch(self, part: slice, k: int) -> QueryBatch:
        queries = self._table.vectors[self._scan.rows[self._nodes[part]]]
        batch = new_batch(self._scan.space, self._table, queries, SearchParams(k))
        batch.collector.distances.fill(np.inf)
        batch.collector.rows.fill(-1)
        return batch

    def _others(self, part: slice, batch: QueryBatch) -> Floats:
        """The distances to the k nearest points that the batch has found, other than the query's own."""
        distances, rows = (found.reshape(len(batch.queries), -1) for found in batch.collector[2:4])
        return np.sort(np.where(rows == self._scan.rows[self._nodes[part], None], np.inf, distances))[:, : self._k]

    def _true_kth_distances(self, part: slice) -> Floats:
        self._scan.search(batch := self._batch(part, self._k + 1))
        return self._others(part, batch)[:, -1:]

    def recalls(self, answer: Callable[[QueryBatch, Ints], object], extra: int = 0) -> tuple[Floats, float]:
        """Each query's recall, counted by distance, and the mean seconds. `answer` is asked for k + `extra`."""

        def attempt(part: slice) -> tuple[Floats, float]:
            batch, start = self._batch(part, self._k + extra), time.thread_time()
            answer(batch, self._nodes[part])
            seconds = time.thread_time() - start
            return (self._others(part, batch) <= self._kth_distances[part]).mean(axis=1), seconds

        recalls, seconds = zip(*threads.run(attempt, self._parts), strict=True)
        return np.concatenate(recalls), sum(seconds) / len(self._nodes)

    def calibrate(self, walk: Walk, target: float) -> Calibration:
        """Find the least slack that reaches `target`. Large ones are slow, so it climbs in strides, then bisects."""
        failing, passing, step = -1, len(_SLACKS), _FIRST_STEP
        best = Calibration(0.0, 1.0, math.inf)
        while passing - failing > 1:
            recalls, seconds = self.recalls(lambda batch, nodes: walk(batch, _SLACKS[step], nodes))  # noqa: B023
            if recalls.mean() - _STANDARD_ERRORS * recalls.std() / math.sqrt(len(recalls)) >= target:
                passing, best = step, Calibration(_SLACKS[step], float(recalls.mean()), seconds)
            else:
                failing = step
            step = min((failing + passing) // 2, failing + _STRIDE if passing == len(_SLACKS) else passing)
        return best
