"""Answering queries by walking the graph, and telling what each query was like."""

import math
from typing import NamedTuple

import numpy as np

from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import DOT
from knnd.kernels.graph.walk import (
    Effort,
    Entries,
    Graph,
    GraphWalker,
    Wanted,
    entry_of,
    gauge_of,
    limit_of,
    prefetch_links,
    walk,
    worst_of,
)
from knnd.kernels.quantized.codes import (
    QuantizedQuery,
    QuantizedVectors,
    ScoreUnits,
    least_distance,
    prefetch_code,
    query_of,
)
from knnd.kernels.rerank import Reranker, prefetch_row, rerank_shortlist
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import capacity_of
from knnd.kernels.topk.heap import node_of, score_of
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Floats, Ints

# A query's traits tell kinds of query apart, and hardly depend on the slack. They are how far away its best nodes are,
# how much the very best stands out among them, and where it lies from the centre of the points.
DISTANCE, CONTRAST, POSITION = range(TRAITS := 3)
VISITS = TRAITS  # A walk's record is its query's traits, and then the number of nodes that it saw.
# A rule is the lowest traits for which a walk is trusted, then the highest, and then these two. A query beyond the
# SPLIT distance is walked again with FAR_SLACK, or left unanswered if that is infinite.
SPLIT, FAR_SLACK = 2 * TRAITS, 2 * TRAITS + 1
_LEAST_SCORE = 1e-6
_MOST_ROWS, _MOST_LINES = 128, 64  # That are prefetched, and of each row. More would not stay in the cache.


class GraphSearch(NamedTuple):
    """The options and the buffers of one call to `search_graph`."""

    effort: Effort
    units: ScoreUnits
    rule: Floats
    entries: Entries
    shortlist: Pairs
    records: Floats  # Gets a row for each query.
    short: Ints  # int64: gets the numbers of the queries that were not answered.


@kernel
def search_graph(
    graph: Graph,
    wanted: Wanted,
    queries: QuantizedVectors,
    search: GraphSearch,
    walker: GraphWalker,
    reranker: Reranker,
) -> int:
    """Walk the graph for each query, and rerank what it finds.

    Returns how many queries came up short or broke the rule. The collector has nothing from those.
    """
    keep_loops_rolled()
    short, (width, slack, budget), rule = 0, search.effort, search.rule
    for position in range(len(reranker.numbers)):
        index = search.entries.order[position] if len(search.entries.order) else position
        query, record = query_of(queries, index, search.units.kind == DOT), search.records[index]
        if len(search.entries.order):
            entry = search.entries.nodes[index]
            _prefetch_start(graph, queries, search.entries, min(position + 1, len(reranker.numbers) - 1))
            prefetch_row(reranker.queries, reranker.numbers[index], _MOST_LINES)
        else:
            entry = entry_of(graph, query, len(graph.links), None)[0]
        noted, worst, record[VISITS] = walk(graph, wanted, query, entry, search.effort, walker)
        note_traits(query, search.units.unit, width, walker, record)
        limit = limit_of(query, worst, slack)
        if record[DISTANCE] > rule[SPLIT] and limit < np.inf:
            limit = np.inf
            if rule[FAR_SLACK] < np.inf:
                noted, worst, visits = walk(graph, wanted, query, entry, Effort(width, rule[FAR_SLACK], budget), walker)
                limit, record[VISITS] = limit_of(query, worst, rule[FAR_SLACK]), record[VISITS] + visits
        if limit < np.inf and query.error < np.inf and _is_within(record, rule):
            if width <= min(capacity_of(reranker.collector, reranker.numbers[index]), _MOST_ROWS):
                for key in walker.best[1 : width + 1]:  # Nearly all will be read, so they may as well come together.
                    prefetch_row(reranker.table.vectors, wanted.rows[node_of(-key)], _MOST_LINES)
            _rerank_trail(graph, wanted, query, walker.trail[:noted], limit, search, reranker, index)
        else:
            search.short[short] = reranker.numbers[index]
            short += 1
    return short


@inline
def _prefetch_start(graph: Graph, queries: QuantizedVectors, entries: Entries, position: int) -> None:
    """Start loading what a walk needs first, since nothing in that walk could hide the wait."""
    index = entries.order[position]
    prefetch_code(queries, index)
    prefetch_code(graph.codes, entries.nodes[index])
    prefetch_links(graph, entries.nodes[index])


@inline
def note_traits(query: QuantizedQuery, unit: float, width: int, walker: GraphWalker, traits: Floats) -> None:
    """Write the traits of the query that was just walked. They are finite, and comparable between builds."""
    worst, least = worst_of(walker), -walker.best[1]
    for key in walker.best[1 : width + 1]:
        least = min(least, -key)
    gauge = gauge_of(query, worst)
    if not (worst < np.inf and query.error < np.inf):
        traits[:TRAITS] = 0
    elif query.is_dot:
        traits[DISTANCE], traits[POSITION] = math.asinh(worst / gauge), math.asinh(query.bias / gauge)
        traits[CONTRAST] = math.asinh((worst - score_of(least)) / gauge)
    else:
        traits[DISTANCE] = math.log(gauge + _LEAST_SCORE) + 2 * math.log(unit)
        traits[CONTRAST] = 1 - max(score_of(least), 0.0) / (gauge + _LEAST_SCORE)
        traits[POSITION] = math.log(max(float(query.bias), _LEAST_SCORE)) + 2 * math.log(unit)


@inline
def _is_within(traits: Floats, rule: Floats) -> bool:
    within = True
    for trait in range(TRAITS):
        within &= rule[trait] <= traits[trait] <= rule[TRAITS + trait]
    return within


@inline
def _rerank_trail(
    graph: Graph,
    wanted: Wanted,
    query: QuantizedQuery,
    trail: Floats,
    limit: float,
    search: GraphSearch,
    reranker: Reranker,
    index: int,
) -> None:
    """Rerank the nodes of a finished walk whose scores are within its limit."""
    lower_bounds, rows = shortlist = search.shortlist
    count = 0
    for key in trail:
        trail[np.uint64(count)] = key
        count += score_of(key) <= limit
    for start in range(0, count, len(rows) - LANES):
        keys = trail[start : min(count, start + len(rows) - LANES)]
        for at, key in enumerate(keys):
            lower_bounds[at] = least_distance(search.units, graph.codes, node_of(key), score_of(key), query.error)
            rows[at] = wanted.rows[node_of(key)]
        rerank_shortlist(reranker, index, shortlist, len(keys))
