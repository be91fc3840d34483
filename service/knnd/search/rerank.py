"""Calling the rerank kernels, which are the last step of every structure's search."""

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.rerank import Reranker, rerank
from knnd.model.arrays import Ints
from knnd.search.buffers import per_thread
from knnd.search.protocol import QueryBatch

_EVERY_QUERY = np.empty((0, 2), np.int64)
_rerank = Direct(rerank)


def rerank_candidates(batch: QueryBatch, rows: Ints, spans: Ints = _EVERY_QUERY, took_extra: bool = False) -> int:
    """Offer contiguous int32 `rows` to the collector, at their reported distances.

    Each of the int64 `spans` is a query's number and where its rows end. By default every query gets all rows.
    Returns how many queries were left undone, which only `took_extra` allows: see the kernel `rerank`.
    """
    metric, table, queries, _, collector = batch
    undone: int = _rerank[queries.itemsize](
        metric, table, queries, rows, spans, collector, *per_thread.pairs, took_extra
    )
    return undone


def reranker_of(batch: QueryBatch, numbers: Ints) -> Reranker:
    """What the quantised scan and the graph need to rerank for those of the batch's queries, on this thread."""
    return Reranker(
        batch.metric, batch.rows, batch.queries, numbers, batch.collector, *per_thread.pairs, per_thread.sorting
    )
