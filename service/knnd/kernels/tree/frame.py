"""The coordinates that a tree works in, and how far its distances can be from the reported ones.

A vector is mapped to the unit sphere or divided by the divisors, then centred, scaled by a power of two and
rounded, usually to float32. Rounding moves a point x by a share of |x|, and |x| <= |query| + distance, so the error
in a distance is a share of the distance itself (`growth`) plus a `slack` that depends on the query alone. Outliers
therefore cost other points nothing.
"""

import math
from typing import NamedTuple

from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import (
    COSINE,
    DOT,
    EARTH_RADIUS,
    EUCLIDEAN,
    HAVERSINE,
    RADIANS,
    Metric,
    inverse_length,
)
from knnd.kernels.simd.simd import LANES
from knnd.model.arrays import Floats, Ints

LARGEST_COORDINATE = 2.0**50  # The squares of 65,536 of these still add up in float32.
LARGEST_KEY = 3e38


class Frame(NamedTuple):
    centre: Floats  # float64
    scale: float
    norm: int  # A kind of metric; EUCLIDEAN on the sphere.
    growth: float
    slack_per_length: float
    least_slack: float


@inline
def place(metric: Metric, frame: Frame, vector: Floats, out: Floats, at: int, step: int) -> float:
    """Write the vector's coordinates to out[at::step], cut to LARGEST_COORDINATE. Returns the largest, uncut."""
    factor, sphere = 1.0, (0.0, 0.0, 0.0)
    if metric.kind == COSINE:
        factor = inverse_length(metric, vector)
    elif metric.kind == HAVERSINE:
        latitude, longitude = vector[0] * RADIANS, vector[1] * RADIANS
        ring = math.cos(latitude)
        sphere = (ring * math.cos(longitude), ring * math.sin(longitude), math.sin(latitude))
    largest = 0.0
    for axis in range(len(frame.centre)):
        value = sphere[axis] if metric.kind == HAVERSINE else vector[axis] * factor
        if len(metric.divisors):
            value /= metric.divisors[axis]
        value = (value - frame.centre[axis]) * frame.scale
        largest = max(largest, abs(value))
        out[at + axis * step] = min(max(value, -LARGEST_COORDINATE), LARGEST_COORDINATE)
    return largest


@kernel
def place_rows(metric: Metric, frame: Frame, vectors: Floats, rows: Ints, points: Floats) -> float:
    """Fill flat `points` with blocks of LANES points, one axis after another. Returns the largest coordinate."""
    keep_loops_rolled()
    largest, block_size = 0.0, len(frame.centre) * LANES
    for i in range(len(rows)):
        at = i // LANES * block_size + i % LANES
        largest = max(largest, place(metric, frame, vectors[rows[i]], points, at, LANES))
    return largest


@inline
def place_query(metric: Metric, frame: Frame, query: Floats, point: Floats) -> float:
    """Write the query's coordinates to `point`, and return its slack."""
    if place(metric, frame, query, point, 0, 1) > LARGEST_COORDINATE:
        return math.inf
    is_round = frame.norm == EUCLIDEAN or frame.norm == DOT
    length = 0.0
    for axis in range(len(frame.centre)):
        size = abs(point[axis] * 1.0)
        length += size * size if is_round else size
    return frame.least_slack + frame.slack_per_length * (math.sqrt(length) if is_round else length)


@inline
def limit_from_reach(metric: Metric, frame: Frame, slack: float, reach: float) -> float:
    """No point whose reported distance is within `reach` has a larger key."""
    if metric.kind == DOT:
        return min(max(reach * frame.scale**2, -LARGEST_KEY) + slack, LARGEST_KEY)
    reach = max(reach, 0.0)
    if metric.kind == COSINE:
        reach = math.sqrt(2 * reach)
    elif metric.kind == HAVERSINE:
        reach = 2 * math.sin(reach / (2 * EARTH_RADIUS)) if reach < math.pi * EARTH_RADIUS else 2.0
    return _as_limit(frame, reach * frame.scale * frame.growth + slack)


@inline
def limit_from_key(frame: Frame, slack: float, key: float) -> float:
    """No point that is as near as one with this key has a larger key."""
    root = math.sqrt(key) if frame.norm == EUCLIDEAN else key
    return _as_limit(frame, root * (frame.growth * frame.growth) + slack * (frame.growth + 1))


@inline
def _as_limit(frame: Frame, root: float) -> float:
    return min(root * root if frame.norm == EUCLIDEAN else root, LARGEST_KEY)
