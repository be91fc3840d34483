"""What every walk needs, whether it links a node or answers a query: working memory, and a place to start."""

import threading

import numpy as np

from knnd.kernels.graph.walk import Entries, Graph, GraphWalker, Wanted, find_entries
from knnd.kernels.quantized.codes import QuantizedVectors

_SPARE = 512  # Entries that a walker needs beyond one for each node.
EVERYTHING = Wanted(np.empty(0, bool), np.empty(0, np.int32), np.empty(0, np.int64), 0)


class _Walkers(threading.local):
    size = 0

    def get(self, nodes: int) -> GraphWalker:
        """This thread's working memory for a graph of so many nodes. Pages that no walk touches cost nothing."""
        if self.size < nodes:
            capacity = 2 * nodes + _SPARE
            seen, queue = np.zeros(capacity // 8, np.uint8), np.zeros(capacity, np.uint32)
            self._walker = GraphWalker(seen, queue, np.empty(capacity), np.empty(capacity), np.empty(capacity))  # type: ignore[arg-type]
            self.size = 2 * nodes  # Only now, as an allocation may fail.
        return self._walker


walkers = _Walkers()


def entries_of(graph: Graph, queries: QuantizedVectors, is_dot: bool, linked: int) -> Entries:
    """Find where each query enters the graph, and the order to take them in.

    Similar queries go side by side, so that each finds in the cache what the one before it read.
    """
    nodes, places = np.empty((2, len(queries.values)), np.int64)
    find_entries(graph, queries, is_dot, linked, nodes, places)
    return Entries(nodes, np.argsort(places))
