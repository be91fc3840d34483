"""Calling the graph's kernels, to answer queries and to probe them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import DOT
from knnd.kernels.graph.probe import Probing, probe_graph
from knnd.kernels.graph.search import TRAITS, GraphSearch, search_graph
from knnd.kernels.graph.walk import Effort, Entries, Graph, Wanted
from knnd.kernels.quantized.codes import ScoreUnits
from knnd.model.arrays import Floats, Ints, Mask
from knnd.search import buffers
from knnd.search.graph.beams import ANY_QUERY, NO_SAMPLES, SLACKS, Samples
from knnd.search.graph.profile import Profile
from knnd.search.graph.walkers import EVERYTHING, entries_of, walkers
from knnd.search.protocol import QueryBatch
from knnd.search.quantized.quantizer import likely_share, quantize_queries
from knnd.search.quantized.scan import QuantizedScan, warm_quantized_scan
from knnd.search.rerank import reranker_of

NARROWEST = 4  # The best node alone is too noisy a guide to when to stop.
_NO_NODES = np.empty(0, np.int64)
_ANY_ORDER = Entries(_NO_NODES, _NO_NODES)
_WORTH_ORDERING = 256  # Queries.
_search_graph, _probe_graph = Direct(search_graph), Direct(probe_graph)


@dataclass
class Walks:
    """A graph, and the exact scan over the same nodes, which knows their rows and which are allowed."""

    scan: QuantizedScan
    graph: Graph

    @property
    def share(self) -> float:
        """Of the nodes, those that are allowed."""
        return self.scan.count / len(self.scan.rows)

    @cached_property
    def _allowed(self) -> Mask:
        if self.share == 1:
            return EVERYTHING.allowed
        allowed = np.zeros(len(self.scan.rows), bool)
        allowed[self.scan.nodes[: self.scan.count]] = True
        return allowed

    @cached_property
    def _units(self) -> ScoreUnits:
        return ScoreUnits(self.scan.space.kernel_metric.kind, self.scan.quantizer.unit, likely_share(self.scan.space))

    def _wanted(self, batch: QueryBatch) -> Wanted:
        table = batch.rows
        return Wanted(self._allowed, self.scan.rows, table.died, table.sequence if table.any_hidden else 0)

    def _effort(self, batch: QueryBatch, slack: float) -> Effort:
        width = max(batch.request.k or 0, batch.request.ef or 0, NARROWEST)
        return Effort(width, slack, max(8_192, len(self.scan.rows) // 4, 64 * width))

    def walk(self, batch: QueryBatch, numbers: Ints, slack: float, rule: Floats = ANY_QUERY) -> tuple[Floats, Ints]:
        """Walk for some of the batch's queries. Returns their records, and the numbers of those left to the scan."""
        scan, count = self.scan, len(numbers)
        queries = quantize_queries(scan.space, scan.quantizer, batch.queries, numbers)
        entries = _ANY_ORDER
        if count >= _WORTH_ORDERING:
            entries = entries_of(self.graph, queries, batch.metric.kind == DOT, len(scan.rows))
        records, short = np.empty((count, TRAITS + 1)), np.empty(count, np.int64)
        effort, shortlist = self._effort(batch, slack), buffers.per_thread.shortlist
        search = GraphSearch(effort, self._units, rule, entries, shortlist, records, short)
        walker, reranker = walkers.get(len(scan.rows)), reranker_of(batch, numbers)
        shorts = _search_graph[batch.queries.itemsize](
            self.graph, self._wanted(batch), queries, search, walker, reranker
        )
        return records, short[:shorts] if shorts else _NO_NODES

    def probe(self, batch: QueryBatch, numbers: Ints, least_step: int, left_out: Ints | None = None) -> Samples:
        """Measure what walks would find for some queries whose exact answers the batch already holds."""
        scan, count = self.scan, len(numbers)
        queries = quantize_queries(scan.space, scan.quantizer, batch.queries, numbers)
        by_slack = count, len(SLACKS)
        samples = Samples(np.empty((count, TRAITS)), np.ones(by_slack, np.float32), np.zeros(by_slack, np.float32))
        left_out = np.empty((count, 0), np.int64) if left_out is None else left_out
        # Ids are hashed to shards, so the shard of one true neighbour holds its share of the others.
        counted = 1 + math.ceil(((batch.request.k or 1) - 1) / batch.request.shards)
        probing = Probing(
            self._effort(batch, SLACKS[least_step].item()), self._units, counted, SLACKS, left_out, *samples
        )
        walker, truth = walkers.get(len(scan.rows)), reranker_of(batch, numbers)
        _probe_graph[batch.queries.itemsize](self.graph, self._wanted(batch), queries, probing, walker, truth)
        return samples

    def warm(self) -> None:
        """Compile, or load, the kernels by running them for no queries."""
        batch = warm_quantized_scan(self.scan.space)
        self.walk(batch, _NO_NODES, 0.0)
        self.probe(batch, _NO_NODES, 0)
        Profile(np.zeros((1, TRAITS))).change(NO_SAMPLES.traits)
