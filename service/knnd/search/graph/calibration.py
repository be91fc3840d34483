"""A graph's own points as queries: a first idea of its recall and its speed, before any live query."""

import math
import time
from typing import NamedTuple

import numpy as np

from knnd.kernels.graph.search import VISITS
from knnd.model.arrays import Floats, Ints, Mask
from knnd.resources import threads
from knnd.search.batch import new_batch
from knnd.search.graph.beams import Samples, fit_beam, joined, likely_step, sample_size
from knnd.search.graph.walking import Walks
from knnd.search.protocol import QueryBatch, SearchParams, VisibleRows
from knnd.search.quantized.scan import QuantizedScan

_QUERIES_PER_TASK = 256
_PILOT_QUERIES = 256
_FEWEST_NODES = 512
_MOST_TWINS = 8


class Calibration(NamedTuple):
    """The slack at which stored points reach the target, and the recall and time measured there."""

    slack: float
    recall: float
    seconds: float  # For a query. Infinite if no slack reaches the target.


def last_inserted(count: int) -> Mask:
    """Mark the nodes to calibrate on: the last eighth of some that are inserted in random order.

    Taking an early node out leaves a hole in the paths that later ones built on, which understates the recall. A graph
    without a late node is much as if it had never been there.
    """
    return np.arange(count) >= count - count // 8


class StoredQueries:
    """Some of a graph's points as queries. Each is left out of its own answer, and so are copies of it."""

    def __init__(self, scan: QuantizedScan, calibration_nodes: Mask, table: VisibleRows, k: int, size: int) -> None:
        self._scan, self._table, self._k = scan, table, k
        present = np.flatnonzero(calibration_nodes & (scan.rows >= 0))
        if len(present) < _FEWEST_NODES:
            present = np.flatnonzero(scan.rows >= 0)
        self.nodes = np.random.default_rng(k).choice(present, min(size, len(present)), replace=False)
        self._nodes_by_row = np.argsort(scan.rows)

    def batch(self, nodes: Ints, k: int) -> QueryBatch:
        return new_batch(self._scan.space, self._table, self._table.vectors[self._scan.rows[nodes]], SearchParams(k))

    def answered(self, nodes: Ints) -> tuple[QueryBatch, Ints]:
        """A batch that holds its exact answers, and for each query the nodes that are left out."""
        scan, own_rows = self._scan, self._scan.rows[nodes, None]
        scan.search(wide := self.batch(nodes, min(self._k + _MOST_TWINS, scan.count)))
        rows = wide.collector.rows.reshape(len(nodes), -1)
        distances = wide.collector.distances.reshape(rows.shape)
        nearest = rows[:, : _MOST_TWINS - 1]
        is_twin = (self._table.vectors[nearest] == wide.queries[:, None]).all(axis=2)
        left_out = np.hstack([own_rows, np.where(is_twin, nearest, own_rows)])
        others: Floats = np.where((rows[:, :, None] == left_out[:, None]).any(axis=2), np.inf, distances)
        batch = self.batch(nodes, self._k)
        batch.collector.distances[: len(nodes) * self._k] = np.sort(others)[:, : self._k].ravel()
        batch.collector.counts[:] = self._k
        return batch, self._nodes_by_row[np.searchsorted(scan.rows, left_out, sorter=self._nodes_by_row)]


def probe_stored(walks: Walks, calibration_nodes: Mask, table: VisibleRows, k: int, target: float) -> Samples:
    """Probe the graph with its own points. It must have at least twice k."""
    queries = StoredQueries(walks.scan, calibration_nodes, table, k, sample_size(k))

    def probe(nodes: Ints, least_step: int) -> Samples:
        batch, left_out = queries.answered(nodes)
        return walks.probe(batch, np.arange(len(nodes)), least_step, left_out)

    hope = fit_beam(probe(queries.nodes[:_PILOT_QUERIES], 0), target, None)
    parts = np.array_split(queries.nodes, max(len(queries.nodes) // _QUERIES_PER_TASK, 2))
    return joined(*threads.run(lambda nodes: probe(nodes, likely_step(hope)), parts))


def calibrate(walks: Walks, table: VisibleRows, samples: Samples, k: int, target: float) -> Calibration:
    """Time walks with the beam that the samples ask for."""
    if not (beam := fit_beam(samples, target, samples.size)):
        return Calibration(0.0, 1.0, math.inf)
    queries = StoredQueries(walks.scan, walks.scan.rows >= 0, table, k, _QUERIES_PER_TASK)
    batch, start = queries.batch(queries.nodes, k), time.thread_time()
    records, _ = walks.walk(batch, np.arange(len(queries.nodes)), beam.slack)
    seconds = (time.thread_time() - start) / records[:, VISITS].sum() * beam.visits
    return Calibration(
        beam.slack, float(beam.recalls(samples).mean()), float(seconds) + beam.scanned_share * walks.scan.query_seconds
    )
