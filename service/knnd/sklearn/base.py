"""What the estimators share: fitting, threads and publishing."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import assert_all_finite
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils.validation import check_is_fitted

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.arrays import Floats
from knnd.model.settings import Algorithm, Dtype
from knnd.resources import threads
from knnd.search.protocol import Tuning
from knnd.search.space import Space
from knnd.sklearn import inputs
from knnd.sklearn.metrics import measure_of, unsupported
from knnd.sklearn.points import FittedPoints

if TYPE_CHECKING:
    from knnd.client.methods import BlockingMethods
    from knnd.client.types import Description

Result = TypeVar("Result")

_DEFAULT_LEAF_SIZE = 30  # scikit-learn's, which here leaves the choice to the tree.
_shared_space = lru_cache(16)(Space)  # A space prepares its checks once, which a small fit would notice.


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
        space = _shared_space(rows.shape[1], measure.metric, dtype, measure.p, measure.divisors)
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
