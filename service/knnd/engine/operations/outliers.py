"""Local outlier factors of the stored points, and of new vectors among them."""

import numpy as np

from knnd.engine import inputs, records
from knnd.engine.answers import Answer
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError
from knnd.learning.outliers import LocalDensities
from knnd.model.arrays import Floats, Ints
from knnd.model.whole_index import Outliers
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.store import reads
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View
from knnd.store.roster import Roster

_DEFAULT_K, _DEFAULT_LIMIT = 20, 100
_NEIGHBOR_BYTES = 16
_NEIGHBORS_AT_ONCE = 1 << 22
_SEARCH_BYTES = 40  # For each neighbour, while it is being found.


def outliers(target: Target, request: Outliers) -> Answer:
    view = target.index.view
    where = inputs.where(request.filter, view.state)
    if view.space.metric == "dot":
        raise InvalidInputError("outlier factors need distances, and dot gives none; use cosine or euclidean")
    scores_new = request.vectors is not None or request.records is not None
    if scores_new and request.limit is not None:
        raise InvalidInputError("give either limit or vectors")
    vectors = records.checked_vectors_of(request, view.state, view.space) if scores_new else None
    limit, roster = target.entries(request.limit, _DEFAULT_LIMIT), reads.roster(view, where)
    if not len(roster) and vectors is None:
        return {"ids": roster.ids.take(np.empty(0, np.int64)), "scores": np.empty(0)}
    if len(roster) < 2:
        raise InvalidInputError(f"outlier factors need at least 2 points to compare, not {len(roster)}")
    k = min(request.k or _DEFAULT_K, len(roster) - 1)
    fitted = view.remembered((LocalDensities, where, k), lambda: _fit(view, roster, where, k))
    if vectors is None:
        highest = _highest(fitted.factors, limit)
        return {"ids": roster.ids.take(highest), "scores": fitted.factors[highest]}
    reservation.hold(min(len(vectors) * k, _NEIGHBORS_AT_ONCE) * _SEARCH_BYTES)
    scores = [fitted.factors_of(*_nearest(view, roster, where, some, k)) for some in _in_steps(vectors, k)]
    return {"scores": np.concatenate([np.empty(0), *scores])}


def _fit(view: View, roster: Roster, where: Filter | None, k: int) -> LocalDensities:
    """The nearest of each point's k + 1 is dropped. It is the point itself or a copy, which has the same density."""
    shape, start = (len(roster), k + 1), 0
    with reservation.temporary():
        entries = len(roster) * (k + 1)
        reservation.hold(entries * _NEIGHBOR_BYTES + min(entries, _NEIGHBORS_AT_ONCE) * _SEARCH_BYTES)
        distances: Floats = np.empty(shape)
        neighbors: Ints = np.empty(shape, np.int64)
        for chunk in view.chunks(Columns(vectors=True), where):
            for some in _in_steps(chunk.vectors, k + 1):
                lists, rows = _nearest(view, roster, where, some, k + 1), slice(start, start := start + len(some))
                if len(some) == len(roster):
                    distances, neighbors = lists
                else:
                    distances[rows], neighbors[rows] = lists
        return LocalDensities.fit(distances[:, 1:], neighbors[:, 1:])


def _in_steps(vectors: Floats, k: int) -> list[Floats]:
    step = _NEIGHBORS_AT_ONCE // k
    return [vectors[start : start + step] for start in range(0, len(vectors), step)]


def _nearest(view: View, roster: Roster, where: Filter | None, vectors: Floats, k: int) -> tuple[Floats, Ints]:
    """The distances and positions of each vector's k nearest. The roster holds at least k points."""
    cancellation.check()
    found = view.search(vectors, SearchParams(k, exact=True), where, Columns())
    return found.distances.reshape(-1, k), roster.positions(found.points.ages).reshape(-1, k)


def _highest(scores: Floats, limit: int) -> Ints:
    """The positions of the highest scores, highest first and then oldest first."""
    rest = max(0, len(scores) - limit)
    chosen = np.flatnonzero(scores >= np.partition(scores, rest)[rest])
    return chosen[np.argsort(-scores[chosen], kind="stable")[:limit]]
