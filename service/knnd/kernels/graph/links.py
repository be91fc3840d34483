"""Choosing a graph's links, always by Euclidean distance between 8-bit quantised vectors.

Nodes are inserted in rounds. First each new node finds its links in the graph as it stands, then the old nodes link
back. No two threads write one row in either half, so there are no locks, and the graph is the same however many run.

Links are chosen by the heuristic of HNSW (Malkov and Yashunin, 2016), loosened by a factor as in Vamana (Subramanya et
al., "DiskANN", 2019).
"""

from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line, kernel
from knnd.kernels.graph.walk import (
    Effort,
    Graph,
    GraphWalker,
    Wanted,
    fill_group,
    forget,
    is_seen,
    mark_seen,
    nearest_child,
    unmark,
    walk,
)
from knnd.kernels.quantized.byte_products import GROUP
from knnd.kernels.quantized.codes import QuantizedVectors, prefetch_code, query_of, scores_of
from knnd.kernels.topk.heap import key_of, node_of, pop, push, score_of
from knnd.kernels.topk.ranking import first_lanes
from knnd.model.arrays import Ints


class Linking(NamedTuple):
    """A graph under construction, and the rules by which its nodes get links."""

    graph: Graph
    codes8: QuantizedVectors
    everything: Wanted
    effort: Effort
    new_links: int  # The most that a node gets when they are chosen. The rest of its row is kept for links back.
    leeway: float  # A candidate is dropped if a chosen node is nearer to it by this factor, in squared distance.


@kernel
def step_down(graph: Graph, codes8: QuantizedVectors, nodes: Ints, parents: Ints) -> None:
    """Replace each node's parent by the nearest of that parent's children."""
    for at, node in enumerate(nodes):
        parents[at] = node_of(nearest_child(graph, parents[at], query_of(codes8, node, False), len(graph.links), None))


@kernel
def link_forward(linking: Linking, nodes: Ints, entries: Ints, walker: GraphWalker) -> None:
    """Give each of `nodes` links to those that are linked already."""
    keep_loops_rolled()
    graph = linking.graph
    for at, node in enumerate(nodes):
        query, entry = query_of(linking.codes8, node, False), entries[at]
        noted, worst, _ = walk(graph, linking.everything, query, entry, linking.effort, walker)
        count = 0
        for key in walker.trail[:noted]:
            walker.queue[np.uint64(count)] = node_of(key)
            count += score_of(key) <= worst
        _choose(linking, node, 0, linking.new_links, count, walker)


@kernel
def link_back(linking: Linking, start: int, stop: int, first: int, last: int, walker: GraphWalker) -> None:
    """Add the reverse of each link from the nodes start:stop to the nodes first:last. A full row is chosen afresh."""
    keep_loops_rolled()
    links, degree = linking.graph.links, linking.graph.links.shape[1]
    for node in range(start, stop):
        for target in links[node]:
            if not first <= target < last:
                continue
            row = links[target]
            if row[degree - 1] == target:
                row[_count_links(row, target)] = node
                continue
            for at in range(degree):
                walker.queue[at] = row[at]
            walker.queue[degree] = node
            _choose(linking, np.int64(target), 0, linking.new_links, degree + 1, walker)  # type: ignore[arg-type]


@kernel
def carry_over(linking: Linking, old_links: Ints, new_nodes: Ints, old_nodes: Ints, walker: GraphWalker) -> None:
    """Copy the links of `old_nodes`. A link to a node whose new number is -1 is made up for from that node's links."""
    keep_loops_rolled()
    seen, queue = walker.seen, walker.queue
    for old in old_nodes:
        node, had, kept, count = new_nodes[old], _count_links(old_links[old], old), 0, 0
        row = linking.graph.links[node]
        mark_seen(seen, node)
        for link in old_links[old, :had]:
            if new_nodes[link] >= 0:
                row[kept] = new_nodes[link]
                mark_seen(seen, row[kept])
                kept += 1
        for link in old_links[old, :had]:
            for further in old_links[link, : old_links.shape[1] * (new_nodes[link] < 0)]:
                if new_nodes[further] >= 0 and not is_seen(seen, new_nodes[further]):
                    queue[count] = new_nodes[further]
                    mark_seen(seen, queue[count])
                    count += 1
        forget(walker, count)
        for link in row:
            unmark(seen, link)
        unmark(seen, node)
        _choose(linking, node, kept, had, count, walker)


@inline
def _count_links(row: Ints, node: int) -> int:
    count = 0
    for link in row:
        count += link != node
    return count


@inner
def _choose(linking: Linking, node: int, kept: int, most: int, count: int, walker: GraphWalker) -> None:
    """After its first `kept` links, link `node` to the nearest of queue[:count] that no earlier link leads towards."""
    keep_loops_rolled()
    keep_out_of_line()
    codes8, row, queue, heap = linking.codes8, linking.graph.links[node], walker.queue, walker.frontier
    query = query_of(codes8, node, False)
    fill_group(queue, count)
    for other in queue[:count]:
        prefetch_code(codes8, other)
    for at in range(0, count, GROUP):
        scores = scores_of(codes8, queue, at, query)
        for lane in range(min(GROUP, count - at)):
            push(heap, at + lane, key_of(simd.lane(scores, lane), queue[np.uint64(at + lane)]))
    row[kept:] = node
    while count and kept < most:
        key = pop(heap, count)
        count -= 1
        candidate, bound = query_of(codes8, node_of(key), False), max(score_of(key), 0.0) / linking.leeway
        for at in range(0, kept, GROUP):
            if simd.bits(scores_of(codes8, row, at, candidate) <= bound) & first_lanes(kept - at):
                break
        else:
            row[kept] = node_of(key)
            kept += 1
