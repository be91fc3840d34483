"""The two kinds of search: for the k nearest, and within a radius."""

from collections.abc import Callable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from knnd.errors import InvalidInputError
from knnd.model.arrays import Array, Floats, Ints
from knnd.search.protocol import Neighbors
from knnd.sklearn import inputs
from knnd.sklearn.base import Estimator


class ByCount(Estimator):
    """Searches for the k nearest rows."""

    n_neighbors: int

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and the row numbers of each query's neighbours, nearest first and then by row.

        Without X, the queries are the fitted rows, and none is its own neighbour.
        """
        found = self._nearest(X, self.n_neighbors if n_neighbors is None else n_neighbors)
        shape = len(found.offsets) - 1, -1
        return (
            (found.distances.reshape(shape), found.rows.reshape(shape))
            if return_distance
            else found.rows.reshape(shape)
        )

    def _voters(self, X: Any) -> Neighbors:
        return self._nearest(X, self.n_neighbors)

    def _weights_by(self, weigh: Callable[[Array], Any], found: Neighbors) -> Floats:
        distances = found.distances.reshape(len(found.offsets) - 1, -1)
        weights = np.broadcast_to(weigh(distances), distances.shape).astype(np.float64, order="C")
        return weights.ravel()

    def _nearest(self, X: Any, k: int) -> Neighbors:
        points, queries = self._fitted(), inputs.query_rows(self, X)
        self._check_count(k, queries)
        return self._run(queries, points.nearest, queries, int(k))

    def _check_count(self, k: int, queries: Floats | None) -> None:
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise InvalidInputError(f"Expected n_neighbors > 0. Got {k}")
        count = self.n_samples_fit_
        if k > count - (queries is None):
            relation, asked = ("<", count) if queries is None else ("<=", len(queries))
            raise InvalidInputError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {count}, n_samples = {asked}"
            )


class ByRadius(Estimator):
    """Searches for the rows within a radius."""

    radius: float

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The distances and the row numbers within the radius, as an array for each query, always nearest first.

        `radius` is inclusive, and may hold one for each query. Without X, the queries are the fitted rows, and none is
        its own neighbour.
        """
        if sort_results and not return_distance:
            raise InvalidInputError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius)
        rows = _ragged(found.rows, found.offsets)
        return (_ragged(found.distances, found.offsets), rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same neighbours as a sparse matrix, of ones or, with `mode="distance"`, of distances."""
        if mode not in ("connectivity", "distance"):
            problem = f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
            raise InvalidInputError(problem)
        found = self._within(X, radius)
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        matrix = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        return matrix((values, found.rows, found.offsets), shape=(len(found.offsets) - 1, self.n_samples_fit_))

    def _voters(self, X: Any) -> Neighbors:
        return self._within(X, None)

    def _weights_by(self, weigh: Callable[[Array], Any], found: Neighbors) -> Floats:
        lists = zip(weigh(_ragged(found.distances, found.offsets)), np.diff(found.offsets), strict=True)
        return np.concatenate([np.broadcast_to(weights, count) for weights, count in lists], dtype=np.float64)

    def _within(self, X: Any, radius: Any) -> Neighbors:
        points, queries = self._fitted(), inputs.query_rows(self, X)
        radii = np.array(self.radius if radius is None else radius, np.float64)
        count = self.n_samples_fit_ if queries is None else len(queries)
        if radii.shape not in ((), (count,)) or np.isnan(radii).any():
            raise InvalidInputError(f"radius must be a number, or one for each of the {count} queries.")
        return self._run(queries, points.within, queries, radii if radii.ndim else float(radii))


def _ragged(values: Array, offsets: Ints) -> Array:
    lists = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(lists, object, len(offsets) - 1)
