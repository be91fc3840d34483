"""The rows that an estimator was fitted on, and searches among them in scikit-learn's units."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.kernels.distance.metrics import EARTH_RADIUS
from knnd.model import limits
from knnd.model.arrays import Floats, Ints, Mask
from knnd.resources import threads
from knnd.search.batch import offsets_of, search
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import Neighbors, SearchParams, Structure, Tuning, none_hidden
from knnd.search.selector.exact import choose_cheaply
from knnd.search.space import Space
from knnd.sklearn.metrics import in_degrees

_CONVERSION_SLACK = 1 + 1e-12
_FEW_QUERIES, _FEW_PRODUCTS = 500, 1 << 22  # Below both, a search is over before a second thread is awake.


class FittedPoints:
    """Rows that never change, with an exact structure over them. Any number of threads may search at once."""

    def __init__(self, space: Space, tuning: Tuning, given: Floats) -> None:
        """`given` is kept, so nothing else may write to it."""
        self.space, self._tuning, self.given = space, tuning, given
        self.vectors = self._checked(given)
        self._table = none_hidden(self.vectors)
        self._structure = choose_cheaply(space, tuning, self.vectors)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the rows are pickled. A structure is quick to build, and its layout may differ in another release."""
        return type(self), (self.space, self._tuning, self.given)

    def nearest(self, queries: Floats | None, k: int) -> Neighbors:
        """Exactly k for each query. Without queries: for each row, among the other rows."""
        if queries is not None:
            return self._in_units(self._search(queries, SearchParams(k)))
        distances, rows = self.nearest_others(k)
        return Neighbors(np.arange(0, rows.size + 1, k), rows.ravel(), distances.ravel(), True)

    def nearest_others(self, k: int) -> tuple[Floats, Ints]:
        """For each row, the distances and the numbers of the k nearest other rows, as strided matrices."""
        found = self._in_units(self._search(None, SearchParams(k + 1)))
        distances, rows = found.distances.reshape(-1, k + 1), found.rows.reshape(-1, k + 1)
        if len(preceded := np.flatnonzero(rows[:, 0] != np.arange(len(rows)))):
            is_own = rows[preceded] == preceded[:, None]
            # Where twins crowd a row out of its own list, scikit-learn drops the first. Under dot they are no twins.
            is_own[~is_own.any(axis=1), -1 if self.space.metric == "dot" else 0] = True
            for matrix in (distances, rows):
                matrix[preceded, 1:] = matrix[preceded][~is_own].reshape(-1, k)
        return distances[:, 1:], rows[:, 1:]

    def within(self, queries: Floats | None, radius: float | Floats) -> Neighbors:
        """Every row within the radius, or within each query's own. Without queries: as for `nearest`."""
        if self.space.metric == "haversine":  # The radius must hold for the distances as they are reported.
            found = self._in_units(
                self._search(queries, SearchParams(radius=radius * EARTH_RADIUS * _CONVERSION_SLACK))
            )
            counts = np.diff(found.offsets)
            found = _only(found, found.distances <= np.broadcast_to(radius, len(counts)).repeat(counts))
        else:
            found = self._search(queries, SearchParams(radius=radius))
        if queries is None:
            return _only(found, found.rows != np.arange(len(self.vectors)).repeat(np.diff(found.offsets)))
        return found

    def _search(self, queries: Floats | None, request: SearchParams) -> Neighbors:
        if queries is not None and queries.itemsize > self.vectors.itemsize and not fits_float32(queries):
            return self._widened._search(queries, request)
        structure: Structure = self._structure
        if request.k and request.k > limits.K:  # The buffers of the other structures hold no more.
            structure = LinearScan(self.space, range(len(self.vectors)))
        queries = self.vectors if queries is None else self._checked(queries)
        if len(queries) < _FEW_QUERIES and queries.size * len(self.vectors) < _FEW_PRODUCTS:
            return threads.call_with(1, search, self.space, self._table, [structure], queries, request)
        return search(self.space, self._table, [structure], queries, request)

    @cached_property
    def _widened(self) -> "FittedPoints":
        """The same rows in float64, for queries that float32 would round."""
        return FittedPoints(replace(self.space, dtype="float64"), self._tuning, self.given)

    def _checked(self, rows: Floats) -> Floats:
        try:
            return self.space.checked(in_degrees(rows) if self.space.metric == "haversine" else rows)
        except InvalidInputError as error:
            error.relocate(lambda place: Place("X", place.row))
            raise

    def _in_units(self, found: Neighbors) -> Neighbors:
        return found._replace(distances=found.distances / EARTH_RADIUS) if self.space.metric == "haversine" else found


def fits_float32(values: Floats) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def _only(found: Neighbors, kept: Mask) -> Neighbors:
    return Neighbors(offsets_of(kept.view(np.int8))[found.offsets], found.rows[kept], found.distances[kept], True)
