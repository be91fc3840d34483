"""The two passes over neighbour lists that local outlier factors take. Each list is a row of a matrix."""

import numpy as np

from knnd.kernels.compiler.jit import kernel
from knnd.model.arrays import Floats, Ints


@kernel
def mean_reaches(distances: Floats, neighbors: Ints, k_distances: Floats, means: Floats) -> None:
    """The mean of each list's distances, each raised to at least that neighbour's own k-th distance."""
    for query in range(len(means)):
        total = 0.0
        for rank in range(neighbors.shape[1]):
            total += max(distances[query, rank], k_distances[np.uint64(neighbors[query, rank])])
        means[query] = total / neighbors.shape[1]


@kernel
def neighbor_means(neighbors: Ints, values: Floats, means: Floats) -> None:
    """The mean of the values of each list's neighbours."""
    for query in range(len(means)):
        total = 0.0
        for rank in range(neighbors.shape[1]):
            total += values[np.uint64(neighbors[query, rank])]
        means[query] = total / neighbors.shape[1]
