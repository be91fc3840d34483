"""The reported distance from a point that meets many queries, under EUCLIDEAN, COSINE or DOT."""

import math

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline
from knnd.kernels.distance.metrics import COSINE, DOT, EUCLIDEAN, Metric, PreparedQuery, fold, prepare_query
from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats


@inline
def widen(metric: Metric, vector: Floats, point: Floats) -> None:
    """Fill the float64 `point` with the vector as `distance` uses it."""
    factor, whole = prepare_query(metric, vector).factor, len(vector) & -LANES
    for at in range(0, whole, LANES):
        simd.store(point, at, simd.convert(simd.load(vector, at), np.float64) * factor)
    for axis in range(whole, len(vector)):
        point[axis] = vector[axis] * factor


@inline
def distance_from(metric: Metric, point: Floats, query: PreparedQuery) -> float:
    """`distance` to the last bit, from what `widen` made."""
    if metric.kind == EUCLIDEAN:
        # The factor is 1. As the compiler cannot know that, the CPU's multipliers take over the subtractions.
        return math.sqrt(fold(EUCLIDEAN, metric.divisors, point, query.vector, query.factor, 1.0))
    if metric.kind == COSINE:
        return 0.5 * fold(COSINE, metric.divisors, point, query.vector, 1.0, query.factor)
    return 0.0 - fold(DOT, metric.divisors, point, query.vector, 1.0, 1.0)
