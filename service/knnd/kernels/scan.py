"""Judging rows of the table one after another, with no structure at all."""

from knnd.arrays import Floats, Ints
from knnd.kernels.collectors import Collector, Rows, is_hidden, offer_many, reach_of, room_of
from knnd.kernels.jit import kernel
from knnd.kernels.metrics import Metric, distance, is_plainly_beyond, probe_of
from knnd.kernels.pairs import Pairs
from knnd.kernels.simd import LANES


@kernel
def scan(
    metric: Metric, table: Rows, rows: Ints, queries: Floats, collector: Collector, pending: Pairs, spare: Pairs
) -> None:
    for query in range(len(queries)):
        probe, reach, count = probe_of(metric, queries[query]), reach_of(collector, query), 0
        enough = min(max(room_of(collector, query), LANES), len(pending.rows) - LANES)
        for row in rows:
            vector = table.vectors[row]
            if is_plainly_beyond(metric, probe, vector, reach):
                continue
            found = distance(metric, probe, vector)
            if found <= reach and not is_hidden(table, row):
                pending.distances[count], pending.rows[count] = found, row
                count += 1
                if count == enough:
                    offer_many(collector, query, pending, count, spare)
                    reach, count = reach_of(collector, query), 0
        offer_many(collector, query, pending, count, spare)
