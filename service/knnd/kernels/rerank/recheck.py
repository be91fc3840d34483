"""Judging nominated rows in full, most promising first, until their lower bounds rule out the rest."""

from typing import NamedTuple

from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.distance.metrics import Metric, distance, probe_of
from knnd.kernels.simd import simd
from knnd.kernels.topk.collectors import Collector, Rows, offer_many, reach_of, room_of
from knnd.kernels.topk.pairs import Pairs, sort_pairs
from knnd.model.arrays import Floats, Ints


class Judge(NamedTuple):
    metric: Metric
    table: Rows
    queries: Floats
    numbers: Ints  # int64: which of them are being searched. Kernels count within these.
    collector: Collector
    found: Pairs  # These three have room for a shortlist and LANES more.
    spare: Pairs
    sorting: Pairs


@inner
def judge_shortlist(judge: Judge, index: int, shortlist: Pairs, count: int) -> int:
    """`shortlist` pairs lower bounds with visible rows. Returns how many rows were read."""
    keep_loops_rolled()
    keep_out_of_line()
    metric, table, queries, numbers, collector, found, spare, sorting = judge
    query = numbers[index]
    sort_pairs(shortlist, count, sorting)
    bounds, rows = sorting
    probe, done = probe_of(metric, queries[query]), 0
    room = count if collector.keeps_all else room_of(collector, query)
    turn = max(room - collector.counts[query], 1 + room // 4)
    while done < count and bounds[done] <= reach_of(collector, query):
        reach, stop, taken = reach_of(collector, query), min(done + turn, count), 0
        while done < stop and bounds[done] <= reach:
            if done + 1 < count:
                _prefetch_row(table.vectors, rows[done + 1])
            found.distances[taken], found.rows[taken] = distance(metric, probe, table.vectors[rows[done]]), rows[done]
            done, taken = done + 1, taken + (found.distances[taken] <= reach)
        offer_many(collector, query, found, taken, spare)
        turn = 1 + room // 4
    return done


@inline
def _prefetch_row(vectors: Floats, row: int) -> None:
    """The start of a long row is enough to set the hardware going."""
    width, step = vectors.shape[1], 64 // vectors.itemsize
    for at in range(row * width, row * width + min(width, 16 * step), step):
        simd.prefetch(vectors, at)
