"""The one search path: a batch of queries goes through each structure in turn, on as many threads as pay."""

import math
from collections.abc import Sequence
from time import perf_counter

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import Collector, close_gaps
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Floats, Ints
from knnd.resources import cancellation, reservation, threads
from knnd.search.buffers import PAIR_CAPACITY, empty_pairs, per_thread
from knnd.search.protocol import Neighbors, QueryBatch, Searchable, SearchParams, Structure, VisibleRows
from knnd.search.rounds import check_total, in_rounds
from knnd.search.space import Space

_WORTH_A_THREAD = 150e-6  # Seconds of work.
_BATCH_GROWTH = 0.7  # A batch's work grows as this power of its size, since its queries share leaves and tiles.
_FIRST_STEP_SECONDS = 0.04  # By the estimate, which may be far too low.
_STEP_SECONDS = 0.3
_LEAST_STEP = 16  # Queries.
_FIRST_CAPACITY = 2_048
_CAPACITY_PER_ROUND = 1 << 20
_NO_RADIUS = np.array([math.inf])


_Inputs = tuple[Metric, VisibleRows, Sequence[Searchable], SearchParams]
_close_gaps = Direct(close_gaps)


def search(
    space: Space, rows: VisibleRows, parts: Sequence[Structure], queries: Floats, request: SearchParams
) -> Neighbors:
    """Find each query's neighbours among the visible rows.

    `parts` cover disjoint rows, oldest first. `queries` have passed `space.checked`.
    """
    inputs, queries = (space.kernel_metric, rows, parts, request), np.ascontiguousarray(queries, rows.vectors.dtype)
    if request.k is None:
        return _within(inputs, queries, _FIRST_CAPACITY, 0) if len(queries) <= 1 else _in_rounds(inputs, queries, None)
    k = min(request.k, len(rows.vectors)) or 1
    if len(queries) * (k - request.spare) > request.limit:
        return _in_rounds(inputs, queries, k)
    return _nearest(inputs, queries, k)


def count_within(
    space: Space, rows: VisibleRows, parts: Sequence[Searchable], queries: Floats, radius: float | Floats
) -> Ints:
    """How many visible rows lie within each query's radius. The lists have no capacity, so none is kept."""
    inputs = space.kernel_metric, rows, parts, SearchParams(radius=radius)
    queries = np.ascontiguousarray(queries, rows.vectors.dtype)
    return _collect(inputs, queries, np.zeros(len(queries) + 1, np.int64), 0)[0].counts


def search_on_this_thread(space: Space, rows: VisibleRows, structure: Structure, queries: Floats, k: int) -> Collector:
    """Search one structure on the calling thread alone, so that it can be timed.

    The lists come back as the structure left them.
    """
    batch = new_batch(space, rows, queries, SearchParams(k))
    structure.search(batch)
    return batch.collector


def new_batch(space: Space, rows: VisibleRows, queries: Floats, request: SearchParams) -> QueryBatch:
    """A batch with an empty collector, for calling a structure directly. `request.k` must be set."""
    assert request.k
    size, queries = len(queries) * request.k, np.ascontiguousarray(queries, rows.vectors.dtype)
    collector = _new_collector(request, np.arange(0, size + 1, request.k), size)
    return QueryBatch(space.kernel_metric, rows, queries, request, collector)


def _nearest(inputs: _Inputs, queries: Floats, k: int) -> Neighbors:
    """Search for the k nearest. Lists that come out shorter are packed together."""
    size = len(queries) * k
    collector, exact = _collect(inputs, queries, np.arange(0, size + 1, k), size)
    if (collector.counts[0] if size == k else collector.counts.min(initial=k)) == k:
        return Neighbors(collector.offsets, collector.rows, collector.distances, exact)
    offsets = offsets_of(collector.counts)
    pairs = empty_pairs(offsets[-1])
    _copy_lists(collector, offsets, pairs)
    return Neighbors(offsets, pairs.rows, pairs.distances, exact)


def _in_rounds(inputs: _Inputs, queries: Floats, k: int | None) -> Neighbors:
    def search_round(some: Floats, request: SearchParams, capacity: int | None, counted: int) -> Neighbors:
        theirs = (*inputs[:3], request)
        return _nearest(theirs, some, k) if k else _within(theirs, some, capacity or _FIRST_CAPACITY, counted)

    answers = in_rounds(search_round, queries, inputs[3], k, _CAPACITY_PER_ROUND)
    return answers[0] if len(answers) == 1 else _joined(answers)


def _within(inputs: _Inputs, queries: Floats, capacity: int, total_so_far: int) -> Neighbors:
    """Search by radius alone. Queries that find more than `capacity` are searched again, with as much as they need."""
    size = len(queries) * capacity
    collector, exact = _collect(inputs, queries, np.arange(0, size + 1, capacity), size)
    offsets = offsets_of(collector.counts)
    total = int(offsets[-1])
    check_total(total_so_far + total - inputs[3].spare * len(queries), inputs[3].limit)
    reservation.hold(total * inputs[3].neighbor_bytes)
    pairs = empty_pairs(total)
    _copy_lists(collector, offsets, pairs)
    if total > capacity and len(crowded := np.flatnonzero(collector.counts > capacity)):
        capacities, theirs = offsets_of(collector.counts[crowded]), (*inputs[:3], inputs[3].of_queries(crowded))
        _copy_lists(_collect(theirs, queries[crowded], capacities, capacities[-1])[0], offsets[crowded], pairs)
    return Neighbors(offsets, pairs.rows, pairs.distances, exact)


def _collect(inputs: _Inputs, queries: Floats, offsets: Ints, size: int) -> tuple[Collector, bool]:
    """Fill a new collector, on several threads if that pays. Also returns whether the answers are exact."""
    _, _, parts, request = inputs
    count, collector = len(queries), _new_collector(request, offsets, size)
    if count == 1:
        return collector, _visit(inputs, queries, collector)
    seconds_each = sum(part.query_seconds for part in parts) * (1 + (request.k or 10) / 20)
    step = int(_FIRST_STEP_SECONDS / seconds_each) if seconds_each and cancellation.current() else count
    spans = _spans(count, seconds_each * count**_BATCH_GROWTH)
    exact = threads.run(lambda span: _visit_in_steps(inputs, queries, collector, span, step), spans)
    return collector, all(exact)


def _visit_in_steps(inputs: _Inputs, queries: Floats, collector: Collector, span: slice, step: int) -> bool:
    """Search a span of the queries in steps, between which it can be cancelled.

    Kernels cannot be interrupted, so a long search is cut into steps, each sized by the time of the last.
    """
    start, exact = span.start, True
    while True:
        some, began = slice(start, min(start + max(step, _LEAST_STEP), span.stop)), perf_counter()
        exact &= _visit(inputs, queries[some], _share(collector, some))
        if some.stop == span.stop:
            return exact
        cancellation.check()
        start, step = some.stop, int((some.stop - start) * _STEP_SECONDS / (perf_counter() - began))


def _new_collector(request: SearchParams, offsets: Ints, size: int) -> Collector:
    radii = _NO_RADIUS if request.radius is None else np.array(request.radius, np.float64, ndmin=1)
    return Collector(offsets, np.zeros(len(offsets) - 1, np.int64), *empty_pairs(size), radii, request.k is None)


def _visit(inputs: _Inputs, queries: Floats, collector: Collector) -> bool:
    metric, rows, parts, request = inputs
    batch, exact = QueryBatch(metric, rows, queries, request, collector), True
    for part in parts:
        exact &= part.search(batch)
    return exact


def _spans(count: int, seconds: float) -> list[slice]:
    """Divide the queries among threads. One span a thread, since a structure gains from seeing many queries at once."""
    pieces = min(threads.thread_count(), int(seconds / _WORTH_A_THREAD))
    return [slice(*span) for span in threads.spans(count, pieces)]


def _share(collector: Collector, span: slice) -> Collector:
    offsets, counts, radii = collector.offsets[span.start : span.stop + 1], collector.counts[span], collector.radii
    return collector._replace(offsets=offsets, counts=counts, radii=radii if len(radii) == 1 else radii[span])


def _copy_lists(collector: Collector, offsets: Ints, target: Pairs) -> None:
    """Copy each query's list, sorted, to its offset in `target`."""
    if len(target.rows) + LANES <= PAIR_CAPACITY:
        _close_gaps[None](collector, offsets, target, *per_thread.pairs)
        return

    def copy(span: slice) -> None:
        longest = int(collector.counts[span].max()) + LANES
        buffers = per_thread.pairs if longest <= PAIR_CAPACITY else (empty_pairs(longest), empty_pairs(2 * longest))
        _close_gaps[None](_share(collector, span), offsets[span], target, *buffers)

    threads.run(copy, _spans(len(collector.counts), len(target.rows) * 10e-9))


def offsets_of(counts: Ints) -> Ints:
    """Where lists of these lengths start when laid end to end, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=offsets[1:])
    return offsets


def _joined(answers: list[Neighbors]) -> Neighbors:
    return Neighbors(
        offsets_of(np.concatenate([np.diff(answer.offsets) for answer in answers])),
        np.concatenate([answer.rows for answer in answers]),
        np.concatenate([answer.distances for answer in answers]),
        all(answer.exact for answer in answers),
    )
