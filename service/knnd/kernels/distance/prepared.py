"""The reported distance between two vectors that each meet many others."""

from knnd.kernels.compiler.jit import inline
from knnd.kernels.distance.metrics import COSINE, Metric, PreparedQuery, distance, fold


@inline
def distance_between(metric: Metric, query: PreparedQuery, point: PreparedQuery) -> float:
    """`distance` to the last bit, without measuring the point's length again."""
    if metric.kind == COSINE:
        return 0.5 * fold(COSINE, metric.divisors, point.vector, query.vector, point.factor, query.factor)
    return distance(metric, query, point.vector)
