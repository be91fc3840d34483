"""Where search structures put what they find.

Each query has a list that is carried from one structure to the next, so that later ones prune by its k-th distance.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.topk.pairs import FEW, Pairs, copy_pairs, precedes, sort_few, sort_pairs
from knnd.model.arrays import Floats, Ints


class VisibleRows(NamedTuple):
    """The table as one reader sees it. Both arrays may run on past the rows that structures cover."""

    vectors: Floats  # As written: C-contiguous, in the space's dtype.
    died: Ints  # int64: the sequence number that deleted each row, or 0. Set in place while readers run.
    sequence: int  # A row is hidden if 0 < died[row] <= sequence.
    any_hidden: bool  # False promises that none is, so `died` need not be read.


class Collector(NamedTuple):
    """The neighbours found so far for a batch of queries.

    Query i owns the entries offsets[i]:offsets[i + 1], and has found counts[i] rows. A row is offered at most once.

    With `keeps_all` false, the capacity is k and holds the nearest, in order. With it true, every row within the radius
    is appended; those that do not fit are only counted, and the caller asks again with more.
    """

    offsets: Ints
    counts: Ints
    distances: Floats
    rows: Ints
    radii: Floats  # float64: one for each query, or one for all. Infinite if there is none.
    keeps_all: bool


@inline
def has_died(died: Ints, sequence: int, row: int) -> bool:
    """Whether the row had been deleted by `sequence`."""
    return bool(np.uint64(died[np.uint64(row)] - 1) < np.uint64(sequence))  # 0 wraps around to the largest number.


@inline
def is_hidden(rows: VisibleRows, row: int) -> bool:
    return rows.any_hidden and has_died(rows.died, rows.sequence, row)


@inline
def extra_candidates(k: int) -> int:
    """How many candidates beyond k to find, instead of looking up whether each point met is hidden."""
    return k // 4 + 1


@inline
def capacity_of(collector: Collector, query: int) -> int:
    return int(collector.offsets[np.uint64(query + 1)] - collector.offsets[np.uint64(query)])


@inline
def prefetch_query(queries: Floats, collector: Collector, query: int) -> None:
    simd.prefetch(queries, query * queries.shape[1])
    simd.prefetch(collector.offsets, query)
    simd.prefetch(collector.counts, query)


@inline
def radius_of(collector: Collector, query: int) -> float:
    return float(collector.radii[np.uint64(min(query, len(collector.radii) - 1))])


@inline
def bound_of(collector: Collector, query: int) -> float:
    """The query's k-th distance so far, or the radius until it has k.

    No row that is further away can enter the answer. One at exactly this distance still can.
    """
    if collector.keeps_all or collector.counts[query] < capacity_of(collector, query):
        return radius_of(collector, query)
    return float(collector.distances[collector.offsets[query + 1] - 1])


@inline
def offer_many(collector: Collector, query: int, pairs: Pairs, count: int, spare: Pairs) -> None:
    """Offer `count` pairs within the radius, in any order. Both buffers need LANES spare entries."""
    lists, start = Pairs(collector.distances, collector.rows), collector.offsets[query]
    held, capacity = collector.counts[query], capacity_of(collector, query)
    if collector.keeps_all:
        copy_pairs(pairs, 0, min(count, capacity - held), lists, start + held)
        collector.counts[query] = held + count
        return
    if held == 0 and count <= FEW:
        sort_few(pairs, count, lists, start, capacity)
    elif count:
        sort_pairs(pairs, count, spare)
        _merge_into(lists, start, held, capacity, spare, min(count, capacity))
    collector.counts[query] = min(held + count, capacity)


@inner
def _merge_into(lists: Pairs, start: int, held: int, capacity: int, new: Pairs, count: int) -> None:
    """Merge from the far end, in place, dropping what falls past `capacity`."""
    keep_loops_rolled()
    keep_out_of_line()
    while count and held:
        last = start + held - 1
        stays = precedes(lists.distances[last], lists.rows[last], new.distances[count - 1], new.rows[count - 1])
        distance = new.distances[count - 1] if stays else lists.distances[last]
        row = new.rows[count - 1] if stays else lists.rows[last]
        if held + count <= capacity:
            lists.distances[last + count], lists.rows[last + count] = distance, row
        count, held = count - stays, held - 1 + stays
    copy_pairs(new, 0, count, lists, start)


@kernel
def close_gaps(collector: Collector, new_offsets: Ints, target: Pairs, buffer: Pairs, spare: Pairs) -> None:
    """Copy query i's list, in order, to new_offsets[i] of `target`, unless it overflowed."""
    keep_loops_rolled()
    lists = Pairs(collector.distances, collector.rows)
    for query, count in enumerate(collector.counts):
        source, start = lists, collector.offsets[query]
        if count > capacity_of(collector, query):
            continue
        if collector.keeps_all:
            copy_pairs(lists, start, count, buffer, 0)
            sort_pairs(buffer, count, spare)
            source, start = spare, 0
        copy_pairs(source, start, count, target, new_offsets[query])
