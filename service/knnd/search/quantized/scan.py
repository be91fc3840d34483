"""Brute force for many dimensions: exact, but it reads small quantised vectors instead of the stored ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from knnd.kernels.columns.masks import look_up
from knnd.kernels.compiler.direct import Direct
from knnd.kernels.quantized.byte_products import STEP
from knnd.kernels.quantized.codes import QuantizedVectors, Quantizer, ScoreUnits
from knnd.kernels.quantized.scan import scan_quantized
from knnd.kernels.quantized.shortlists import PADDING, Panels, Scanned, Shortlists
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import Collector
from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.search import buffers
from knnd.search.batch import new_batch
from knnd.search.protocol import UNTRIED, Choice, QueryBatch, SearchParams, none_hidden
from knnd.search.quantized.heads import Heads
from knnd.search.quantized.panels import NO_PANELS, new_panels
from knnd.search.quantized.quantizer import fit_quantizer, likely_share, quantize_points, quantize_queries
from knnd.search.rerank import reranker_of
from knnd.search.space import Space

_QUERIES_PER_PASS = 512
_WORTH_A_PANEL = 5  # Queries.
_LONGEST_LIST = 4_096
_WORTH_A_SAMPLE, _SAMPLE_STEP = 64, 16  # Neighbours; one node in so many.
_SAMPLE_QUERIES, _SAMPLE_K = 8, 11
_USUAL_READS = 150  # What a sample query reads in full from codes that are as good as can be.
_READ_SHARE = 0.08  # Reading more of the points than this is slower than a plain scan.
_READ_SHARE_4BIT, _K_4BIT, _BYTES_4BIT = 0.01, 32, 1 << 20
_NO_FACTORS, _NO_ESTIMATES = np.empty(0), np.empty((0, 0))
_scan_quantized = Direct(scan_quantized)


@dataclass
class QuantizedScan:
    """An exact scan that rules points out by their quantised vectors, and reranks the rest."""

    space: Space
    quantizer: Quantizer
    codes8: QuantizedVectors
    codes4: QuantizedVectors | None  # Half as large, for single queries, which wait for memory.
    rows: Ints  # int32: each node's row in the table, or -1 once that is gone.
    nodes: Ints  # The allowed nodes, as `Scanned` has them.
    read_share: float = 0.0  # Of the points, beyond the usual few, that a query reads in full.
    scans_4bit: bool = False
    heads: Heads | None = None
    plan: Choice = field(default=Choice("brute", UNTRIED))
    query_seconds: float = field(init=False)

    def __post_init__(self) -> None:
        self.query_seconds = self.seconds(1, 10)

    @classmethod
    def build(cls, space: Space, vectors: Floats, rows: Ints, with_4bit: bool = False) -> Self:
        """Quantise some rows, and measure how well that rules them out. Node i is rows[i]."""
        quantizer, rows = fit_quantizer(space, vectors, rows), rows.astype(np.int64)
        codes8 = quantize_points(space, quantizer, vectors, rows)
        with_4bit = space.dimension > STEP and (with_4bit or codes8.values.nbytes > _BYTES_4BIT)
        codes4 = quantize_points(space, quantizer, vectors, rows, True) if with_4bit else None
        scan = cls(space, quantizer, codes8, codes4, rows.astype(np.int32), _padded(np.arange(len(rows))))
        if len(rows) <= _USUAL_READS:
            return scan
        scans_4bit = codes4 is not None and scan._measure_read_share(codes4, vectors) < _READ_SHARE_4BIT
        return replace(
            scan, read_share=0.0 if scans_4bit else scan._measure_read_share(codes8, vectors), scans_4bit=scans_4bit
        )

    def _measure_read_share(self, codes: QuantizedVectors, vectors: Floats) -> float:
        """The share of the points, beyond the usual few, that sample queries read in full with these codes."""
        numbers = np.arange(_SAMPLE_QUERIES)
        queries = vectors[self.rows[(2 * numbers + 1) * self.count // (2 * _SAMPLE_QUERIES)]]
        batch = new_batch(self.space, none_hidden(vectors), queries, SearchParams(_SAMPLE_K))
        return max(0, self.scan(batch, numbers, codes) / _SAMPLE_QUERIES - _USUAL_READS) / self.count

    @property
    def beats_plain_scan(self) -> bool:
        return self.read_share < _READ_SHARE

    @property
    def count(self) -> int:
        return len(self.nodes) - PADDING

    @property
    def nbytes(self) -> int:
        codes = (self.codes8, self.codes4) if self.codes4 else (self.codes8,)
        size = self.rows.nbytes + self.nodes.nbytes + (self.heads.nbytes if self.heads else 0)
        return size + sum(part.values.nbytes + part.terms.nbytes for part in codes)

    def seconds(self, queries: int, k: int) -> float:
        """Estimate the time that each query takes, in a batch of so many."""
        width: int = self._codes_for(queries, k).values.shape[1]
        per_point = 1.5e-9 + width * 35e-12
        if queries >= _WORTH_A_PANEL:
            per_point = per_point / min(queries, _QUERIES_PER_PASS) + (0.3e-9 + width * 7e-12) * max(1, LANES / queries)
        reads = min(self.count, 10 * k + self.read_share * self.count)
        return self.count * per_point + reads * (20e-9 + self.space.dimension * 0.3e-9)

    def _codes_for(self, queries: int, k: int | None) -> QuantizedVectors:
        is_quick = self.scans_4bit and queries < _WORTH_A_PANEL and k is not None and k <= _K_4BIT
        return self.codes4 if self.codes4 and is_quick and self.count * 8 > len(self.rows) else self.codes8

    def search(self, batch: QueryBatch) -> bool:
        self.answer(batch, np.arange(len(batch.queries)))
        return True

    def answer(self, batch: QueryBatch, numbers: Ints) -> None:
        """Search for only some of the batch's queries."""
        k = batch.request.k or 0
        codes = self._codes_for(len(numbers), batch.request.k)
        for start in range(0, len(numbers), _QUERIES_PER_PASS):
            some = numbers[start : start + _QUERIES_PER_PASS]
            is_worth_a_guess = 0 < k <= self.count // _SAMPLE_STEP and (k >= _WORTH_A_SAMPLE or len(some) >= LANES)
            if is_worth_a_guess and not batch.collector.counts[some].any():
                some = self._scan_within_guess(batch, some, codes, k)
            if len(some):
                self.scan(batch, some, codes)

    def _scan_within_guess(self, batch: QueryBatch, numbers: Ints, codes: QuantizedVectors, k: int) -> Ints:
        """Scan within a guessed bound. Returns the queries that found fewer than k there, with their lists emptied.

        A scan that starts with no bound reads several times k rows that nearer ones later push out. So the codes give
        each query a bound that very probably holds k: for many neighbours beforehand, and for few as the scan goes.
        """
        upper_bounds = (
            self._sampled_bounds(batch, numbers, codes, k) if k >= _WORTH_A_SAMPLE else np.full(len(numbers), np.inf)
        )
        self.scan(batch, numbers, codes, upper_bounds=upper_bounds)
        short = numbers[_kth_distances(batch.collector, numbers) > upper_bounds]
        batch.collector.counts[short] = 0
        return short

    def _sampled_bounds(self, batch: QueryBatch, numbers: Ints, codes: QuantizedVectors, k: int) -> Floats:
        expected = k / _SAMPLE_STEP
        rank = math.ceil(expected + 3 * math.sqrt(expected))
        sampled = new_batch(self.space, batch.rows, batch.queries[numbers], SearchParams(rank))
        sample = replace(self, nodes=_padded(self.nodes[: self.count : _SAMPLE_STEP]))
        sample.scan(sampled, everyone := np.arange(len(numbers)), codes, trust=0.0)
        return _kth_distances(sampled.collector, everyone)

    def scan(
        self,
        batch: QueryBatch,
        numbers: Ints,
        codes: QuantizedVectors,
        trust: float = 1.0,
        upper_bounds: Floats | None = None,
    ) -> int:
        """Run the kernel for some of the batch's queries.

        Returns how many rows were read in full. With `trust` below 1 the answers are only likely, and with 0 so are
        their distances. `upper_bounds` are guesses, which the scan lowers in place.
        """
        count, k = len(numbers), batch.request.k or 20
        is_guess, is_sampled = upper_bounds is not None, k >= _WORTH_A_SAMPLE
        is_tiled = count >= _WORTH_A_PANEL and not codes.is_4bit
        capacity = LANES + min(_LONGEST_LIST, 3 * k + (45 if is_guess else 13))
        lists = Shortlists(
            np.empty((count, capacity)),
            np.empty((count, capacity), np.int64),
            np.empty(count, np.int64),
            np.empty((count, 2), np.float32),
            np.full(count, np.inf) if upper_bounds is None else upper_bounds,
            np.empty(count) if is_guess and is_sampled and is_tiled and count * k >= self.count else _NO_FACTORS,
            np.full((count, k), np.inf) if is_guess and not is_sampled else _NO_ESTIMATES,
            likely_share(self.space),
        )
        queries = quantize_queries(self.space, self.quantizer, batch.queries, numbers)
        heads, panels = self._tiles(batch, numbers, queries) if is_tiled else (codes, NO_PANELS)
        units = ScoreUnits(batch.metric.kind, self.quantizer.unit, trust)
        scanned = Scanned(codes, heads, heads is not codes, self.rows, self.nodes, units)
        read: int = _scan_quantized[batch.queries.itemsize](
            scanned, queries, lists, panels, reranker_of(batch, numbers)
        )
        return read

    def _tiles(self, batch: QueryBatch, numbers: Ints, queries: QuantizedVectors) -> tuple[QuantizedVectors, Panels]:
        """What tiles multiply: the heads of the points and the queries where those pay, or else their codes."""
        heads, k = self.heads, batch.request.k
        # Under a filter, the k-th match is as far away as a later neighbour would be without it.
        is_near = heads and k and k * len(self.rows) <= heads.most_k * self.count
        if heads and is_near and (query_heads := heads.of_queries(batch.queries, numbers)):
            return heads.codes, new_panels(query_heads, heads.projection.head_space.dimension, self.space)
        return self.codes8, new_panels(queries, self.space.dimension, self.space)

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
        if (self.rows < 0).any():
            return {}
        return self.arrays_with_codes_of(slice(None)) | (self.heads.arrays() if self.heads else {})

    def arrays_with_codes_of(self, nodes: Ints | slice) -> dict[str, Array]:
        """The arrays to save, in which node i has the codes of nodes[i]."""
        fields = {**self.quantizer._asdict(), "rows": self.rows, "nodes": self.nodes, "reason": self.plan.reason}
        fields |= {"read_share": self.read_share, "scans_coarse": self.scans_4bit}
        for name, codes in (("fine", self.codes8), ("coarse", self.codes4)):  # As the saved layout names them.
            fields |= {f"{name}_values": codes.values[nodes], f"{name}_terms": codes.terms[nodes]} if codes else {}
        return {name: np.asarray(value) for name, value in fields.items()}

    @classmethod
    def restore(cls, space: Space, arrays: Mapping[str, Array]) -> Self:
        def saved(name: str) -> Any:
            return buffers.restored(arrays[name])

        quantizer = Quantizer._make(map(saved, Quantizer._fields))
        codes8 = QuantizedVectors(saved("fine_values"), saved("fine_terms"), False)
        codes4 = (
            QuantizedVectors(saved("coarse_values"), saved("coarse_terms"), True) if "coarse_values" in arrays else None
        )
        rows, nodes, read_share, scans_4bit = map(saved, ("rows", "nodes", "read_share", "scans_coarse"))
        heads = Heads.restore(space, quantizer, arrays) if "head_axes" in arrays else None
        plan = Choice("brute", saved("reason"))
        return cls(space, quantizer, codes8, codes4, rows, nodes, read_share, scans_4bit, heads, plan)


def warm_quantized_scan(space: Space) -> QueryBatch:
    """Compile, or load, its kernels by answering a batch of no queries, which is returned."""
    point, none = np.ones((1, space.dimension), space.dtype), np.empty(0, np.int64)
    scan = QuantizedScan.build(space, point, np.arange(1))
    batch = new_batch(space, none_hidden(point), point[:0], SearchParams(1))
    scan.scan(batch, none, scan.codes8)
    return batch


def _kth_distances(collector: Collector, numbers: Ints) -> Floats:
    """The k-th distance of each of those queries, or the radius while it has fewer."""
    stops = collector.offsets[numbers + 1]
    is_full = collector.counts[numbers] == stops - collector.offsets[numbers]
    return np.where(is_full, collector.distances[stops - 1], collector.radii.take(numbers, mode="clip"))


def _padded(nodes: Ints) -> Ints:
    padded = np.zeros(len(nodes) + PADDING, np.uint32)
    padded[: len(nodes)] = nodes
    return padded  # type: ignore[return-value]
