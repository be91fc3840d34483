"""The exact scan: quantised vectors rule out nearly every point, and the few candidates left are reranked.

This is the filter-and-refine search of the VA-file (Weber, Schek and Blott, 1998), with bounds from `codes`.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.distance.metrics import DOT
from knnd.kernels.quantized.byte_products import (
    GROUP,
    STRETCH,
    TILE,
    ZERO_8BIT,
    cancel_zero,
    group_column,
    tile_products,
)
from knnd.kernels.quantized.codes import (
    BIAS,
    ERROR,
    SCALE,
    QuantizedVectors,
    ScoreUnits,
    least_distance,
    prefetch_code,
    query_of,
    scores_of,
    threshold_of,
)
from knnd.kernels.rerank import Reranker, rerank_shortlist
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import bound_of, is_hidden
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Floats, Ints

_AHEAD = 2 * GROUP  # Rows between a prefetch and its use.
PADDING = _AHEAD + GROUP
_FACTOR, _BIAS, _SLOPE, _CEILING = range(4)


class Scanned(NamedTuple):
    """The points that a scan goes through."""

    codes: QuantizedVectors
    rows: Ints  # int32: each node's row in the table.
    nodes: Ints  # uint32: the allowed nodes, and then PADDING nodes that are read but do not count.
    units: ScoreUnits


class Shortlists(NamedTuple):
    """The candidates that wait to be reranked.

    A row for each query. A list is reranked when only LANES of its capacity is left.
    """

    lower_bounds: Floats
    rows: Ints
    counts: Ints
    tests: Floats  # float32, a column for each query, padded to LANES: _FACTOR, _BIAS, _SLOPE, _CEILING.
    upper_bounds: Floats  # Rows that are further away than this may be passed over, even while the answer is short.


class Panels(NamedTuple):
    """The queries as `tile_products` wants them, all int32. Without panels, they are scanned one by one."""

    words: Ints
    starts: Ints
    products: Ints


class _Scan(NamedTuple):
    scanned: Scanned
    queries: QuantizedVectors
    lists: Shortlists
    reranker: Reranker


@kernel
def scan_quantized(
    scanned: Scanned, queries: QuantizedVectors, lists: Shortlists, panels: Panels, reranker: Reranker
) -> int:
    """Search all allowed points for each query. Returns how many rows had to be read in full."""
    keep_loops_rolled()
    scan, count = _Scan(scanned, queries, lists, reranker), len(queries.values)
    for index in range(count):
        query = query_of(queries, index, False)
        lists.tests[_FACTOR, index], lists.tests[_BIAS, index], lists.counts[index] = query.factor, query.bias, 0
        _empty_list(scan, index)
    read = _scan_in_tiles(scan, panels) if len(panels.words) else _scan_in_groups(scan)
    for index in range(count):
        read += _empty_list(scan, index)
    return read


@inner
def _empty_list(scan: _Scan, query: int) -> int:
    """Rerank a query's shortlist, and tighten its test to the new bound. Returns how many rows were read."""
    keep_out_of_line()
    scanned, queries, lists, reranker = scan
    read = rerank_shortlist(reranker, query, Pairs(lists.lower_bounds[query], lists.rows[query]), lists.counts[query])
    bound = min(bound_of(reranker.collector, reranker.numbers[query]), lists.upper_bounds[query])
    threshold = threshold_of(scanned.units, scanned.codes, bound, queries.terms[query, ERROR])
    lists.tests[_SLOPE, query], lists.tests[_CEILING, query] = threshold
    lists.counts[query] = 0
    return read


@inline
def _add_candidate(scan: _Scan, query: int, node: int, score: float) -> int:
    """Put a node on a query's shortlist unless it is hidden. Returns how many rows a full list caused to be read."""
    scanned, queries, lists, reranker = scan
    row, count = scanned.rows[node], lists.counts[query]
    if is_hidden(reranker.table, row):
        return 0
    least = least_distance(scanned.units, scanned.codes, node, score, queries.terms[query, ERROR])
    lists.lower_bounds[query, count], lists.rows[query, count], lists.counts[query] = least, row, count + 1
    return _empty_list(scan, query) if count + 1 + LANES == lists.rows.shape[1] else 0


@inline
def _scan_in_groups(scan: _Scan) -> int:
    """The scan for few queries: each in turn meets GROUP points at a time."""
    codes, _, nodes, units = scan.scanned
    count, tests, read = len(nodes) - PADDING, scan.lists.tests, 0
    for at in range(0, count, GROUP):
        for ahead in range(GROUP):
            prefetch_code(codes, nodes[at + _AHEAD + ahead])
        errors, present = group_column(codes.terms, nodes, at, ERROR), (1 << min(count - at, GROUP)) - 1
        for index in range(len(scan.queries.values)):
            scores = scores_of(codes, nodes, at, query_of(scan.queries, index, units.kind == DOT))
            near = ~simd.bits(scores - errors * tests[_SLOPE, index] > tests[_CEILING, index]) & present
            while near:
                lane = simd.lowest_bit(near)
                near &= near - 1
                read += _add_candidate(scan, index, nodes[at + lane], simd.lane(scores, lane))
    return read


@inline
def _scan_in_tiles(scan: _Scan, panels: Panels) -> int:
    """The scan for many queries, as a matrix product: TILE points meet LANES queries at a time."""
    codes, _, nodes, units = scan.scanned
    count, tests, read = len(nodes) - PADDING, scan.lists.tests, 0
    last, has_bias = len(panels.products) - TILE * LANES, np.float32(units.kind != DOT)
    _pack(scan.queries, panels)
    for at in range(0, count, TILE):
        for ahead in range(TILE):
            prefetch_code(codes, nodes[at + TILE + ahead])
        for panel in range(len(panels.words)):
            tile_products(codes.values, nodes, at, panels.words[panel], panels.starts[panel], panels.products)
            first, width = panel * LANES, tests.shape[1]
            present = (1 << min(len(scan.queries.values) - first, LANES)) - 1
            factors, biases = simd.load(tests, _FACTOR * width + first), simd.load(tests, _BIAS * width + first)
            slopes, ceilings = simd.load(tests, _SLOPE * width + first), simd.load(tests, _CEILING * width + first)
            for place in range(min(TILE, count - at)):
                node = nodes[np.uint64(at + place)]
                products = simd.convert(simd.load(panels.products, last + place * LANES), np.float32)
                offsets = biases + codes.terms[node, BIAS] * has_bias
                scores = simd.multiply_add(products, factors * codes.terms[node, SCALE], offsets)
                near = ~simd.bits(simd.multiply_add(slopes, -codes.terms[node, ERROR], scores) > ceilings) & present
                while near:
                    lane = simd.lowest_bit(near)
                    near &= near - 1
                    read += _add_candidate(scan, first + lane, node, simd.lane(scores, lane))
    return read


@inner
def _pack(queries: QuantizedVectors, panels: Panels) -> None:
    """Lay the queries out in the panels, which start as zeros."""
    keep_loops_rolled()
    for index in range(len(queries.values)):
        panel, lane = divmod(index, LANES)
        for place in range(panels.words.shape[1]):
            four = simd.load_lanes(queries.values[index], 4 * place, 4) - ZERO_8BIT
            word, stretch = simd.lane(simd.reinterpret(four, np.int32), 0), 4 * place // STRETCH
            panels.words[panel, place, lane] = word
            panels.starts[panel, stretch, lane] = cancel_zero(panels.starts[panel, stretch, lane], word)
