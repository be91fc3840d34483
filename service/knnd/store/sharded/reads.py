"""What a shard does for each read of a sharded view. These run in the shard's process."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from knnd.model.arrays import Floats, Ints, Mask
from knnd.search.protocol import SearchParams
from knnd.store.filters.conditions import Filter
from knnd.store.memory.view import MemoryView
from knnd.store.points import Columns, Id, Ids, Points
from knnd.store.protocol import Found

END_OF_AGES = np.iinfo(np.int64).max
_FEWEST_ROWS = 8


def count(view: MemoryView, where: Filter | None) -> int:
    return view.count(where)


def search(view: MemoryView, where: Filter | None, queries: Floats, request: SearchParams, columns: Columns) -> Found:
    found = view.search(queries, request, where, columns)
    return found._replace(points=_portable(found.points))


def count_within(view: MemoryView, where: Filter | None, queries: Floats, radius: float | Floats) -> Ints:
    return view.count_within(queries, radius, where)


def get(view: MemoryView, where: Filter | None, ids: Ids, columns: Columns) -> tuple[Mask, Points]:
    present, points = view.get(ids, columns, where)
    return present, _portable(points)


def page_ids(view: MemoryView, where: Filter | None, after: Id | None, limit: int) -> Ids:
    return view.page(after, limit, Columns(ids=True), where).ids


def stretch(view: MemoryView, where: Filter | None, first_age: int, columns: Columns) -> tuple[Points, int]:
    """The matching points among the next rows from that age on, and the age at which those rows end."""
    table = view.table

    def age(row: int) -> int:
        return int(table.ages(np.array([row]))[0]) if row < view.rows else END_OF_AGES

    start = bisect_left(range(view.rows), first_age, key=age)
    stop = min(view.rows, start + max(_FEWEST_ROWS, table.chunk_rows // view.state.settings.shards))
    rows = view.live_rows(start, stop, where)
    return _portable(table.take(rows, columns, view.rows)), age(stop)


def expired(view: MemoryView, where: None, time: float) -> tuple[Ids, float]:
    return view.expired(time)


def tree(view: MemoryView, where: None, depth: int) -> dict[str, Any]:
    return view.tree(depth)


def _portable(points: Points) -> Points:
    """Make points small enough to send. Their fields refer to every value in the shard until they are compacted."""
    return replace(points, fields={path: field.compact() for path, field in points.fields.items()})
