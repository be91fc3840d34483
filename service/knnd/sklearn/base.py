"""What the estimators share: fitting, the two kinds of search, and publishing."""

import warnings
from collections.abc import Callable
from inspect import iscoroutinefunction
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import get_config
from sklearn.utils import assert_all_finite
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils.validation import check_is_fitted

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.arrays import Array, Floats, Ints
from knnd.model.settings import Algorithm, Dtype, Weights
from knnd.resources import threads
from knnd.search.protocol import Neighbors, Tuning
from knnd.search.space import Space
from knnd.sklearn import inputs
from knnd.sklearn.metrics import measure_of, unsupported
from knnd.sklearn.points import FittedPoints

if TYPE_CHECKING:
    from knnd.client.methods import BlockingMethods
    from knnd.client.types import Description

Result = TypeVar("Result")

_DEFAULT_LEAF_SIZE = 30  # scikit-learn's, which here leaves the choice to the tree.


class Estimator:
    """Fits knnd's search in place of scikit-learn's. It comes before a scikit-learn class, which has the parameters."""

    algorithm: Algorithm
    leaf_size: int
    metric: Any
    metric_params: dict[str, Any] | None
    p: float | None
    n_jobs: int | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored."""
        inputs.check_parameters(self)
        self._index(inputs.training_rows(self, X))
        return self

    def publish(self, client: "BlockingMethods", name: str) -> "Description":
        """Create the index `name` through a `Client` or `knnd.open`, with the fitted rows, targets and settings.

        A row's id is its number. Returns the index's description; after a failure there is no such index.
        """
        if iscoroutinefunction(client.create):
            raise TypeError("publish takes a knnd.Client or the result of knnd.open, not an AsyncClient.")
        points = self._fitted()
        space, names = points.space, getattr(self, "feature_names_in_", None)
        settings: dict[str, Any] = {"metric": space.metric, "p": space.p, "dtype": space.dtype, "scale": space.divisors}
        settings |= {"features": None if names is None else names.tolist(), **self._published_settings()}
        targets = self._published_targets()
        client.create(name, space.dimension, **settings)
        try:
            client.write(name, points.vectors, ids=np.arange(len(points.vectors)), **targets)
        except BaseException:
            client.drop(name)
            raise
        return client.describe(name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_points")

    @property
    def _fit_X(self) -> Floats:  # noqa: N802
        """scikit-learn's graph functions read the rows under this name."""
        return self._fitted().given

    def _published_settings(self) -> dict[str, Any]:
        return {"k": getattr(self, "n_neighbors", None)}

    def _published_targets(self) -> dict[str, Any]:
        return {}

    def _index(self, rows: Floats) -> None:
        self.__dict__.pop("_points", None)  # A fit that fails must not leave old rows with new attributes.
        params = self.metric_params or {}
        if "p" in params and self.p is not None:
            message = "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=3)
        measure = measure_of(self.metric, self.p, params, rows.shape[1])
        if measure.metric == "dot" and self.algorithm not in ("auto", "brute"):
            raise InvalidInputError(f"No {self.algorithm} can bound the dot product; use algorithm='auto'.")
        if rows.shape[1] > limits.DIMENSION:
            raise unsupported(f"{rows.shape[1]:,} features", f"It takes up to {limits.DIMENSION:,}")
        dtype: Dtype = "float32" if rows.itemsize == 4 and measure.metric != "haversine" else "float64"
        space = Space(rows.shape[1], measure.metric, dtype, measure.p, measure.divisors)
        leaf_size = None if self.leaf_size == _DEFAULT_LEAF_SIZE else min(int(self.leaf_size), len(rows))
        tuning = Tuning(self.algorithm, leaf_size=leaf_size)
        self._points = self._run(rows, FittedPoints, space, tuning, np.array(rows, order="C"))
        self.effective_metric_, self.effective_metric_params_ = measure.effective_name, measure.effective_params
        self.n_samples_fit_ = len(rows)

    def _fitted(self) -> FittedPoints:
        if not hasattr(self, "_points"):
            check_is_fitted(self)
        return self._points

    def _run(self, rows: Floats | None, work: Callable[..., Result], *arguments: Any) -> Result:
        """Do some work on `rows` with `n_jobs` threads."""
        # By default as many as scikit-learn's own scan uses, which joblib lowers inside its workers.
        count = _openmp_effective_n_threads(None, False) if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        try:
            return threads.call_with(count, work, *arguments)
        except InvalidInputError as error:
            refusal = error
        if rows is not None:  # NaN and infinity are refused in scikit-learn's words.
            assert_all_finite(rows, estimator_name=type(self).__name__, input_name="X")
        raise refusal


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


class Predictor(Estimator):
    """Predicts from the targets of the neighbours that `ByCount` or `ByRadius` finds."""

    weights: Weights | Callable[[Array], Any] | None
    _voters: Callable[[Any], Neighbors]
    _weights_by: Callable[[Callable[[Array], Any], Neighbors], Floats]

    def _weights_of(self, found: Neighbors) -> Weights | Floats:
        """The name of a weighting, or a weight for each neighbour."""
        if not callable(self.weights):
            if self.weights == "distance" and self._points.space.metric == "dot":
                raise InvalidInputError("weights='distance' needs distances that are never negative, unlike dot's.")
            if self.weights not in (None, "uniform", "distance"):
                inputs.check_parameters(self)
            return self.weights or "uniform"
        weights = self._weights_by(self.weights, found)
        if not (weights >= 0).all():
            raise InvalidInputError("The function in 'weights' returned a negative weight or NaN.")
        counts = np.diff(found.offsets)
        largest = np.maximum.reduceat(weights, found.offsets[:-1][counts > 0])
        if not largest.all():
            raise InvalidInputError(
                "All neighbors of some sample is getting zero weights. "
                "Please modify 'weights' to avoid this case if you are using a user-defined function."
            )
        # Infinite weights, as from dividing by a distance of 0, share the vote among themselves.
        return np.where(np.isinf(largest).repeat(counts[counts > 0]), np.isinf(weights), weights)

    def _published_settings(self) -> dict[str, Any]:
        if callable(self.weights):
            raise InvalidInputError("An index cannot call a function; publish with weights 'uniform' or 'distance'.")
        return {**super()._published_settings(), "weights": self.weights}

    def _published_targets(self) -> dict[str, Any]:
        columns = [column.tolist() for column in self._target_columns()]
        if len(columns) == 1:
            return {"labels": columns[0]}
        names = [f"label_{output}" for output in range(len(columns))]
        return {"metadata": [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]}

    def _target_columns(self) -> list[Array]:
        raise NotImplementedError


def _ragged(values: Array, offsets: Ints) -> Array:
    lists = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(lists, object, len(offsets) - 1)
