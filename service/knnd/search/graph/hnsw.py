"""The approximate structure: a graph, and the exact scan for whatever the graph would do worse."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from knnd.kernels.graph.walk import Graph
from knnd.model.arrays import Array, Ints, Mask
from knnd.search import buffers
from knnd.search.graph.beams import Samples, sample_size
from knnd.search.graph.calibration import Calibration
from knnd.search.graph.costs import Costs
from knnd.search.graph.evidence import Evidence
from knnd.search.graph.recall_log import RecallLog
from knnd.search.graph.steering import Steering
from knnd.search.graph.walking import NARROWEST, Walks
from knnd.search.protocol import Choice, QueryBatch, SearchParams
from knnd.search.quantized.scan import QuantizedScan

USUAL_KS = (10, 1, 100)
_QUERIES_PER_CALL = 16_384
_NEARLY_ALL = 0.9  # Under a filter that passes this share, the graph is always worth trying.
_HOPELESS = 2  # A graph is not tried where it should take this many times as long as the scan.
_MOST_STAND_INS = 0.3  # As a share of the nodes.
_SAVED_SAMPLES = ("traits", "recalls", "visits")

Stream = tuple[int, bool]  # k, rounded, and whether there is a radius.


def _rounded(k: int) -> int:
    """Values of k that are within a quarter of each other share their checks."""
    shift = max(k.bit_length() - 3, 0)
    return k >> shift << shift


def _stream_of(request: SearchParams) -> Stream:
    return _rounded(request.k or 0), request.radius is not None


@dataclass
class Hnsw:
    """Approximate search in a graph after HNSW (Malkov and Yashunin, 2016), which keeps `recall` for live queries.

    No query is answered by the graph until queries like it have been checked against the exact scan: see `Steering`.
    """

    scan: QuantizedScan  # Over the same nodes. It knows their rows, and which are allowed.
    graph: Graph
    calibration_nodes: Mask  # The nodes to calibrate on.
    recall: float
    deleted_share: float  # The share of the nodes that has been cut out since it was built from nothing.
    calibration: Calibration  # For 10 neighbours of stored points.
    stored_samples: dict[int, Samples]  # By k.
    reason: str = ""
    log: RecallLog = field(default_factory=RecallLog)
    steerings: dict[Stream, Steering] = field(default_factory=dict)
    inherited: dict[Stream, list[Samples]] = field(default_factory=dict)  # The kinds of query that an earlier one met.
    query_seconds: float = field(init=False)

    def __post_init__(self) -> None:
        self._walks = Walks(self.scan, self.graph)
        self.query_seconds = min(self._hoped_seconds(10), self.scan.query_seconds)

    @property
    def plan(self) -> Choice:
        return Choice(
            "hnsw",
            self.reason,
            self.calibration.recall if (live := self.log.recall) is None else live,
            self.log.checked,
        )

    @plan.setter
    def plan(self, plan: Choice) -> None:
        self.reason = plan.reason

    @property
    def count(self) -> int:
        return self.scan.count

    @property
    def nbytes(self) -> int:
        graph = self.calibration_nodes.nbytes + sum(array.nbytes for array in self.graph[1:])
        stored = sum(samples.nbytes for samples in self.stored_samples.values())
        return self.scan.nbytes + graph + stored + self.sample_bytes

    @property
    def sample_bytes(self) -> int:
        """Those of the checks of live queries, which each filter has for itself."""
        return sum(steering.evidence.nbytes for steering in list(self.steerings.values()))

    def next_query_seconds(self, request: SearchParams) -> float:
        """`query_seconds` as it stands now for such a request. It is a scan's time whenever a check is due."""
        if request.ef:
            return self.query_seconds
        if request.exact or not (steering := self.steerings.get(_stream_of(request))):
            return self.scan.query_seconds
        return steering.seconds(self._walks) * 10 / max(request.k or 0, 10)

    def search(self, batch: QueryBatch) -> bool:
        request, count = batch.request, len(batch.queries)
        if (k := request.k) is None or request.exact:
            return self.scan.search(batch)
        is_small = 2 * max(k, request.ef or 0, NARROWEST) > self.scan.count
        if request.ef:
            return self.scan.search(batch) if is_small else self._walk_unchecked(batch)
        if is_small or (self._hides_much and self._hoped_seconds(k) > _HOPELESS * self.scan.seconds(count, k)):
            self.log.add(count, 1.0)
            return self.scan.search(batch)
        stream = _stream_of(request)
        return (self.steerings.get(stream) or self._new_steering(stream, k)).answer(self._walks, batch)

    @cached_property
    def _hides_much(self) -> bool:
        return self._walks.share < _NEARLY_ALL

    def _hoped_seconds(self, k: int) -> float:
        return float(self.calibration.seconds * (max(k, 5) / 10 / max(self._walks.share, 1e-9)) ** 0.6)

    def _new_steering(self, stream: Stream, k: int) -> Steering:
        stored = {_rounded(usual): samples for usual, samples in self.stored_samples.items()}.get(_rounded(k))
        evidence = Evidence(self.recall, sample_size(k), self.inherited.get(stream, []), stored)
        return self.steerings.setdefault(stream, Steering(evidence, Costs(k), self.log))

    def _walk_unchecked(self, batch: QueryBatch) -> bool:
        """Walk with the request's own beam. Queries that come up short go to the scan. Returns whether all did."""
        total, shorts = len(batch.queries), 0
        for start in range(0, total, _QUERIES_PER_CALL):
            _, short = self._walks.walk(batch, np.arange(start, min(start + _QUERIES_PER_CALL, total)), 0.0)
            self.scan.answer(batch, short)
            shorts += len(short)
        return shorts == total

    def restricted(self, mask: Mask) -> Self:
        """Checked afresh, since even a filter that passes nearly all may hide the points around its queries."""
        return replace(self, scan=self.scan.restricted(mask), stored_samples={}, steerings={}, inherited={})

    def renumbered(self, new_rows: Ints) -> Self:
        return replace(self, scan=self.scan.renumbered(new_rows))

    def arrays(self) -> dict[str, Array]:
        """Nothing that came from live queries is saved. "probes" and "wear" are the saved layout's names."""
        if (stand_ins := self._stand_ins()) is None:
            return {}
        fields = {**self.graph._asdict(), "codes": self.graph.codes.is_4bit, "probes": self.calibration_nodes}
        fields |= {"settings": [(10, *self.calibration)], "wear": self.deleted_share}
        fields |= {"recall": self.recall, "reason": self.reason, "measured_recall": self.calibration.recall}
        for k, samples in self.stored_samples.items():
            fields |= {f"{name}_{k}": column for name, column in zip(_SAVED_SAMPLES, samples, strict=True)}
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
        Walks(scan, graph).warm()
        [calibration] = (Calibration(*values) for k, *values in arrays["settings"].tolist() if k == 10)
        samples = {
            k: Samples(*(buffers.restored(arrays[f"{name}_{k}"]) for name in _SAVED_SAMPLES))
            for k in USUAL_KS
            if f"traits_{k}" in arrays
        }
        recall, wear, reason = (arrays[name].item() for name in ("recall", "wear", "reason"))
        return cls(scan, graph, arrays["probes"], recall, wear, calibration, samples, reason)
