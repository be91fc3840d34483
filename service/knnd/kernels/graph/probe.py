"""Probing: one walk that tells the recall and the cost of every slack, for a query whose true answer is known."""

from typing import NamedTuple

import numpy as np

from knnd.kernels.compiler.jit import keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import DOT, distance, prepare_query
from knnd.kernels.graph.search import note_traits
from knnd.kernels.graph.walk import (
    Effort,
    Graph,
    GraphWalker,
    Wanted,
    begin,
    entry_of,
    explore,
    forget,
    limit_of,
    mark_seen,
    unmark,
    worst_of,
)
from knnd.kernels.quantized.codes import QuantizedVectors, ScoreUnits, least_distance, query_of
from knnd.kernels.rerank import Reranker
from knnd.kernels.topk.heap import node_of, score_of
from knnd.model.arrays import Floats, Ints


class Probing(NamedTuple):
    """The options and the results of one call to `probe_graph`. Each matrix has a row for each query."""

    effort: Effort  # A probe goes at least as far as this slack, and has the traits of a walk that stops there.
    units: ScoreUnits
    counted: int  # Recall is that of so many of the nearest.
    slacks: Floats  # Ascending.
    left_out: Ints  # int64: nodes to treat as not in the graph.
    traits: Floats
    recalls: Floats  # At each slack. Must start as ones.
    visits: Floats  # At each slack, as far as the probe went.


@kernel
def probe_graph(
    graph: Graph, wanted: Wanted, queries: QuantizedVectors, probing: Probing, walker: GraphWalker, truth: Reranker
) -> None:
    """Walk with more and more slack, until each query has found points as near as those in `truth`'s collector."""
    keep_loops_rolled()
    (width, least_slack, budget), units, collector = probing.effort, probing.units, truth.collector
    for index, number in enumerate(truth.numbers):
        query, prepared = (
            query_of(queries, index, units.kind == DOT),
            prepare_query(truth.metric, truth.queries[number]),
        )
        needed = min(collector.counts[number], probing.counted)
        bound = collector.distances[collector.offsets[number] + needed - 1] if needed else -np.inf
        for node in probing.left_out[index]:
            mark_seen(walker.seen, node)
        progress = begin(entry_of(graph, query, len(graph.links), walker.seen)[0], probing.effort, walker)
        found = waiting_hits = 0  # Hits that the rerank would not reach yet are kept at the head of the trail.
        for step, slack in enumerate(probing.slacks):
            scored, fetched, queued, waiting, judged, _ = progress
            resumed = scored, fetched, queued, waiting, judged, limit_of(query, worst_of(walker), slack)
            progress = explore(graph, wanted, query, Effort(width, slack, budget), walker, resumed, True)
            _, _, queued, _, noted, limit = progress
            if slack <= least_slack:
                note_traits(query, units.unit, width, walker, probing.traits[index])
            if queued >= budget or not (limit < np.inf and query.error < np.inf):
                probing.visits[index, step:] = 2 * budget  # The scan would answer, after the walk.
                break
            for key in walker.trail[judged:noted]:
                if least_distance(units, graph.codes, node_of(key), score_of(key), query.error) <= bound:
                    walker.trail[waiting_hits] = key
                    vector = truth.table.vectors[wanted.rows[node_of(key)]]
                    waiting_hits += distance(truth.metric, prepared, vector) <= bound
            hits, waiting_hits = walker.trail[:waiting_hits], 0
            for key in hits:
                walker.trail[waiting_hits] = key
                waiting_hits += score_of(key) > limit
            found += len(hits) - waiting_hits
            probing.visits[index, step] = queued
            if found < needed:
                probing.recalls[index, step] = found / needed
            elif slack >= least_slack:
                break
        forget(walker, progress[2])
        for node in probing.left_out[index]:
            unmark(walker.seen, node)
