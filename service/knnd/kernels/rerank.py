"""Reranking: giving candidates their exact distances, and offering them to the collector.

`rerank` measures every candidate, for trees and linear scans. `rerank_shortlist` is for quantised candidates, whose
lower bounds let it stop early.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.distance.metrics import Metric, distance, is_plainly_beyond, prepare_query
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import (
    Collector,
    VisibleRows,
    bound_of,
    capacity_of,
    extra_candidates,
    is_hidden,
    offer_many,
)
from knnd.kernels.topk.pairs import Pairs, sort_pairs
from knnd.model.arrays import Floats, Ints

_LOOK_AHEAD = 24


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
            _prefetch_lists(collector, spans, position)
            if took_extra and _lacks_candidates(table, rows, start, stop, last, capacity_of(collector, query)):
                spans[undone, 0] = query
                undone += 1
                continue
        prepared, bound, count = prepare_query(metric, queries[query]), bound_of(collector, query), 0
        enough = min(capacity_of(collector, query) + LANES, len(pending.rows) - LANES)
        for at in range(start, stop):
            upcoming = rows[np.uint64(min(at + _LOOK_AHEAD, last))] * queries.shape[1]
            simd.prefetch(table.vectors, upcoming)
            simd.prefetch(table.vectors, upcoming + (queries.shape[1] - 1 | 3))
            row = rows[np.uint64(at)]
            vector = table.vectors[np.uint64(row)]
            if is_plainly_beyond(metric, prepared, vector, bound):
                continue
            found = distance(metric, prepared, vector)
            if found <= bound and not is_hidden(table, row):
                pending.distances[np.uint64(count)], pending.rows[np.uint64(count)] = found, row
                count += 1
                if count == enough:
                    offer_many(collector, query, pending, count, spare)
                    bound, count = bound_of(collector, query), 0
        offer_many(collector, query, pending, count, spare)
    return undone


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
def _prefetch_lists(collector: Collector, spans: Ints, position: int) -> None:
    simd.prefetch(collector.offsets, spans[min(position + 4, len(spans) - 1), 0])
    start = collector.offsets[spans[min(position + 2, len(spans) - 1), 0]]
    for at in (start, start + 8):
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
                _prefetch_row(table.vectors, rows[done + 1])
            found.distances[taken], found.rows[taken] = (
                distance(metric, prepared, table.vectors[rows[done]]),
                rows[done],
            )
            done, taken = done + 1, taken + (found.distances[taken] <= bound)
        offer_many(collector, query, found, taken, spare)
        per_round = 1 + capacity // 4
    return done


@inline
def _prefetch_row(vectors: Floats, row: int) -> None:
    """Start loading a vector. The start of a long row is enough to set the hardware going."""
    width, step = vectors.shape[1], 64 // vectors.itemsize
    for at in range(row * width, row * width + min(width, 16 * step), step):
        simd.prefetch(vectors, at)
