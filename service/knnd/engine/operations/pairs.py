"""Every pair of points within a radius, a page at a time.

Pairs are ordered by first id, distance and second id, and a cursor is those three of a page's last pair. None of them
depends on other points, so writes between pages neither repeat nor lose a pair whose own points stay.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from knnd.engine import cursors, inputs
from knnd.engine.answers import Answer
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError
from knnd.model.arrays import Floats, Ints
from knnd.model.whole_index import Pairs
from knnd.resources import cancellation, reservation
from knnd.store import reads
from knnd.store.filters.conditions import Filter
from knnd.store.points import Id, Ids, gather, id_at
from knnd.store.protocol import State, View
from knnd.store.roster import Ranking

_DEFAULT_PAGE = 100_000
_FIRST_ROUND, _GROWTH = 128, 256  # Points.
_ROUND_PAIRS = 1 << 20
_ROUND_SECONDS = 0.3  # A round cannot be cancelled.
_ROUND_VALUES = 1 << 21  # Coordinates.
_SPACE_FOR_FEW = 1 << 14  # Pairs.
_PAIR_BYTES = 48  # Without its ids.


class _Cursor(NamedTuple):
    """The last pair of a page."""

    first: Id
    distance: float
    second: Id

    @classmethod
    def read(cls, text: str, state: State) -> Self:
        with cursors.reading(text) as value:
            first, distance, second = value
            inputs.ids([first, second], state)
            return cls(first, distance + 0.0, second)


class _Ranked(NamedTuple):
    """Some pairs, with ranks for ids."""

    first: Ints
    distances: Floats
    second: Ints

    def part(self, some: slice) -> "_Ranked":
        return _Ranked(self.first[some], self.distances[some], self.second[some])


def page(target: Target, request: Pairs) -> Answer:
    view = target.index.view
    where, limit = inputs.where(request.filter, view.state), target.entries(request.limit, _DEFAULT_PAGE)
    after = None if request.cursor is None else _Cursor.read(request.cursor, view.state)
    ranking = reads.ranking(view, where)
    ids, parts, total = ranking.ids, [], 0
    pair_bytes = _PAIR_BYTES + 2 * ids.nbytes // max(1, len(ids))
    for part in _rounds(view, ranking, where, request.radius, after, limit + 1):
        parts.append(part.part(slice(limit - total)))
        reservation.hold(len(parts[-1].first) * pair_bytes)
        total += len(part.first)
    nothing = _Ranked(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))
    first, distances, second = map(np.concatenate, zip(nothing, *parts, strict=True))
    cursor = None
    if total > limit:
        cursor = cursors.text([id_at(ids, first[-1]), float(distances[-1]), id_at(ids, second[-1])])
    return {"first": _ids_of(ids, first), "second": _ids_of(ids, second), "distances": distances, "cursor": cursor}


def _rounds(
    view: View, ranking: Ranking, where: Filter | None, radius: float, after: _Cursor | None, wanted: int
) -> Iterator[_Ranked]:
    """The pairs after the cursor, until there are `wanted` or no more. Each round is sized by what the last one found.

    A round that finds far more than expected is given up for a smaller one, so memory is bounded however dense it gets.
    """
    count, id_of = len(ranking.ids), partial(id_at, ranking.ids)
    start = 0 if after is None else bisect_left(range(count), after.first, key=id_of)
    size, longest = _FIRST_ROUND, max(1, _ROUND_VALUES // view.space.dimension)
    while start < count and wanted > 0:
        cancellation.check()
        firsts, expected = range(start, min(start + min(size, longest), count)), min(wanted, _ROUND_PAIRS)
        most = count if len(firsts) == 1 else 4 * expected + _SPACE_FOR_FEW
        began = perf_counter()
        try:
            with reservation.temporary():
                reservation.hold(min(most, len(firsts) * count) * _PAIR_BYTES + len(firsts) * 16 * view.space.dimension)
                found = view.later_neighbors(ranking, firsts, radius, where, min(most, len(firsts) * count))
        except InvalidInputError as error:
            if error.code != "too_many_neighbors" or len(firsts) == 1:
                raise
            size = max(1, len(firsts) // 4)
            continue
        pairs = _Ranked(np.repeat(np.arange(start, firsts.stop), np.diff(found.offsets)), found.distances, found.rows)
        if after is not None and id_of(start) == after.first:
            own, later = pairs.part(slice(found.offsets[1])), bisect_right(range(count), after.second, key=id_of)
            is_given = (own.distances < after.distance) | ((own.distances == after.distance) & (own.second < later))
            pairs = pairs.part(slice(np.count_nonzero(is_given), None))
        start, wanted, after = firsts.stop, wanted - len(pairs.first), None
        enough = 1.05 * min(wanted, _ROUND_PAIRS) / max(1, len(found.rows))
        size = int(len(firsts) * min(_GROWTH, enough, _ROUND_SECONDS / (perf_counter() - began))) + 1
        yield pairs


def _ids_of(ids: Ids, ranks: Ints) -> Ids:
    if not isinstance(ids, np.ndarray):
        return ids.take(ranks)
    are_ranks = len(ids) and ids[0] == 0 and ids[-1] == len(ids) - 1
    return ranks if are_ranks else gather(ids, ranks)
