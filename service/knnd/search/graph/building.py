"""Building a graph on every core, in short tasks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnd.kernels.graph.links import Linking, carry_over, link_back, link_forward, step_down
from knnd.kernels.graph.walk import FAN_OUT, ROOT, Effort, Graph, GraphWalker
from knnd.kernels.quantized.byte_products import GROUP
from knnd.kernels.quantized.codes import QuantizedVectors
from knnd.model.arrays import Ints
from knnd.resources import threads
from knnd.search.buffers import aligned_empty
from knnd.search.graph.walkers import EVERYTHING, entries_of, walkers
from knnd.search.protocol import BuildCancelledError, Tuning

_EF_CONSTRUCTION = 100
_M, _WIDE_M, _WIDE = 16, 24, 256  # From _WIDE dimensions on, more links pay and add little to the memory.
_LEEWAY = 1.1
_LEVELS = 8  # Of the tree. Only copies of one point get this far.
_ROUND_SHARE = 24  # Nodes of one round cannot link to each other, so a round adds only this part of the earlier ones.
_NODES_PER_TASK = 256


class Inherited(NamedTuple):
    """The links of an earlier graph, which a new one starts from."""

    links: Ints
    new_nodes: Ints  # int64: what each old node is now, or -1. Those that stay come first, in their old order.


def build_graph(
    codes8: QuantizedVectors,
    walked: QuantizedVectors,
    tuning: Tuning,
    inherited: Inherited | None,
    cancelled: Callable[[], bool],
) -> Graph:
    """Link the nodes by `codes8` into a graph whose searches read `walked`.

    Nodes that are not inherited must be in random order.
    """

    def in_tasks(work: Callable[[slice], None], count: int, size: int = _NODES_PER_TASK) -> None:
        def task(span: tuple[int, int]) -> None:
            if cancelled():
                raise BuildCancelledError
            work(slice(*span))

        threads.run(task, threads.spans(count, max(count // size, threads.thread_count() if count >= 16 else 1)))

    count, m = len(codes8.values), tuning.m or (_WIDE_M if codes8.values.shape[1] >= _WIDE else _M)
    links = aligned_empty((count, -(-2 * m // GROUP) * GROUP), np.uint32)
    links[:] = np.arange(count, dtype=np.uint32)[:, None]
    graph = _with_tree(walked, codes8, links, in_tasks)
    effort = Effort(min(tuning.ef_construction or _EF_CONSTRUCTION, count), 0.0, count + 1)
    builder = _Builder(Linking(graph, codes8, EVERYTHING, effort, 3 * m // 2, _LEEWAY), in_tasks)
    first = linked = builder.inherit(inherited) if inherited else 1
    while linked < count:
        stop = min(count, linked + 1 + (linked - first) // _ROUND_SHARE)
        builder.insert(linked, stop)
        linked = stop
    return graph


def _with_tree(walked: QuantizedVectors, codes8: QuantizedVectors, links: Ints, in_tasks: Callable[..., None]) -> Graph:
    """A graph with its tree of pivots, which leads queries to their entries.

    Level by level, the first FAN_OUT nodes to reach a parent become its children, and the others go down.
    """
    count = len(links)
    graph = Graph(walked, links, np.zeros(count + 2, np.uint32), np.zeros(count + GROUP, np.uint32))
    waiting, parents, sizes = np.arange(count), np.full(count, ROOT), np.zeros(count + 1, np.int64)
    parent_of = np.full(count, count)  # Nodes without a place sort last.
    for _ in range(_LEVELS):
        order = np.argsort(parents, kind="stable")
        waiting, parents = waiting[order], parents[order]
        stays = np.ones(len(waiting), bool)
        stays[FAN_OUT:] = parents[FAN_OUT:] != parents[:-FAN_OUT]
        parent_of[waiting[stays]] = parents[stays]
        sizes += np.bincount(parents[stays] + 1, minlength=count + 1)
        graph.child_starts[1:], graph.children[:count] = sizes.cumsum(), np.argsort(parent_of, kind="stable")
        waiting, parents = waiting[~stays], parents[~stays]
        if not len(waiting):
            break
        in_tasks(
            lambda part, nodes=waiting, up=parents: step_down(graph, codes8, nodes[part], up[part]), len(waiting), 8192
        )
    return graph


class _Builder(NamedTuple):
    linking: Linking
    in_tasks: Callable[..., None]

    def _walker(self) -> GraphWalker:
        return walkers.get(len(self.linking.graph.links))

    def inherit(self, inherited: Inherited) -> int:
        kept = np.flatnonzero(inherited.new_nodes >= 0)
        self.in_tasks(lambda part: carry_over(self.linking, *inherited, kept[part], self._walker()), len(kept), 2048)
        return len(kept)

    def insert(self, start: int, stop: int) -> None:
        linking, nodes = self.linking, np.arange(start, stop)
        new = QuantizedVectors(linking.codes8.values[start:stop], linking.codes8.terms[start:stop], False)
        entries, order = entries_of(linking.graph, new, False, start)
        nodes, entries = nodes[order], entries[order]
        self.in_tasks(lambda part: link_forward(linking, nodes[part], entries[part], self._walker()), len(nodes))
        targets_per_task = max(start * 4 * _NODES_PER_TASK // len(nodes), start // 64)

        def answer(part: slice) -> None:
            link_back(linking, start, stop, part.start, part.stop, self._walker())

        self.in_tasks(answer, start, min(targets_per_task, max(start // 8, 512)))
