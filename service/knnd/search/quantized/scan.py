"""Brute force for many dimensions: exact, but it reads small codes instead of the vectors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from knnd.kernels.columns.masks import look_up
from knnd.kernels.compiler.direct import Direct
from knnd.kernels.quantized.code_scan import PADDING, Panels, Scanned, Shortlists, scan_codes
from knnd.kernels.quantized.codes import Bounds, CodeFrame, Codes
from knnd.kernels.rerank.recheck import Judge
from knnd.kernels.simd.byte_products import STEP, STRETCH, TILE
from knnd.kernels.simd.simd import LANES
from knnd.kernels.topk.collectors import Collector
from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.search import buffers as scratch
from knnd.search.batch import new_batch
from knnd.search.protocol import Batch, Choice, SearchParams, none_hidden
from knnd.search.quantized.quantizer import encode_points, encode_queries, frame_for
from knnd.search.space import Space

_QUERIES_PER_PASS = 512
_WORTH_A_PANEL = 5  # Queries.
_LONGEST_LIST = 4_096
_WORTH_A_GUESS, _SAMPLE_STEP = 64, 16  # Neighbours; one node in so many.
_NO_PANELS = Panels(np.empty((0, 0, LANES), np.int32), np.empty((0, 0, LANES), np.int32), np.empty(0, np.int32))
_TRIAL_QUERIES, _TRIAL_K = 8, 11
_USUAL_READS = 150  # What a trial query reads in full from codes that are as good as can be.
_READ_SHARE = 0.08  # Reading more of the points than this is slower than a plain scan.
_COARSE_READ_SHARE, _COARSE_K, _COARSE_BYTES = 0.01, 32, 1 << 20
_scan_codes = Direct(scan_codes)


@dataclass
class CodeScan:
    space: Space
    frame: CodeFrame
    fine: Codes
    coarse: Codes | None  # Half as large, for single queries, which wait for memory.
    rows: Ints  # int32: each node's row in the table, or -1 once that is gone.
    nodes: Ints  # The candidates, as `Scanned` has them.
    read_share: float = 0.0  # Of the points, beyond the usual few, that a query reads in full.
    scans_coarse: bool = False
    plan: Choice = field(default=Choice("brute", "The algorithm is set to brute."))
    query_seconds: float = field(init=False)

    def __post_init__(self) -> None:
        self.query_seconds = self.seconds(1, 10)

    @classmethod
    def build(cls, space: Space, vectors: Floats, rows: Ints, with_coarse: bool = False) -> Self:
        """Node i is rows[i]."""
        frame, rows = frame_for(space, vectors, rows), rows.astype(np.int64)
        fine = encode_points(space, frame, vectors, rows)
        with_coarse = space.dimension > STEP and (with_coarse or fine.values.nbytes > _COARSE_BYTES)
        coarse = encode_points(space, frame, vectors, rows, True) if with_coarse else None
        scan = cls(space, frame, fine, coarse, rows.astype(np.int32), _padded(np.arange(len(rows))))
        if len(rows) <= _USUAL_READS:
            return scan
        scans_coarse = coarse is not None and scan._trial(coarse, vectors) < _COARSE_READ_SHARE
        return replace(scan, read_share=0.0 if scans_coarse else scan._trial(fine, vectors), scans_coarse=scans_coarse)

    def _trial(self, codes: Codes, vectors: Floats) -> float:
        numbers = np.arange(_TRIAL_QUERIES)
        queries = vectors[self.rows[(2 * numbers + 1) * self.count // (2 * _TRIAL_QUERIES)]]
        batch = new_batch(self.space, none_hidden(vectors), queries, SearchParams(_TRIAL_K))
        return max(0, self.scan(batch, numbers, codes) / _TRIAL_QUERIES - _USUAL_READS) / self.count

    @property
    def beats_plain_scan(self) -> bool:
        return self.read_share < _READ_SHARE

    @property
    def count(self) -> int:
        return len(self.nodes) - PADDING

    @property
    def nbytes(self) -> int:
        codes = (self.fine, self.coarse) if self.coarse else (self.fine,)
        return self.rows.nbytes + self.nodes.nbytes + sum(part.values.nbytes + part.terms.nbytes for part in codes)

    def seconds(self, queries: int, k: int) -> float:
        """Roughly, for each of so many queries."""
        width: int = self._codes_for(queries, k).values.shape[1]
        per_point = 1.5e-9 + width * 35e-12
        if queries >= _WORTH_A_PANEL:
            per_point = per_point / min(queries, _QUERIES_PER_PASS) + (0.3e-9 + width * 7e-12) * max(1, LANES / queries)
        reads = min(self.count, 10 * k + self.read_share * self.count)
        return self.count * per_point + reads * (20e-9 + self.space.dimension * 0.3e-9)

    def _codes_for(self, queries: int, k: int | None) -> Codes:
        is_quick = self.scans_coarse and queries < _WORTH_A_PANEL and k is not None and k <= _COARSE_K
        return self.coarse if self.coarse and is_quick and self.count * 8 > len(self.rows) else self.fine

    def search(self, batch: Batch) -> bool:
        self.answer(batch, np.arange(len(batch.queries)))
        return True

    def answer(self, batch: Batch, numbers: Ints) -> None:
        """Search for only some of the batch's queries."""
        k = batch.request.k or 0
        codes = self._codes_for(len(numbers), batch.request.k)
        for start in range(0, len(numbers), _QUERIES_PER_PASS):
            some = numbers[start : start + _QUERIES_PER_PASS]
            if _WORTH_A_GUESS <= k <= self.count // _SAMPLE_STEP and not batch.collector.counts[some].any():
                some = self._scan_within_guess(batch, some, codes, k)
            if len(some):
                self.scan(batch, some, codes)

    def _scan_within_guess(self, batch: Batch, numbers: Ints, codes: Codes, k: int) -> Ints:
        """Returns the queries that found fewer than k within their guess, with their lists emptied.

        A scan that starts with no reach reads several times k rows that nearer ones later push out. So a sample
        first gives each query a reach that very probably holds k.
        """
        expected = k / _SAMPLE_STEP
        rank = math.ceil(expected + 3 * math.sqrt(expected))
        trial = new_batch(self.space, batch.rows, batch.queries[numbers], SearchParams(rank))
        sample = replace(self, nodes=_padded(self.nodes[: self.count : _SAMPLE_STEP]))
        sample.scan(trial, everyone := np.arange(len(numbers)), codes)
        reaches = _reaches(trial.collector, everyone)
        self.scan(batch, numbers, codes, reaches=reaches)
        short = numbers[_reaches(batch.collector, numbers) > reaches]
        batch.collector.counts[short] = 0
        return short

    def scan(self, batch: Batch, numbers: Ints, codes: Codes, trust: float = 1.0, reaches: Floats | None = None) -> int:
        """Returns how many rows were read in full. With `trust` below 1 the answers are only likely."""
        count, room = len(numbers), LANES + min(_LONGEST_LIST, 3 * (batch.request.k or 20) + 13)
        tests = np.empty((4, -(-count // LANES) * LANES), np.float32)
        tests[:, count:] = 0  # Stray denormals would be slow.
        pairs = np.empty((count, room)), np.empty((count, room), np.int64)
        reaches = np.full(count, np.inf) if reaches is None else reaches
        lists = Shortlists(*pairs, np.empty(count, np.int64), tests, reaches)
        panels = _NO_PANELS if codes.is_coarse or count < _WORTH_A_PANEL else self._panels(count)
        scanned = Scanned(codes, self.rows, self.nodes, Bounds(batch.metric.kind, self.frame.unit, trust))
        queries = encode_queries(self.space, self.frame, batch.queries, numbers)
        read: int = _scan_codes[batch.queries.itemsize](scanned, queries, lists, panels, judge_of(batch, numbers))
        return read

    def _panels(self, queries: int) -> Panels:
        panels, dimension = -(-queries // LANES), self.space.dimension
        stretches = -(-dimension // STRETCH)
        shapes = (panels, -(-dimension // 4), LANES), (panels, stretches, LANES), ((stretches + 1) * TILE * LANES,)
        return Panels(*(scratch.aligned(np.zeros(shape, np.int32), np.int32) for shape in shapes))

    def restricted(self, mask: Mask) -> Self:
        nodes = self.nodes[: self.count]
        if self.count == len(self.rows):
            look_up(mask, self.rows, matching := np.empty(self.count, np.bool_))
            return replace(self, nodes=_padded(np.flatnonzero(matching)))
        return replace(self, nodes=_padded(nodes.compress(mask.take(self.rows.take(nodes)))))

    def renumbered(self, new_rows: Ints) -> Self:
        rows = np.where(self.rows < 0, -1, new_rows.take(self.rows, mode="clip")).astype(np.int32)
        nodes = self.nodes[: self.count]
        return replace(self, rows=rows, nodes=_padded(nodes[rows[nodes] >= 0]))

    def arrays(self) -> dict[str, Array]:
        return {} if (self.rows < 0).any() else self.arrays_with_codes_of(slice(None))

    def arrays_with_codes_of(self, nodes: Ints | slice) -> dict[str, Array]:
        """Node i is saved with the codes of nodes[i]."""
        fields = {**self.frame._asdict(), "rows": self.rows, "nodes": self.nodes, "reason": self.plan.reason}
        fields |= {"read_share": self.read_share, "scans_coarse": self.scans_coarse}
        for name, codes in (("fine", self.fine), ("coarse", self.coarse)):
            fields |= {f"{name}_values": codes.values[nodes], f"{name}_terms": codes.terms[nodes]} if codes else {}
        return {name: np.asarray(value) for name, value in fields.items()}

    @classmethod
    def restore(cls, space: Space, arrays: Mapping[str, Array]) -> Self:
        def saved(name: str) -> Any:
            return scratch.restored(arrays[name])

        frame, fine = (
            CodeFrame._make(map(saved, CodeFrame._fields)),
            Codes(saved("fine_values"), saved("fine_terms"), False),
        )
        coarse = Codes(saved("coarse_values"), saved("coarse_terms"), True) if "coarse_values" in arrays else None
        rest = {name: saved(name) for name in ("rows", "nodes", "read_share", "scans_coarse")}
        return cls(space, frame, fine, coarse, plan=Choice("brute", saved("reason")), **rest)


def warm_code_scan(space: Space) -> Batch:
    """Compile, or load, its kernels by answering a batch of no queries, which is returned."""
    point, none = np.ones((1, space.dimension), space.dtype), np.empty(0, np.int64)
    scan, batch = (
        CodeScan.build(space, point, np.arange(1)),
        new_batch(space, none_hidden(point), point[:0], SearchParams(1)),
    )
    scan.scan(batch, none, scan.fine)
    return batch


def judge_of(batch: Batch, numbers: Ints) -> Judge:
    buffers = scratch.per_thread
    return Judge(batch.metric, batch.rows, batch.queries, numbers, batch.collector, *buffers.pairs, buffers.sorting)


def _reaches(collector: Collector, numbers: Ints) -> Floats:
    """The k-th distance of each of those queries, or the radius while it has fewer."""
    stops = collector.offsets[numbers + 1]
    is_full = collector.counts[numbers] == stops - collector.offsets[numbers]
    return np.where(is_full, collector.distances[stops - 1], collector.radius)


def _padded(nodes: Ints) -> Ints:
    padded = np.zeros(len(nodes) + PADDING, np.uint32)
    padded[: len(nodes)] = nodes
    return padded  # type: ignore[return-value]
