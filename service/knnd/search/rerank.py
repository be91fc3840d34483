"""The last step of every structure's search."""

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.rerank.judge import judge
from knnd.model.arrays import Ints
from knnd.search.buffers import per_thread
from knnd.search.protocol import Batch

_EVERY_QUERY = np.empty((0, 2), np.int64)
_judge = Direct(judge)


def judge_nominees(batch: Batch, rows: Ints, spans: Ints = _EVERY_QUERY, took_extra: bool = False) -> int:
    """Offer contiguous int32 `rows` to the collector, at their reported distances.

    Each of the int64 `spans` is a query's number and where its rows end. By default every query gets all rows.
    Returns how many queries were left undone, which only `took_extra` allows: see `judge`.
    """
    metric, table, queries, _, collector = batch
    undone: int = _judge[queries.itemsize](
        metric, table, queries, rows, spans, collector, *per_thread.pairs, took_extra
    )
    return undone
