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
from knnd.kernels.quantized.byte_products import GROUP
from knnd.kernels.quantized.codes import (
    QuantizedQuery,
    QuantizedVectors,
    prefetch_code,
    query_of,
    scores_of,
)
from knnd.kernels.topk.collectors import has_died
from knnd.kernels.topk.heap import key_of, node_of, pop, push, replace_least, score_of
from knnd.kernels.topk.ranking import first_lanes
from knnd.model.arrays import Bytes, Floats, Ints, Mask

FAN_OUT = 16
ROOT = -1
_QUEUED = 4 * GROUP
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
def unmark(seen: Bytes, node: int) -> None:
    """Clear the node's mark and those beside it, which must all be on their way out too."""
    seen[np.uint64(node >> 3)] = 0


@inline
def forget(walker: GraphWalker, count: int) -> None:
    """Unmark the first `count` nodes of the queue."""
    for node in walker.queue[:count]:
        unmark(walker.seen, node)


@inline
def fill_group(queue: Ints, count: int) -> None:
    """Pad the queue past `count` with valid nodes, since groups are read whole."""
    simd.store(queue, count, simd.splat_lanes(np.uint32(0), GROUP))


@inner
def nearest_child(graph: Graph, parent: int, query: QuantizedQuery, linked: int, seen: Bytes | None) -> float:
    """The key of the child of `parent` that is nearest to the query, or infinity.

    Only nodes below `linked` count, and none that is marked in `seen`.
    """
    keep_loops_rolled()
    keep_out_of_line()
    start, stop, best = int(graph.child_starts[parent + 1]), int(graph.child_starts[parent + 2]), np.inf
    for child in graph.children[start:stop]:
        prefetch_code(graph.codes, child)
    for at in range(start, stop, GROUP):
        scores = scores_of(graph.codes, graph.children, at, query)
        for lane in range(min(GROUP, stop - at)):
            child = graph.children[np.uint64(at + lane)]
            counts = child < linked
            if seen is not None:
                counts &= not is_seen(seen, child)
            best = min(best, key_of(simd.lane(scores, lane), child) if counts else np.inf)
    return best


@inline
def entry_of(graph: Graph, query: QuantizedQuery, linked: int, seen: Bytes | None) -> tuple[int, int]:
    """The best node on the way down the tree, and a number for that way, which is similar for similar queries."""
    best, parent, place, shift = np.inf, ROOT, 0, 48
    while True:
        key = nearest_child(graph, parent, query, linked, seen)
        if not key < np.inf:
            return (np.int64(node_of(best)) if best < np.inf else 0), place  # type: ignore[return-value]
        best, parent = min(best, key), np.int64(node_of(key))  # type: ignore[assignment]
        place, shift = place | (parent & 0xFFF) << shift, max(0, shift - 12)


@kernel
def find_entries(graph: Graph, queries: QuantizedVectors, is_dot: bool, linked: int, nodes: Ints, places: Ints) -> None:
    """Fill `nodes` and `places` with what `entry_of` gives for each query."""
    for index in range(len(nodes)):
        nodes[index], places[index] = entry_of(graph, query_of(queries, index, is_dot), linked, None)


# How far a walk has come: the nodes of its queue that are scored, fetched and queued, the lengths of its frontier and
# its trail, and its limit.
Progress = tuple[int, int, int, int, int, float]


@inner
def walk(
    graph: Graph, wanted: Wanted, query: QuantizedQuery, entry: int, effort: Effort, walker: GraphWalker
) -> tuple[int, float, int]:
    """Search the graph best first, from `entry`.

    Leaves keys of wanted nodes in the trail, among them the best `width`.

    Returns their number, the worst score of those best (infinite if the walk came up short), and the nodes seen.
    """
    keep_loops_rolled()
    keep_out_of_line()
    _, _, queued, _, noted, _ = explore(graph, wanted, query, effort, walker, begin(entry, effort, walker), False)
    forget(walker, queued)
    return noted, worst_of(walker) if queued < effort.budget else np.inf, queued


@inline
def begin(entry: int, effort: Effort, walker: GraphWalker) -> Progress:
    walker.best[1 : effort.width + 1] = -np.inf  # Negated, so that the worst is on top.
    walker.queue[0] = entry
    mark_seen(walker.seen, entry)
    return 0, 1, 1, 0, 0, np.inf


@inline
def worst_of(walker: GraphWalker) -> float:
    """The worst score of the best `width` so far."""
    return score_of(-walker.best[1])


@inline
def explore(
    graph: Graph,
    wanted: Wanted,
    query: QuantizedQuery,
    effort: Effort,
    walker: GraphWalker,
    progress: Progress,
    keeps_all: bool,
) -> Progress:
    """Walk until no unexplored node is within the limit. With `keeps_all`, it can go on later with more slack."""
    _, queue, frontier, best, trail = walker
    scored, fetched, queued, waiting, noted, limit = progress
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
        near = simd.bits(scores < (np.inf if keeps_all else limit)) & first_lanes(count)
        while near:
            lane = simd.lowest_bit(near)
            near &= near - 1
            node = queue[np.uint64(scored + lane)]
            key = key_of(simd.lane(scores, lane), node)
            push(frontier, waiting, key)
            prefetch_links(graph, node)
            waiting += 1
            if _is_wanted(wanted, node):
                trail[np.uint64(noted)] = key
                noted += 1
                if -key > best[1]:
                    simd.prefetch(wanted.rows, node)
                    replace_least(best, effort.width, -key)
                    limit = limit_of(query, worst_of(walker), effort.slack)
        scored += count
    return scored, fetched, queued, waiting, noted, limit


@inline
def gauge_of(query: QuantizedQuery, worst: float) -> float:
    """What slack is a share of."""
    return query.error * _LENGTH_PER_ERROR if query.is_dot else min(max(worst, 0.0), 1e30)


@inline
def limit_of(query: QuantizedQuery, worst: float, slack: float) -> float:
    """The score up to which nodes are still explored, given the worst of the best `width`."""
    return worst + slack * gauge_of(query, worst)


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
def prefetch_links(graph: Graph, node: int) -> None:
    degree = graph.links.shape[1]
    for at in range(0, degree, 16):
        simd.prefetch(graph.links, np.int64(node) * degree + at)
