"""The coordinates that a tree works in, and how far its distances can be from the reported ones.

A vector is mapped to the unit sphere or divided by the divisors, then centred, scaled by a power of two and
rounded, usually to float32. Rounding moves a point x by a share of |x|, and |x| <= |query| + distance, so the error
in a distance is a share of the distance itself (`growth`) plus a `slack` that depends on the query alone. Outliers
therefore cost other points nothing.
"""

import math
from typing import NamedTuple

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import (
    COSINE,
    DOT,
    EARTH_RADIUS,
    EUCLIDEAN,
    HAVERSINE,
    MINKOWSKI,
    RADIANS,
    Metric,
    inverse_length,
)
from knnd.kernels.simd import LANES, Vector
from knnd.model.arrays import Floats, Ints

LARGEST_COORDINATE = 2.0**50  # The squares of 65,536 of these still add up in float32.
LARGEST_KEY = 3e38


class Transform(NamedTuple):
    """The map into a tree's coordinates, and the bounds on the rounding error that it brings."""

    centre: Floats  # float64
    scale: float
    norm: int  # A kind of metric; EUCLIDEAN on the sphere.
    growth: float
    slack_per_length: float
    least_slack: float


def for_nearest(transform: Transform, metric: Metric) -> Transform:
    """The transform by which to search a tree of boxes: EUCLIDEAN, where that spares powers and costs few candidates.

    In d dimensions the ratio of the 2-norm to the p-norm lies between 1 and d ** (1/2 - 1/p). So it is within a factor
    of their geometric mean, and that factor counts as one more error.
    """
    dimension = len(transform.centre)
    if metric.kind != MINKOWSKI:
        return transform._replace(norm=EUCLIDEAN) if dimension == 1 and metric.kind != DOT else transform
    spread = abs(0.5 - 1 / metric.p) * math.log2(dimension)
    if spread * dimension > 1:  # There could be more than twice the candidates.
        return transform
    return transform._replace(norm=EUCLIDEAN, growth=transform.growth * 2 ** (spread / 2))


@inline
def place(metric: Metric, transform: Transform, vector: Floats, out: Floats, at: int, step: int) -> float:
    """Write the vector's coordinates to out[at::step], cut to LARGEST_COORDINATE. Returns the largest, uncut."""
    factor, sphere = 1.0, (0.0, 0.0, 0.0)
    if metric.kind == COSINE:
        factor = inverse_length(metric, vector)
    elif metric.kind == HAVERSINE:
        latitude, longitude = vector[0] * RADIANS, vector[1] * RADIANS
        ring = math.cos(latitude)
        sphere = (ring * math.cos(longitude), ring * math.sin(longitude), math.sin(latitude))
    largest = 0.0
    for axis in range(len(transform.centre)):
        value = sphere[axis] if metric.kind == HAVERSINE else vector[axis] * factor
        if len(metric.divisors):
            value /= metric.divisors[axis]
        value = (value - transform.centre[axis]) * transform.scale
        largest = max(largest, abs(value))
        out[at + axis * step] = min(max(value, -LARGEST_COORDINATE), LARGEST_COORDINATE)
    return largest


@kernel
def place_rows(metric: Metric, transform: Transform, vectors: Floats, rows: Ints, points: Floats) -> float:
    """Fill flat `points` with blocks of LANES points, one axis after another. Returns the largest coordinate."""
    keep_loops_rolled()
    largest, block_size = 0.0, len(transform.centre) * LANES
    for i in range(len(rows)):
        at = i // LANES * block_size + i % LANES
        largest = max(largest, place(metric, transform, vectors[rows[i]], points, at, LANES))
    return largest


@inline
def place_query(metric: Metric, transform: Transform, query: Floats, point: Floats) -> float:
    """Write the query's coordinates to `point`, and return its slack."""
    if place(metric, transform, query, point, 0, 1) > LARGEST_COORDINATE:
        return math.inf
    is_round = transform.norm == EUCLIDEAN or transform.norm == DOT
    length = 0.0
    for axis in range(len(transform.centre)):
        size = abs(point[axis] * 1.0)
        length += size * size if is_round else size
    return transform.least_slack + transform.slack_per_length * (math.sqrt(length) if is_round else length)


@inline
def limit_from_bound(metric: Metric, transform: Transform, slack: float, bound: float) -> float:
    """Turn a bound on distances into a limit on keys.

    No point whose reported distance is within `bound` has a larger key.
    """
    if metric.kind == DOT:
        return min(max(bound * transform.scale**2, -LARGEST_KEY) + slack, LARGEST_KEY)
    bound = max(bound, 0.0)
    if metric.kind == COSINE:
        bound = math.sqrt(2 * bound)
    elif metric.kind == HAVERSINE:
        bound = 2 * math.sin(bound / (2 * EARTH_RADIUS)) if bound < math.pi * EARTH_RADIUS else 2.0
    elif metric.kind == MINKOWSKI and transform.norm == EUCLIDEAN and bound < math.inf:
        bound *= math.pow(len(transform.centre), (0.5 - 1 / metric.p) / 2)  # See `for_nearest`.
    return _as_limit(transform, bound * transform.scale * transform.growth + slack)


@inline
def limit_from_key(transform: Transform, slack: float, key: float) -> float:
    """Widen a key by the rounding error. No point that is as near as one with this key has a larger key."""
    root = math.sqrt(key) if transform.norm == EUCLIDEAN else key
    return _as_limit(transform, root * (transform.growth * transform.growth) + slack * (transform.growth + 1))


@inline
def limits_from_keys(transform: Transform, slacks: Vector, keys: Vector) -> Vector:
    """`limit_from_key` for a query in each lane, under EUCLIDEAN. A limit may be infinite."""
    roots = simd.square_root(keys) * (transform.growth * transform.growth) + slacks * (transform.growth + 1)
    return roots * roots


@inline
def _as_limit(transform: Transform, root: float) -> float:
    return min(root * root if transform.norm == EUCLIDEAN else root, LARGEST_KEY)
