"""Where search structures put what they find.

Each query has a list that is carried from one structure to the next, so that later ones prune by its k-th distance.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.simd.simd import LANES
from knnd.kernels.topk.pairs import Pairs, copy_pairs, precedes, sort_few, sort_pairs
from knnd.model.arrays import Floats, Ints


class Rows(NamedTuple):
    """The table as one reader sees it. Both arrays may run on past the rows that structures cover."""

    vectors: Floats  # As written: C-contiguous, in the space's dtype.
    died: Ints  # int64: the sequence number that deleted each row, or 0. Set in place while readers run.
    sequence: int  # A row is hidden if 0 < died[row] <= sequence.
    any_hidden: bool  # False promises that none is, so `died` need not be read.


class Collector(NamedTuple):
    """Query i has the room offsets[i]:offsets[i + 1], and has found counts[i] rows. A row is offered at most once.

    With `keeps_all` false, the room is k and holds the nearest, in order. With it true, every row within the radius
    is appended; those that find no room are only counted, and the caller asks again with more.
    """

    offsets: Ints
    counts: Ints
    distances: Floats
    rows: Ints
    radius: float  # Infinite if there is none.
    keeps_all: bool


@inline
def has_died(died: Ints, sequence: int, row: int) -> bool:
    return bool(np.uint64(died[np.uint64(row)] - 1) < np.uint64(sequence))  # 0 wraps around to the largest number.


@inline
def is_hidden(rows: Rows, row: int) -> bool:
    return rows.any_hidden and has_died(rows.died, rows.sequence, row)


@inline
def extra_nominees(k: int) -> int:
    """How many more than k to nominate, instead of looking up whether each point met is hidden."""
    return k // 4 + 1


@inline
def room_of(collector: Collector, query: int) -> int:
    return int(collector.offsets[query + 1] - collector.offsets[query])


@inline
def reach_of(collector: Collector, query: int) -> float:
    """No row that is further away than this can enter the answer. One at exactly this distance still can."""
    if collector.keeps_all or collector.counts[query] < room_of(collector, query):
        return collector.radius
    return float(collector.distances[collector.offsets[query + 1] - 1])


@inline
def offer(collector: Collector, query: int, distance: float, row: int) -> bool:
    """Returns whether the row was taken. Costs O(k) then: `offer_many` is cheaper for large k."""
    distances, rows = collector.distances, collector.rows
    start, stop, count = collector.offsets[query], collector.offsets[query + 1], collector.counts[query]
    at = start + count
    if distance > collector.radius:
        return False
    if at < stop or collector.keeps_all:
        collector.counts[query] = count + 1
    elif precedes(distance, row, distances[stop - 1], rows[stop - 1]):
        at -= 1
    else:
        return False
    while not collector.keeps_all and at > start and precedes(distance, row, distances[at - 1], rows[at - 1]):
        distances[at], rows[at] = distances[at - 1], rows[at - 1]
        at -= 1
    if at < stop:
        distances[at], rows[at] = distance, row
    return True


@inline
def offer_many(collector: Collector, query: int, pairs: Pairs, count: int, spare: Pairs) -> None:
    """Offer `count` pairs within the radius, in any order. Both buffers need LANES more room."""
    lists, start = Pairs(collector.distances, collector.rows), collector.offsets[query]
    held, room = collector.counts[query], room_of(collector, query)
    if collector.keeps_all:
        copy_pairs(pairs, 0, min(count, room - held), lists, start + held)
        collector.counts[query] = held + count
        return
    if held == 0 and count <= LANES:
        sort_few(pairs, count, lists, start, room)
    elif count:
        sort_pairs(pairs, count, spare)
        _merge_into(lists, start, held, room, spare, min(count, room))
    collector.counts[query] = min(held + count, room)


@inner
def _merge_into(lists: Pairs, start: int, held: int, room: int, new: Pairs, count: int) -> None:
    """Merge from the far end, in place, dropping what falls past `room`."""
    keep_loops_rolled()
    keep_out_of_line()
    while count and held:
        last = start + held - 1
        stays = precedes(lists.distances[last], lists.rows[last], new.distances[count - 1], new.rows[count - 1])
        distance = new.distances[count - 1] if stays else lists.distances[last]
        row = new.rows[count - 1] if stays else lists.rows[last]
        if held + count <= room:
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
        if count > room_of(collector, query):
            continue
        if collector.keeps_all:
            copy_pairs(lists, start, count, buffer, 0)
            sort_pairs(buffer, count, spare)
            source, start = spare, 0
        copy_pairs(source, start, count, target, new_offsets[query])
