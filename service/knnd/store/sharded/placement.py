"""Which shard holds which id."""

import numpy as np

from knnd.model.arrays import Ints
from knnd.store.columns.hash_index import buckets
from knnd.store.points import Ids


def positions_by_shard(ids: Ids, shards: int) -> dict[int, Ints]:
    """The ascending positions of each shard's ids. Shards with none are left out."""
    numbers = buckets(ids, shards)
    if len(ids) == 1:
        return {int(numbers[0]): np.zeros(1, np.int64)}
    order = np.argsort(numbers.astype(np.uint16), kind="stable")  # A radix sort, for keys this short.
    parts = np.split(order, np.bincount(numbers).cumsum()[:-1])
    return {number: positions for number, positions in enumerate(parts) if len(positions)}
