"""Local outlier factors from neighbour lists, as scikit-learn computes them.

From Breunig, Kriegel, Ng and Sander, "LOF: identifying density-based local outliers", 2000. Lists are the rows of two
(queries, k) matrices, nearest first: float64 `distances`, and int64 `neighbors`, which count the fitted points from 0.
"""

from typing import NamedTuple, Self

import numpy as np

from knnd.kernels.columns.densities import mean_reaches, neighbor_means
from knnd.model.arrays import Floats, Ints

_LEAST_REACH = 1e-10  # Keeps the density finite among more than k copies of one vector.


class LocalDensities(NamedTuple):
    """How crowded it is around each fitted point. A factor near 1 is ordinary, and a larger one is an outlier's."""

    k_distances: Floats  # To the k-th nearest other point.
    densities: Floats  # Local reachability densities.
    factors: Floats

    @classmethod
    def fit(cls, distances: Floats, neighbors: Ints) -> Self:
        """From each point's k nearest other points."""
        k_distances = distances[:, -1].copy()
        densities = _densities(distances, neighbors, k_distances)
        return cls(k_distances, densities, _means(neighbors, densities) / densities)

    def factors_of(self, distances: Floats, neighbors: Ints) -> Floats:
        """The factors of new vectors, from their k nearest fitted points."""
        return _means(neighbors, self.densities) / _densities(distances, neighbors, self.k_distances)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)


def _densities(distances: Floats, neighbors: Ints, k_distances: Floats) -> Floats:
    reaches = np.empty(len(neighbors))
    mean_reaches(distances, neighbors, k_distances, reaches)
    return 1 / (reaches + _LEAST_REACH)


def _means(neighbors: Ints, values: Floats) -> Floats:
    means = np.empty(len(neighbors))
    neighbor_means(neighbors, values, means)
    return means
