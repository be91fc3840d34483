"""The regressors."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils import assert_all_finite

from knnd.learning import voting
from knnd.model.arrays import Array, Floats
from knnd.search.protocol import Neighbors
from knnd.sklearn import inputs
from knnd.sklearn.predictor import Predictor
from knnd.sklearn.searches import ByCount, ByRadius


class _Regressor(Predictor):
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Index a copy of the rows of X, with a number or a row of numbers in y for each."""
        inputs.check_parameters(self)
        rows, y = inputs.training_pairs(self, X, y)
        targets = y.astype(np.float32 if y.dtype == np.float32 else np.float64)
        if y.dtype.kind in "OUS":
            assert_all_finite(targets, input_name="y")
        self._index(rows)
        self._y = targets
        return self

    def _means(self, found: Neighbors) -> Floats:
        weights = self._weights_of(found)
        values = (column[found.rows].astype(np.float64, copy=False) for column in self._target_columns())
        columns = [voting.mean(found, weights, each) for each in values]
        means = columns[0][:, 0] if self._y.ndim == 1 else np.hstack(columns)
        return means.astype(self._y.dtype, copy=False) if self.weights in (None, "uniform") else means

    def _target_columns(self) -> list[Array]:
        return [self._y] if self._y.ndim == 1 else list(self._y.T)


class KNeighborsRegressor(ByCount, _Regressor, neighbors.KNeighborsRegressor):
    """Predicts the mean of the nearest rows' targets. The parameters are those of its namesake in scikit-learn."""

    def predict(self, X: Any) -> Floats:
        """The mean for each row of X or, if X is None, for each fitted row from the others."""
        return self._means(self._voters(X))


class RadiusNeighborsRegressor(ByRadius, _Regressor, neighbors.RadiusNeighborsRegressor):
    """Predicts the mean of the targets within a radius. The parameters are those of its namesake in scikit-learn."""

    def predict(self, X: Any) -> Floats:
        """The mean for each row of X or, if X is None, for each fitted row from the others. NaN with none in reach."""
        found = self._voters(X)
        if not np.diff(found.offsets).all():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=2
            )
        return self._means(found)
