"""Giving nominated rows their reported distances, and offering them to the collector."""

import numpy as np

from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric, distance, is_plainly_beyond, probe_of
from knnd.kernels.simd import simd
from knnd.kernels.simd.simd import LANES
from knnd.kernels.topk.collectors import Collector, Rows, extra_nominees, is_hidden, offer_many, reach_of, room_of
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Floats, Ints

_LOOK_AHEAD = 24


@kernel
def judge(
    metric: Metric,
    table: Rows,
    queries: Floats,
    rows: Ints,
    spans: Ints,
    collector: Collector,
    pending: Pairs,
    spare: Pairs,
    took_extra: bool,
) -> int:
    """Each of `spans` is a query's number and where its int32 `rows` end. With no spans, every query gets all.

    With `took_extra`, a query is left undone if too many of its nominees are hidden. Returns the number of such
    queries, which then head `spans`.
    """
    keep_loops_rolled()
    start, stop, last = 0, len(rows), (spans[-1, 1] if len(spans) else len(rows)) - 1
    undone = 0
    for turn in range(len(spans) or len(queries)):
        query = turn
        if len(spans):
            query, start, stop = spans[turn, 0], stop if turn else 0, spans[turn, 1]
            _prefetch_lists(collector, spans, turn)
            if took_extra and _lacks_nominees(table, rows, start, stop, last, room_of(collector, query)):
                spans[undone, 0] = query
                undone += 1
                continue
        probe, reach, count = probe_of(metric, queries[query]), reach_of(collector, query), 0
        enough = min(room_of(collector, query) + LANES, len(pending.rows) - LANES)
        for at in range(start, stop):
            upcoming = rows[np.uint64(min(at + _LOOK_AHEAD, last))] * queries.shape[1]
            simd.prefetch(table.vectors, upcoming)
            simd.prefetch(table.vectors, upcoming + (queries.shape[1] - 1 | 3))
            row = rows[np.uint64(at)]
            vector = table.vectors[np.uint64(row)]
            if is_plainly_beyond(metric, probe, vector, reach):
                continue
            found = distance(metric, probe, vector)
            if found <= reach and not is_hidden(table, row):
                pending.distances[np.uint64(count)], pending.rows[np.uint64(count)] = found, row
                count += 1
                if count == enough:
                    offer_many(collector, query, pending, count, spare)
                    reach, count = reach_of(collector, query), 0
        offer_many(collector, query, pending, count, spare)
    return undone


@inline
def _lacks_nominees(table: Rows, rows: Ints, start: int, stop: int, last: int, k: int) -> bool:
    """Fewer than k and the extra ones were nominated only if there are no others."""
    hidden = 0
    for at in range(start, stop):
        simd.prefetch(table.died, rows[np.uint64(min(at + _LOOK_AHEAD, last))])
        hidden += is_hidden(table, rows[np.uint64(at)])
    return hidden > extra_nominees(k) and stop - start >= k + extra_nominees(k)


@inline
def _prefetch_lists(collector: Collector, spans: Ints, turn: int) -> None:
    simd.prefetch(collector.offsets, spans[min(turn + 4, len(spans) - 1), 0])
    start = collector.offsets[spans[min(turn + 2, len(spans) - 1), 0]]
    for at in (start, start + 8):
        simd.prefetch(collector.distances, at)
        simd.prefetch(collector.rows, at)
