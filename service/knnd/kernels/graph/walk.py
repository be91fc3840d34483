"""Searching a navigable small-world graph of quantised vectors.

The graph is the bottom layer of HNSW (Malkov and Yashunin, 2016). A tree of pivots stands in for the upper layers. A
walk keeps the best `width` nodes, and goes on while an unexplored node scores within `1 + slack` times the worst of
them, so that hard queries get more work than easy ones.

Memory latency decides its speed. Newly seen nodes are therefore prefetched and wait in a queue, and the next node's
links are read before they have all been scored.
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.distance.metrics import DOT
from knnd.kernels.quantized.byte_products import GROUP
from knnd.kernels.quantized.codes import (
    QuantizedQuery,
    QuantizedVectors,
    ScoreUnits,
    least_distance,
    prefetch_code,
    query_of,
    scores_of,
)
from knnd.kernels.rerank import Reranker, rerank_shortlist
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import has_died
from knnd.kernels.topk.heap import key_of, node_of, pop, push, replace_least, score_of
from knnd.kernels.topk.pairs import Pairs
from knnd.model.arrays import Bytes, Floats, Ints, Mask

FAN_OUT = 16
ROOT = NO_NODE = -1
_QUEUED = 3 * GROUP
_LENGTH_PER_ERROR = 64  # Under dot, a query's error tells its length.


class Graph(NamedTuple):
    """The links between nodes, and the tree of pivots that leads a query to its entry.

    Nodes are uint32, and numbered in the order of their insertion.
    """

    codes: QuantizedVectors
    links: Ints  # A row for each node, filled up with the node itself.
    child_starts: Ints  # Node i has children[child_starts[i + 1] : child_starts[i + 2]]; ROOT counts as a node.
    children: Ints  # Padded by GROUP.


class Wanted(NamedTuple):
    """Which nodes may be returned. The others are only walked through."""

    allowed: Mask  # Empty if all are.
    rows: Ints
    died: Ints
    sequence: int  # 0 if no row is hidden.


class Effort(NamedTuple):
    """How hard a walk tries. The module's docstring explains `width` and `slack`."""

    width: int
    slack: float
    budget: int  # A walk gives up once it has seen this many nodes.


class Entries(NamedTuple):
    """Where each of some queries enters the graph, and the order to walk them in. Both int64."""

    nodes: Ints
    order: Ints


class GraphWalker(NamedTuple):
    """Working memory for one thread. All but `seen` hold a little more than the graph has nodes."""

    seen: Bytes  # A bit for each node; zero between walks.
    queue: Ints
    frontier: Floats
    best: Floats
    trail: Floats


@inline
def is_seen(seen: Bytes, node: int) -> int:
    return int(seen[np.uint64(node >> 3)] >> (node & 7) & 1)


@inline
def mark_seen(seen: Bytes, node: int) -> None:
    seen[np.uint64(node >> 3)] |= 1 << (node & 7)


@inline
def forget(walker: GraphWalker, count: int) -> None:
    """Unmark the first `count` nodes of the queue."""
    for node in walker.queue[:count]:
        walker.seen[np.uint64(node >> 3)] = 0


@inline
def fill_group(queue: Ints, count: int) -> None:
    """Pad the queue past `count` with valid nodes, since groups are read whole."""
    simd.store(queue, count, simd.splat_lanes(np.uint32(0), GROUP))


@inner
def nearest_child(graph: Graph, parent: int, query: QuantizedQuery, linked: int, left_out: int) -> float:
    """The key of the child of `parent` that is nearest to the query, or infinity. Only nodes below `linked` count."""
    keep_loops_rolled()
    keep_out_of_line()
    start, stop, best = int(graph.child_starts[parent + 1]), int(graph.child_starts[parent + 2]), np.inf
    for child in graph.children[start:stop]:
        prefetch_code(graph.codes, child)
    for at in range(start, stop, GROUP):
        scores = scores_of(graph.codes, graph.children, at, query)
        for lane in range(min(GROUP, stop - at)):
            child = graph.children[np.uint64(at + lane)]
            best = min(
                best, key_of(simd.lane(scores, lane), child) if (child < linked) & (child != left_out) else np.inf
            )
    return best


@inline
def entry_of(graph: Graph, query: QuantizedQuery, linked: int, left_out: int) -> tuple[int, int]:
    """The best node on the way down the tree, and a number for that way, which is similar for similar queries."""
    best, parent, place, shift = np.inf, ROOT, 0, 48
    while True:
        key = nearest_child(graph, parent, query, linked, left_out)
        if not key < np.inf:
            return (np.int64(node_of(best)) if best < np.inf else 0), place  # type: ignore[return-value]
        best, parent = min(best, key), np.int64(node_of(key))  # type: ignore[assignment]
        place, shift = place | (parent & 0xFFF) << shift, max(0, shift - 12)


@kernel
def find_entries(graph: Graph, queries: QuantizedVectors, is_dot: bool, linked: int, nodes: Ints, places: Ints) -> None:
    """Fill `nodes` and `places` with what `entry_of` gives for each query."""
    for index in range(len(nodes)):
        nodes[index], places[index] = entry_of(graph, query_of(queries, index, is_dot), linked, NO_NODE)


@inner
def walk(
    graph: Graph, wanted: Wanted, query: QuantizedQuery, entry: int, effort: Effort, walker: GraphWalker
) -> tuple[int, float]:
    """Search the graph best first, from `entry`.

    Leaves keys of wanted nodes in the trail, among them the best `width`.

    Returns their number and the worst score of those best, which is infinite if the walk came up short.
    """
    keep_loops_rolled()
    keep_out_of_line()
    seen, queue, frontier, best, trail = walker
    best[1 : effort.width + 1] = -np.inf  # Negated, so that the worst is on top.
    queue[0], scored, fetched, queued = entry, 0, 1, 1
    waiting, noted, limit = 0, 0, np.inf
    mark_seen(seen, entry)
    while True:
        while queued - scored < _QUEUED and waiting and frontier[1] <= limit and queued < effort.budget:
            queued = _enqueue_links(graph, node_of(pop(frontier, waiting)), walker, queued)
            waiting -= 1
        while fetched < min(queued, scored + _QUEUED):
            prefetch_code(graph.codes, queue[np.uint64(fetched)])
            fetched += 1
        if scored == queued:
            break
        if queued - scored < GROUP:
            fill_group(queue, queued)
        scores, count = scores_of(graph.codes, queue, scored, query), min(GROUP, queued - scored)
        near = simd.bits(scores < limit) & (1 << count) - 1
        while near:
            lane = simd.lowest_bit(near)
            near &= near - 1
            node = queue[np.uint64(scored + lane)]
            key = key_of(simd.lane(scores, lane), node)
            push(frontier, waiting, key)
            _prefetch_links(graph, node)
            waiting += 1
            if _is_wanted(wanted, node):
                trail[np.uint64(noted)] = key
                noted += 1
                if -key > best[1]:
                    replace_least(best, effort.width, -key)
                    limit = _limit_of(query, score_of(-best[1]), effort.slack)
        scored += count
    forget(walker, queued)
    return noted, score_of(-best[1]) if queued < effort.budget else np.inf


@inline
def _limit_of(query: QuantizedQuery, worst: float, slack: float) -> float:
    """The score up to which nodes are still explored, given the worst of the best `width`."""
    gauge = query.error * _LENGTH_PER_ERROR if query.is_dot else min(max(worst, 0.0), 1e30)
    return worst + slack * gauge


@inline
def _is_wanted(wanted: Wanted, node: int) -> bool:
    if len(wanted.allowed) and not wanted.allowed[node]:
        return False
    return not (wanted.sequence and has_died(wanted.died, wanted.sequence, wanted.rows[node]))


@inline
def _enqueue_links(graph: Graph, node: int, walker: GraphWalker, start: int) -> int:
    """Append the node's unseen neighbours to the queue at `start`, and return its new length."""
    seen, queue, stop, links = walker.seen, walker.queue, start, graph.links[node]
    for at in range(0, len(links), 4):
        for lane in (0, 1, 2, 3):
            queue[np.uint64(stop)] = link = links[np.uint64(at + lane)]
            stop += 1 - is_seen(seen, link)
    for at in range(start, stop):
        mark_seen(seen, queue[np.uint64(at)])
    return stop


@inline
def _prefetch_links(graph: Graph, node: int) -> None:
    degree = graph.links.shape[1]
    for at in range(0, degree, 16):
        simd.prefetch(graph.links, np.int64(node) * degree + at)


class GraphSearch(NamedTuple):
    """The options and the buffers of one call to `search_graph`."""

    effort: Effort
    units: ScoreUnits
    left_out: Ints  # int64: for each query, a node to treat as not in the graph. May be empty.
    entries: Entries
    shortlist: Pairs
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

    Returns how many queries came up short. The collector has nothing from those.
    """
    keep_loops_rolled()
    short = 0
    for position in range(len(reranker.numbers)):
        index = search.entries.order[position] if len(search.entries.order) else position
        number = reranker.numbers[index]
        query = query_of(queries, index, search.units.kind == DOT)
        left_out = search.left_out[number] if len(search.left_out) else NO_NODE
        if left_out != NO_NODE:
            mark_seen(walker.seen, left_out)
        entry = search.entries.nodes[index] if len(search.entries.order) else NO_NODE
        if entry in (NO_NODE, left_out):
            entry = entry_of(graph, query, len(graph.links), left_out)[0]
        noted, worst = walk(graph, wanted, query, entry, search.effort, walker)
        if left_out != NO_NODE:
            walker.seen[left_out >> 3] = 0
        if worst < np.inf and query.error < np.inf:
            _rerank_trail(graph, wanted, query, walker.trail[:noted], worst, search, reranker, index)
        else:
            search.short[short] = number
            short += 1
    return short


@inline
def _rerank_trail(
    graph: Graph,
    wanted: Wanted,
    query: QuantizedQuery,
    trail: Floats,
    worst: float,
    search: GraphSearch,
    reranker: Reranker,
    index: int,
) -> None:
    """Rerank the nodes of a finished walk whose scores are within its limit."""
    lower_bounds, rows = shortlist = search.shortlist
    limit, count = _limit_of(query, worst, search.effort.slack), 0
    for key in trail:
        trail[np.uint64(count)] = key
        count += score_of(key) <= limit
    for start in range(0, count, len(rows) - LANES):
        keys = trail[start : min(count, start + len(rows) - LANES)]
        for at, key in enumerate(keys):
            lower_bounds[at] = least_distance(search.units, graph.codes, node_of(key), score_of(key), query.error)
            rows[at] = wanted.rows[node_of(key)]
        rerank_shortlist(reranker, index, shortlist, len(keys))
