"""The estimators that only search."""

from typing import Any

from sklearn import neighbors

from knnd.sklearn.base import Estimator
from knnd.sklearn.searches import ByCount, ByRadius


class NearestNeighbors(ByCount, ByRadius, neighbors.NearestNeighbors):
    """Finds the nearest rows, or those within a radius. The parameters are those of its namesake in scikit-learn."""


class _Transformer(Estimator):
    @property
    def _n_features_out(self) -> Any:
        """A column for each fitted row. `get_feature_names_out` reads this."""
        return self.n_samples_fit_


class KNeighborsTransformer(_Transformer, ByCount, neighbors.KNeighborsTransformer):
    """Turns rows into a sparse graph of the nearest rows. The parameters are those of its namesake in scikit-learn."""


class RadiusNeighborsTransformer(_Transformer, ByRadius, neighbors.RadiusNeighborsTransformer):
    """Turns rows into a sparse graph of the rows in reach. The parameters are those of its namesake in scikit-learn."""
