"""The state of a quantised scan, and each query's list of candidates."""

from typing import NamedTuple

from knnd.kernels.compiler.jit import inline, inner, keep_out_of_line
from knnd.kernels.quantized.byte_products import (
    GROUP,
)
from knnd.kernels.quantized.codes import (
    ERROR,
    QuantizedVectors,
    ScoreUnits,
    least_distance,
    threshold_of,
)
from knnd.kernels.rerank import Reranker, rerank_shortlist
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import bound_of, is_hidden, offer_many
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Floats, Ints

AHEAD = 2 * GROUP  # Rows between a prefetch and its use.
PADDING = AHEAD + GROUP
SLOPE, CEILING, QUERY_FACTOR, QUERY_BIAS = range(4)


class Scanned(NamedTuple):
    """The points that a scan goes through."""

    codes: QuantizedVectors
    heads: QuantizedVectors  # What tiles go through. Without heads, the codes again.
    has_heads: bool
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
    tests: Floats  # float32: the SLOPE and CEILING for the codes.
    upper_bounds: Floats  # Rows that are further away than this may be passed over, even while the answer is short.
    # Empty, or room for each query's `PreparedQuery.factor`. Tiles then measure each point as they meet it, for all
    # queries that want it, and the lower bounds are distances. That pays where most points are wanted several times.
    factors: Floats
    # No columns, or k that start as infinite: the least distances that the codes suggest, each with `margin` of its
    # errors added. The last one lowers the upper bound, with no row read. That is a guess, which the caller checks.
    estimates: Floats
    margin: float


class Panels(NamedTuple):
    """The queries as tiles want them, LANES to a panel. Without panels, they are scanned one by one."""

    heads: QuantizedVectors  # As `Scanned` has them.
    words: Ints  # These three are int32, for `tile_products`.
    starts: Ints
    products: Ints
    tests: Floats  # float32, for the heads: each panel's SLOPE, CEILING, QUERY_FACTOR and QUERY_BIAS.
    scores: Floats  # float32: a row for each point of a tile, and a column for each query.
    near: Ints  # uint16: a row for each point of a tile, with a bit for each query that survives. Whole 64-bit words.
    survivors: Ints  # uint32: those queries of one point, and room for GROUP more.
    point: Floats  # float64: room for one vector.


class Scan(NamedTuple):
    """All that the steps of one scan share."""

    scanned: Scanned
    queries: QuantizedVectors
    lists: Shortlists
    panels: Panels
    reranker: Reranker


@inner
def flush_list(scan: Scan, query: int) -> int:
    """Rerank a query's shortlist, and tighten its test to the new bound. Returns how many rows were read."""
    keep_out_of_line()
    lists, reranker = scan.lists, scan.reranker
    shortlist, count = Pairs(lists.lower_bounds[query], lists.rows[query]), lists.counts[query]
    is_final = len(lists.factors) > 0 or scan.scanned.units.trust == 0  # With no errors, estimates are the answer.
    if is_final:
        offer_many(reranker.collector, reranker.numbers[query], shortlist, count, reranker.spare)
    read = count if is_final else rerank_shortlist(reranker, query, shortlist, count)
    _tighten(scan, query, bound_of(reranker.collector, reranker.numbers[query]))
    lists.counts[query] = 0
    return read


@inline
def _tighten(scan: Scan, query: int, bound: float) -> None:
    """Lower a query's upper bound, and set its tests by that."""
    scanned, queries, lists, panels, _ = scan
    bound = lists.upper_bounds[query] = min(bound, lists.upper_bounds[query])
    threshold = threshold_of(scanned.units, scanned.codes, bound, queries.terms[query, ERROR])
    lists.tests[query, SLOPE], lists.tests[query, CEILING] = threshold
    if len(panels.words):
        panel, lane = divmod(query, LANES)
        threshold = threshold_of(scanned.units, scanned.heads, bound, panels.heads.terms[query, ERROR])
        panels.tests[panel, SLOPE, lane], panels.tests[panel, CEILING, lane] = threshold


@inline
def add_candidate(scan: Scan, query: int, node: int, score: float) -> int:
    """Put a node on a query's shortlist unless it is hidden. Returns how many rows a full list caused to be read."""
    scanned, queries, lists, _, reranker = scan
    row, count = scanned.rows[node], lists.counts[query]
    if is_hidden(reranker.table, row):
        return 0
    least = least_distance(scanned.units, scanned.codes, node, score, queries.terms[query, ERROR])
    lists.lower_bounds[query, count], lists.rows[query, count], lists.counts[query] = least, row, count + 1
    if lists.estimates.shape[1]:
        _note_estimate(scan, query, node, score)
    is_full = count + 1 + LANES == lists.rows.shape[1]
    return flush_list(scan, query) if is_full and 4 * _drop_far(lists, query) > 3 * count else 0


@inline
def _note_estimate(scan: Scan, query: int, node: int, score: float) -> None:
    codes, units, estimates = scan.scanned.codes, scan.scanned.units, scan.lists.estimates[query]
    error = scan.queries.terms[query, ERROR]
    score += codes.terms[node, ERROR] ** 2 + error**2  # Scores lack these, and would put near twins at distance 0.
    estimate = least_distance(ScoreUnits(units.kind, units.unit, -scan.lists.margin), codes, node, score, error)
    if estimate < estimates[-1]:
        at = len(estimates) - 1
        while at and estimate < estimates[at - 1]:
            estimates[at], at = estimates[at - 1], at - 1
        estimates[at] = estimate
        _tighten(scan, query, estimates[-1])


@inline
def _drop_far(lists: Shortlists, query: int) -> int:
    """Take what is now beyond the upper bound off a query's list. Returns how many candidates are left."""
    lower_bounds, rows, kept = lists.lower_bounds[query], lists.rows[query], 0
    for at in range(lists.counts[query]):
        lower_bounds[kept], rows[kept] = lower_bounds[at], rows[at]
        kept += lower_bounds[at] <= lists.upper_bounds[query]
    lists.counts[query] = kept
    return kept
