"""Outlier and novelty detection."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from knnd.errors import InvalidInputError
from knnd.learning.outliers import LocalDensities
from knnd.model.arrays import Floats
from knnd.sklearn.searches import ByCount

_USUAL_OFFSET = -1.5
_ONLY_FROM_DUPLICATES = 1e7  # A factor this large.


def _scores_new_rows(estimator: Any) -> bool:
    if not estimator.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False; the fitted rows' scores are negative_outlier_factor_."
        )
    return True


class LocalOutlierFactor(ByCount, neighbors.LocalOutlierFactor):
    """Finds rows that are lonelier than their neighbours. The parameters are those of its namesake in scikit-learn."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X, and score each. `y` is ignored."""
        if isinstance(self.metric, str) and self.metric == "dot":
            raise InvalidInputError("Outlier factors need distances that are never negative, unlike dot's.")
        count = super().fit(X).n_samples_fit_
        if self.n_neighbors > count:
            message = f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples ({count}). "
            warnings.warn(f"{message}n_neighbors will be set to (n_samples - 1) for estimation.", stacklevel=2)
        self.n_neighbors_ = max(1, min(self.n_neighbors, count - 1))
        self._check_count(self.n_neighbors_, None)
        self._densities = LocalDensities.fit(*self._run(None, self._points.nearest_others, int(self.n_neighbors_)))
        scores = self.negative_outlier_factor_ = (-self._densities.factors).astype(self._fit_X.dtype, copy=False)
        self.offset_ = (
            _USUAL_OFFSET if self.contamination == "auto" else np.percentile(scores, 100 * self.contamination)
        )
        if not self.novelty and scores.min() < -_ONLY_FROM_DUPLICATES:
            warnings.warn(
                "Duplicate values are leading to incorrect results. "
                "Increase the number of neighbors for more accurate results.",
                stacklevel=2,
            )
        return self

    @available_if(_scores_new_rows)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Floats:
        """Minus the outlier factor of each new row: about -1 for an ordinary one, and lower for an outlier."""
        self._fitted()
        scores = -self._densities.factors_of(*self.kneighbors(X, self.n_neighbors_))
        is_narrow = self._fit_X.dtype == np.float32 and np.asarray(X).dtype == np.float32
        return scores.astype(np.float32) if is_narrow else scores

    def _published_settings(self) -> dict[str, Any]:
        return {"k": self.n_neighbors_}
