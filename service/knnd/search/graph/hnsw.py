"""The approximate structure: a graph, and the exact scan for whatever the graph would do worse."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import DOT
from knnd.kernels.graph.walk import Effort, Entries, Graph, GraphSearch, Wanted, search_graph
from knnd.kernels.quantized.codes import ScoreUnits
from knnd.model.arrays import Array, Ints, Mask
from knnd.search import buffers
from knnd.search.graph.building import EVERYTHING, entries_of, walkers
from knnd.search.graph.calibration import Calibration, CalibrationSample, sample_size
from knnd.search.protocol import Choice, QueryBatch, VisibleRows
from knnd.search.quantized.quantizer import likely_share, quantize_queries
from knnd.search.quantized.scan import QuantizedScan, warm_quantized_scan
from knnd.search.rerank import reranker_of

_NO_NODES = np.empty(0, np.int64)
_ANY_ORDER = Entries(_NO_NODES, _NO_NODES)
_NARROWEST = 4  # The best node alone is too noisy a guide to when to stop.
_WORTH_ORDERING = 256  # Queries.
_QUERIES_PER_CALL = 16_384
_LARGE_BATCH = 256  # Queries. It may wait for a calibration; smaller ones never do.
_NEARLY_ALL = 0.9  # A filter that passes this share starts from the settings of the whole graph.
_MOST_STAND_INS = 0.3  # As a share of the nodes.
_search_graph = Direct(search_graph)
_calibrating = threading.Lock()


@dataclass
class Hnsw:
    """Approximate search in a graph after HNSW (Malkov and Yashunin, 2016), calibrated to reach `recall`.

    Each batch goes to the graph or to the exact scan, whichever is cheaper. A search may start a calibration for its k,
    which later searches then use.
    """

    scan: QuantizedScan  # Over the same nodes. It knows their rows, and which are allowed.
    graph: Graph
    calibration_nodes: Mask  # The nodes to calibrate on.
    recall: float
    deleted_share: float = 0.0  # The share of the nodes that has been cut out since it was built from nothing.
    calibrations: dict[int, Calibration] = field(default_factory=dict)  # By k. Replaced, never changed.
    whole: dict[int, Calibration] = field(default_factory=dict)  # Those of the graph that a filter made this from.
    plan: Choice = field(default=Choice("hnsw", "The algorithm is set to hnsw."))
    query_seconds: float = field(init=False)

    def __post_init__(self) -> None:
        self._spent: dict[int, float] = defaultdict(float)
        self._adopt(self.calibrations)

    def _adopt(self, calibrations: dict[int, Calibration]) -> None:
        self.calibrations = calibrations
        self.query_seconds = min(self._calibration_for(10)[1].seconds, self.scan.query_seconds)

    @property
    def count(self) -> int:
        return self.scan.count

    @property
    def nbytes(self) -> int:
        return self.scan.nbytes + self.calibration_nodes.nbytes + sum(array.nbytes for array in self.graph[1:])

    @property
    def _share(self) -> float:
        return self.count / len(self.scan.rows)

    @cached_property
    def _allowed(self) -> Mask:
        if self._share == 1:
            return EVERYTHING.allowed
        allowed = np.zeros(len(self.scan.rows), bool)
        allowed[self.scan.nodes[: self.count]] = True
        return allowed

    def search(self, batch: QueryBatch) -> bool:
        k, count = batch.request.k, len(batch.queries)
        if k is None or batch.request.exact or 2 * max(k, batch.request.ef or 0, _NARROWEST) > self.count:
            return self.scan.search(batch)
        if batch.request.ef:
            return self.walk(batch, 0.0, width=max(k, batch.request.ef))
        scan_seconds = self.scan.seconds(count, k)
        if k not in self.calibrations:
            self._consider_calibrating(batch, k, scan_seconds)
        width, calibration = self._calibration_for(k)
        return (
            self.scan.search(batch)
            if scan_seconds <= calibration.seconds
            else self.walk(batch, calibration.slack, width=width)
        )

    def _calibration_for(self, k: int) -> tuple[int, Calibration]:
        """The width and the calibration to use for k: its own, or else those of the next larger k.

        A search for more neighbours finds the nearest k more surely than the rest.
        """
        calibrations = self.calibrations
        if k not in calibrations and self._share >= _NEARLY_ALL:
            calibrations = self.whole | calibrations
        width = k if k in calibrations else min((known for known in calibrations if known > k), default=0)
        return width, calibrations[width] if width else Calibration(0.0, 1.0, math.inf)

    def _consider_calibrating(self, batch: QueryBatch, k: int, scan_seconds: float) -> None:
        """Calibrate once going without has cost as much, so that a filter that is used once pays nothing."""
        usual = (self.whole or self.calibrations).get(10)
        hoped = usual.seconds * (max(k, 5) / 10 / self._share) ** 0.6 if usual else math.inf
        if hoped >= scan_seconds:
            return
        self._spent[k] += min(scan_seconds, self._calibration_for(k)[1].seconds) * len(batch.queries)
        size, is_large = sample_size(k), len(batch.queries) >= _LARGE_BATCH
        if self._spent[k] < size * (self.scan.seconds(size, k) + 6 * hoped):
            return
        if is_large:
            self._calibrate_once(batch.rows, k)
        elif not _calibrating.locked():
            self._spent[k] = 0
            threading.Thread(target=self._calibrate_once, args=(batch.rows, k), name="calibrating", daemon=True).start()

    def _calibrate_once(self, table: VisibleRows, k: int) -> None:
        with _calibrating:
            if k not in self.calibrations:
                self.calibrate(table, k)

    def calibrate(self, table: VisibleRows, k: int) -> Calibration:
        """Measure the slack that k needs, and use it from now on."""
        self._warm()  # Or compiling would be timed.
        calibration = CalibrationSample(self.scan, self.calibration_nodes, table, k).calibrate(self.walk, self.recall)
        self._adopt(self.calibrations | {k: calibration})
        return calibration

    def walk(self, batch: QueryBatch, slack: float, left_out: Ints = _NO_NODES, width: int = 0) -> bool:
        """Search the graph. Queries that come up short go to the scan. Returns whether all did."""
        width, total, shorts = max(width or batch.request.k or 0, _NARROWEST), len(batch.queries), 0
        effort = Effort(width, float(slack), max(8_192, len(self.scan.rows) // 4, 64 * width))
        for start in range(0, total, _QUERIES_PER_CALL):
            short = self._walk(batch, np.arange(start, min(start + _QUERIES_PER_CALL, total)), effort, left_out)
            if len(short):
                self.scan.answer(batch, short)
                shorts += len(short)
                if len(
                    left_out
                ):  # A calibration pays for the scan, but must not count the query's own point as a miss.
                    batch.collector.rows.reshape(total, -1)[short] = -1
        return shorts == total

    def _walk(self, batch: QueryBatch, numbers: Ints, effort: Effort, left_out: Ints) -> Ints:
        scan, table = self.scan, batch.rows
        queries = quantize_queries(scan.space, scan.quantizer, batch.queries, numbers)
        entries = _ANY_ORDER
        if len(numbers) >= _WORTH_ORDERING:
            entries = entries_of(self.graph, queries, batch.metric.kind == DOT, len(scan.rows))
        units = ScoreUnits(batch.metric.kind, scan.quantizer.unit, likely_share(scan.space))
        wanted = Wanted(self._allowed, scan.rows, table.died, table.sequence if table.any_hidden else 0)
        search = GraphSearch(effort, units, left_out, entries, buffers.per_thread.shortlist, np.empty_like(numbers))
        arguments = (self.graph, wanted, queries, search, walkers.get(len(scan.rows)), reranker_of(batch, numbers))
        return search.short[: _search_graph[batch.queries.itemsize](*arguments)]

    def _warm(self) -> None:
        """Compile, or load, the graph's kernels by walking for no queries."""
        self._walk(warm_quantized_scan(self.scan.space), _NO_NODES, Effort(1, 0.0, 1), _NO_NODES)

    def restricted(self, mask: Mask) -> Self:
        return replace(self, scan=self.scan.restricted(mask), calibrations={}, whole=self.whole or self.calibrations)

    def renumbered(self, new_rows: Ints) -> Self:
        return replace(self, scan=self.scan.renumbered(new_rows))

    def arrays(self) -> dict[str, Array]:
        if (stand_ins := self._stand_ins()) is None:
            return {}
        calibrations = np.array([(k, *calibration) for k, calibration in self.calibrations.items()])
        fields = {
            **self.graph._asdict(),
            "codes": self.graph.codes.is_4bit,
            "settings": calibrations,
            "wear": self.deleted_share,
        }
        fields |= {"recall": self.recall, "reason": self.plan.reason, "measured_recall": self.plan.measured_recall}
        fields["probes"] = self.calibration_nodes
        return self.scan.arrays_with_codes_of(stand_ins) | {name: np.asarray(value) for name, value in fields.items()}

    def _stand_ins(self) -> Ints | slice | None:
        """For each node, the node whose codes it is saved with. None if too many have been removed.

        Walks still pass through removed nodes, so each is saved as a copy of a neighbour.
        """
        is_live = self.scan.rows >= 0
        if not len(removed := np.flatnonzero(~is_live)):
            return slice(None)
        if len(removed) > _MOST_STAND_INS * len(is_live):
            return None
        links, nodes = self.graph.links[removed], np.arange(len(is_live))
        neighbours = links[np.arange(len(removed)), is_live[links].argmax(axis=1)]
        nodes[removed] = np.where(is_live[neighbours], neighbours, is_live.argmax())
        return nodes

    @classmethod
    def restore(cls, scan: QuantizedScan, arrays: Mapping[str, Array]) -> Self:
        codes = scan.codes4 if scan.codes4 and arrays["codes"] else scan.codes8
        graph = Graph(codes, *(buffers.restored(arrays[name]) for name in Graph._fields[1:]))
        calibrations = {int(k): Calibration(*values) for k, *values in arrays["settings"].tolist()}
        plan = Choice("hnsw", arrays["reason"].item(), arrays["measured_recall"].item())
        hnsw = cls(
            scan, graph, arrays["probes"], arrays["recall"].item(), arrays["wear"].item(), calibrations, plan=plan
        )
        hnsw._warm()
        return hnsw
