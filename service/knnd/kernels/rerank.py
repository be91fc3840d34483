"""Reranking: giving candidates their exact distances, and offering them to the collector.

`rerank` measures every candidate, for trees and linear scans. `rerank_shortlist` is for quantised candidates, whose
lower bounds let it stop early.
"""

from typing import Any, NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.distance.metrics import (
    Metric,
    PreparedQuery,
    distance,
    four_distances,
    goes_by_fours,
    is_plainly_beyond,
    prepare_query,
)
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import (
    Collector,
    VisibleRows,
    bound_of,
    capacity_of,
    extra_candidates,
    is_hidden,
    offer_many,
    prefetch_query,
)
from knnd.kernels.topk.pairs import Pairs, sort_pairs
from knnd.model.arrays import Floats, Ints

_LOOK_AHEAD = 48  # Rows.
_LINE = 64  # Bytes.
_FIRST_LINES = 16  # The start of a long row is enough to set the hardware going.


@kernel
def rerank(
    metric: Metric,
    table: VisibleRows,
    queries: Floats,
    rows: Ints,
    spans: Ints,
    collector: Collector,
    pending: Pairs,
    spare: Pairs,
    took_extra: bool,
) -> int:
    """Offer each query's candidates to the collector, at their exact distances.

    Each of `spans` is a query's number and where its int32 `rows` end. With no spans, every query gets all.

    With `took_extra`, a query is left undone if too many of its candidates are hidden. Returns the number of such
    queries, which then head `spans`.
    """
    keep_loops_rolled()
    start, stop, last = 0, len(rows), (spans[-1, 1] if len(spans) else len(rows)) - 1
    undone = 0
    for position in range(len(spans) or len(queries)):
        query = position
        if len(spans):
            query, start, stop = spans[position, 0], stop if position else 0, spans[position, 1]
            _prefetch_spans(queries, collector, spans, position)
            if took_extra and _lacks_candidates(table, rows, start, stop, last, capacity_of(collector, query)):
                spans[undone, 0] = query
                undone += 1
                continue
        prepared, at = prepare_query(metric, queries[np.uint64(query)]), start
        enough = min(capacity_of(collector, query) + LANES, len(pending.rows) - LANES)
        while at < stop:
            bound, count = bound_of(collector, query), min(stop - at, enough)
            measure(metric, prepared, table.vectors, rows[at : last + 1], count, bound, pending.distances)
            for i in range(0, count, 4):
                simd.store(pending.rows, i, simd.convert(simd.load_four(rows, at + i, count - i), np.int64))
            at += count
            if bound < np.inf or table.any_hidden:
                count = _keep_within(table, bound, pending, count)
            offer_many(collector, query, pending, count, spare)
    return undone


@inline
def measure(
    metric: Metric, prepared: PreparedQuery, vectors: Floats, rows: Ints, count: int, bound: float, distances: Floats
) -> None:
    """Write the distances of the first `count` rows, and up to three more. Those beyond `bound` may be infinite.

    The rows that follow in `rows` are on their way to the cache afterwards.
    """
    last = len(rows) - 1
    if goes_by_fours(metric, vectors.shape[1]):
        for at in range(0, count, 4):
            if at + _LOOK_AHEAD + 3 <= last:
                for ahead in range(at + _LOOK_AHEAD, at + _LOOK_AHEAD + 4):
                    _prefetch_ends(vectors, rows[np.uint64(ahead)])
            four = rows[at], _row_at(rows, at + 1, last), _row_at(rows, at + 2, last), _row_at(rows, at + 3, last)
            simd.store(distances, at, four_distances(prepared.vector, vectors, four))
        return
    for at in range(count):
        _prefetch_ends(vectors, _row_at(rows, at + _LOOK_AHEAD, last))
        vector = vectors[np.uint32(rows[at])]
        is_far = bound < np.inf and is_plainly_beyond(metric, prepared, vector, bound)
        distances[at] = np.inf if is_far else distance(metric, prepared, vector)


@inline
def _row_at(rows: Ints, at: int, last: int) -> Any:
    return rows[np.uint64(min(at, last))]


@inline
def _prefetch_ends(vectors: Floats, row: int) -> None:
    simd.prefetch(vectors, row * vectors.shape[1])
    simd.prefetch(vectors, row * vectors.shape[1] + (vectors.shape[1] - 1 | 3))


@inline
def _keep_within(table: VisibleRows, bound: float, pairs: Pairs, count: int) -> int:
    """Keep the pairs that are visible and within `bound`, and return their number."""
    kept = 0
    for at in range(count):
        found, row = pairs.distances[at], pairs.rows[at]
        pairs.distances[np.uint64(kept)], pairs.rows[np.uint64(kept)] = found, row
        kept += (found <= bound) & (not is_hidden(table, row))
    return kept


@inline
def _lacks_candidates(table: VisibleRows, rows: Ints, start: int, stop: int, last: int, k: int) -> bool:
    """Whether so many candidates are hidden that some of the k nearest visible rows may be missing.

    If the tree gave fewer than k and the extra ones, it had no others, and none is missing.
    """
    hidden = 0
    for at in range(start, stop):
        simd.prefetch(table.died, rows[np.uint64(min(at + _LOOK_AHEAD, last))])
        hidden += is_hidden(table, rows[np.uint64(at)])
    return hidden > extra_candidates(k) and stop - start >= k + extra_candidates(k)


@inline
def _prefetch_spans(queries: Floats, collector: Collector, spans: Ints, position: int) -> None:
    """Start loading what later queries need. Their lists take two steps, since the offsets have to come first."""
    prefetch_query(queries, collector, spans[np.uint64(min(position + 8, len(spans) - 1)), 0])
    upcoming = spans[np.uint64(min(position + 4, len(spans) - 1)), 0]
    start = collector.offsets[np.uint64(upcoming)]
    for at in (start, start + min(capacity_of(collector, upcoming) - 1, 8)):
        simd.prefetch(collector.distances, at)
        simd.prefetch(collector.rows, at)


class Reranker(NamedTuple):
    """What `rerank_shortlist` needs: the exact vectors, the collector and working memory."""

    metric: Metric
    table: VisibleRows
    queries: Floats
    numbers: Ints  # int64: which of them are being searched. Kernels count within these.
    collector: Collector
    found: Pairs  # These three hold a shortlist and LANES more.
    spare: Pairs
    sorting: Pairs


@inner
def rerank_shortlist(reranker: Reranker, index: int, shortlist: Pairs, count: int) -> int:
    """Rerank candidates, most promising first, until their lower bounds rule out the rest.

    `shortlist` pairs lower bounds with visible rows. Returns how many rows were read.
    """
    keep_loops_rolled()
    keep_out_of_line()
    metric, table, queries, numbers, collector, found, spare, sorting = reranker
    query = numbers[index]
    sort_pairs(shortlist, count, sorting)
    lower_bounds, rows = sorting
    prepared, done = prepare_query(metric, queries[query]), 0
    capacity = count if collector.keeps_all else capacity_of(collector, query)
    per_round = max(capacity - collector.counts[query], 1 + capacity // 4)
    while done < count and lower_bounds[done] <= bound_of(collector, query):
        bound, stop, taken = bound_of(collector, query), min(done + per_round, count), 0
        while done < stop and lower_bounds[done] <= bound:
            if done + 1 < count:
                prefetch_row(table.vectors, rows[done + 1], _FIRST_LINES)
            found.distances[taken], found.rows[taken] = (
                distance(metric, prepared, table.vectors[rows[done]]),
                rows[done],
            )
            done, taken = done + 1, taken + (found.distances[taken] <= bound)
        offer_many(collector, query, found, taken, spare)
        per_round = 1 + capacity // 4
    return done


@inline
def prefetch_row(vectors: Floats, row: int, most_lines: int) -> None:
    """Start loading a vector, or its first cache lines."""
    width, step = vectors.shape[1], _LINE // vectors.itemsize
    for at in range(row * width, row * width + min(width, most_lines * step), step):
        simd.prefetch(vectors, at)
