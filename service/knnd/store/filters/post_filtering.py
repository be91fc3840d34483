"""Answering one query under a new filter without a pass over all rows: search unfiltered, and test what is found."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Floats
from knnd.search.batch import search
from knnd.search.build import next_query_seconds
from knnd.search.protocol import Neighbors, SearchParams, Structure, VisibleRows
from knnd.search.space import Space
from knnd.store.filters.conditions import Filter, Source

_SAMPLE = np.random.default_rng(0).random(256)  # Of the rows, as shares of their number.
_MARGIN = 2  # A search goes at least this many times as deep as should hold the k matches and three more.
_TEST_SECONDS, _NEIGHBOR_SECONDS, _COORDINATE_SECONDS = 20e-6, 40e-9, 0.6e-9


class Unfiltered(NamedTuple):
    """What a view searches without a filter: structures over the table's first `rows` rows."""

    space: Space
    visible: VisibleRows
    rows: int
    structures: Sequence[Structure]


def nearest_matching(
    table: Source, where: Filter, unfiltered: Unfiltered, query: Floats, request: SearchParams, allowed_seconds: float
) -> tuple[Neighbors | None, float]:
    """The k nearest matches, or None if they are not among as many neighbours as there is time for.

    Also returns the estimated seconds.
    """
    if (k := request.k) is None or request.ef:
        return None, 0.0
    space, visible, total_rows, structures = unfiltered
    seconds_for_ten = sum(next_query_seconds(each, request if request.exact else None) for each in structures)
    neighbor_seconds = _NEIGHBOR_SECONDS + space.dimension * _COORDINATE_SECONDS

    def planned(share: float) -> tuple[int, float]:
        """How many neighbours to search for if this share of the rows matches, and the seconds that it takes."""
        depth = 1 << int(_MARGIN * (k + 3) / share).bit_length()  # A graph learns each depth, so there must be few.
        return depth, 2 * _TEST_SECONDS + seconds_for_ten * (1 + depth / 20) + depth * neighbor_seconds

    if planned(1)[1] > allowed_seconds:
        return None, 0.0
    sample = where.test(table, (_SAMPLE * total_rows).astype(np.int64))
    depth, seconds = planned((int(np.count_nonzero(sample)) or 0.1) / len(sample))
    if seconds > allowed_seconds:
        return None, 0.0
    deeper = request._replace(k=depth, limit=sys.maxsize)
    _, rows, distances, exact = search(space, visible, structures, query, deeper)
    is_all = len(rows) < depth
    # A graph misses more towards the end of its list, so only the first half is sure to have its mean recall.
    passing = where.test(table, rows if exact or is_all else rows[: depth // 2]).nonzero()[0][:k]
    if len(passing) < k and not is_all:
        return None, seconds
    return Neighbors(np.array([0, len(passing)]), rows[passing], distances[passing], exact), seconds
