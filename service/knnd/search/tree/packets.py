"""When a batch goes through a tree in packets, and their working memory. See `kernels.tree.packets`."""

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance.metrics import EUCLIDEAN
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import extra_candidates
from knnd.kernels.tree.nodes import Nodes
from knnd.kernels.tree.packets import MOST_NOTED, WIDTH, Packet, find_in_packets
from knnd.kernels.tree.transform import Transform
from knnd.kernels.tree.walk import FROM_ROOT, STACK_SIZE
from knnd.model.arrays import Floats, Ints
from knnd.search.buffers import aligned_empty, per_thread
from knnd.search.protocol import QueryBatch
from knnd.search.rerank import rerank_candidates

_MOST_K, _MOST_DIMENSIONS, _MOST_LEAF_BLOCKS = 32, 3, 4
_POINTS_PER_QUERY = 24
_find_in_packets = Direct(find_in_packets)


def packets_pay(nodes: Nodes, transform: Transform, allowed: int, queries: int, k: int | None) -> bool:
    """Whether packets can walk this tree, and the queries are many enough to share leaves that are mostly allowed."""
    is_plain = transform.norm == EUCLIDEAN and not nodes.has_balls and nodes.points.dtype == np.float32
    is_small = len(transform.centre) <= _MOST_DIMENSIONS and nodes.leaf_blocks <= _MOST_LEAF_BLOCKS
    return (
        is_plain
        and is_small
        and (k or 0) <= _MOST_K
        and len(nodes.rows) <= min(_POINTS_PER_QUERY * queries, 2 * allowed)
    )


def search_in_packets(nodes: Nodes, transform: Transform, batch: QueryBatch, queries: Floats, order: Ints) -> Ints:
    """Search for the float64 `queries`, in the order that the tree gave them. Returns that of those still to do."""
    k, walker = batch.request.k or 0, per_thread.walkers[4]
    takes_extra = batch.rows.any_hidden and k > 0
    packet, done, left = _new_packet(len(transform.centre), k + extra_candidates(k) * takes_extra), 0, []
    while True:
        taken, spans = _find_in_packets[None](
            nodes, transform, batch.metric, queries, order[done:], batch.collector, walker, packet
        )
        if spans and (undone := rerank_candidates(batch, walker.rows, walker.spans[:spans], takes_extra)):
            left.append(np.column_stack([walker.spans[:undone, 0], np.full(undone, FROM_ROOT)]))
        if (done := done + taken) == len(order):
            return np.concatenate([order.compress(order[:, 1] == FROM_ROOT, axis=0), *left])


def _new_packet(dimension: int, k: int) -> Packet:
    noted = MOST_NOTED + LANES
    return Packet(
        coordinates=np.empty((dimension, WIDTH), np.float32),
        box=np.empty((dimension, 2), np.float32),
        terms=np.empty((2, WIDTH), np.float32),
        homes=np.empty(WIDTH, np.int32),
        lowest=aligned_empty((k, WIDTH), np.int32),
        keys=aligned_empty((noted, WIDTH), np.float32),
        places=np.empty(noted, np.int32),
        takers=np.empty(noted, np.int32),
        stack=np.empty((STACK_SIZE, 2), np.int32),
    )
