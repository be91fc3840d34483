"""What classifiers and regressors share: weights, and targets to publish."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model.arrays import Array, Floats
from knnd.model.settings import Weights
from knnd.search.protocol import Neighbors
from knnd.sklearn import inputs
from knnd.sklearn.base import Estimator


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
