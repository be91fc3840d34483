"""Scalar quantisation: vectors as small integers, and the lower bounds on distances that follow from them.

A vector is centred and scaled so that the points have about unit length, and rounded to multiples of a scale of its
own. Those multiples are its *codes*, of 8 or 4 bits, and its *error* is how far rounding moved it. The *score* of a
point and a query estimates their squared distance (under dot, minus twice their product), and by the triangle
inequality the true distance is at least that between the rounded vectors less both errors.

Scores are float32, and their own rounding is at most 16 * 2**-24 * (|x| + |q|)**2. As a distance that is at most (|x| +
|q|) / 1024, so each error includes that share of its vector's length, and the bounds need no other slack.
"""

import math
from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, kernel
from knnd.kernels.distance.metrics import COSINE, DOT, Metric, inverse_length
from knnd.kernels.quantized.byte_products import (
    STEP,
    STRETCH,
    ZERO_4BIT,
    ZERO_8BIT,
    group_pair,
    products_4bit,
    products_8bit,
)
from knnd.kernels.simd import LANES
from knnd.model.arrays import Bytes, Floats, Ints

SCALE, BIAS, ERROR, SUM = range(4)

# By Cauchy-Schwarz, a partial sum of products is below 2**15 if both factors have a length of at most 181.
# It covers 64 coordinates, so rounding can lengthen them by 4.
_PARTIAL_LENGTH = 176.9
WILD_SQUARE = 1e24  # Past this, float32 scores could overflow: such a vector gets no code and an infinite error.
_NO_BOUND = -1e300
_LEAST_ERROR = 1e-15  # Covers whatever underflows in float32.
_RATIO_8BIT, _RATIO_4BIT = 64, 8  # Under dot, errors are raised to at least the length divided by this.


class Quantizer(NamedTuple):
    """How vectors are centred and scaled before they are rounded.

    x becomes (x - centre) * weights, after it is brought to unit length under cosine.
    """

    centre: Floats
    weights: Floats  # One over `unit` and the divisor.
    unit: float
    least_error: float  # Covers the rounding of that step, and of the reported distance.


class QuantizedVectors(NamedTuple):
    """Quantised vectors, a row for each.

    8-bit codes run from -63 to 63, and 4-bit ones from -8 to 7. Queries are always 8-bit.
    """

    values: Bytes
    terms: Floats  # float32: SCALE, BIAS (the squared length less the squared error), ERROR, SUM of the codes.
    is_4bit: bool


class QuantizedQuery(NamedTuple):
    """One row of `QuantizedVectors`, ready to be scored against many points."""

    values: Bytes
    factor: float
    bias: float
    error: float
    total: np.int32
    is_dot: bool


@kernel
def quantize(
    metric: Metric,
    quantizer: Quantizer,
    vectors: Floats,
    rows: Ints,
    are_queries: bool,
    codes: QuantizedVectors,
    moved: Floats,
) -> None:
    """Fill `codes` from the given rows of `vectors`.

    `moved` is a float32 buffer for a vector, padded with zeros to a multiple of STEP.
    """
    is_dot_query = are_queries and metric.kind == DOT  # Not centred, so that its length does not matter.
    for place, row in enumerate(rows):
        vector, terms = vectors[row], codes.terms[place]
        move(metric, quantizer, vector, not is_dot_query, moved)
        fitted = _scale_of(moved, codes.is_4bit)
        is_wild = math.isinf(fitted)
        scale = _LEAST_ERROR if is_wild else fitted
        if is_wild:
            moved[:] = 0
        length, error, terms[SUM] = _round(moved, scale, codes.is_4bit, codes.values[place])
        error += length / 1024 + _LEAST_ERROR + (0.0 if is_dot_query else quantizer.least_error)
        terms[SCALE], terms[BIAS] = scale, WILD_SQUARE if is_wild else length**2 - error**2
        if metric.kind == DOT:
            error = max(error, length / (_RATIO_4BIT if codes.is_4bit else _RATIO_8BIT))
        terms[ERROR] = math.inf if is_wild else error * 1.002  # The sums of squares are float32 too.
        if is_dot_query and not is_wild:
            terms[BIAS] = -2 * _product(vector, quantizer.centre) / quantizer.unit**2


@inline
def move(metric: Metric, quantizer: Quantizer, vector: Floats, is_centred: bool, moved: Floats) -> None:
    """Write the vector to `moved` in the quantizer's units."""
    factor = inverse_length(metric, vector) if metric.kind == COSINE else 1.0
    for axis in range(len(vector)):
        moved[axis] = (vector[axis] * factor - (quantizer.centre[axis] if is_centred else 0)) * quantizer.weights[axis]


@inline
def _product(vector: Floats, centre: Floats) -> float:
    product = 0.0
    for axis in range(len(vector)):
        product += vector[axis] * centre[axis]
    return product


@inline
def _scale_of(moved: Floats, is_4bit: bool) -> float:
    """The smallest scale at which the vector's codes fit their range. Infinite if it is too long to quantise."""
    highest = lowest = simd.splat(np.float32(0))
    longest = np.float32(0)
    for start in range(0, len(moved), STRETCH):
        squares = simd.splat(np.float32(0))
        for at in range(start, min(start + STRETCH, len(moved)), LANES):
            values = simd.load(moved, at)
            highest, lowest = simd.maximum(highest, values), simd.minimum(lowest, values)
            squares += values * values
        whole = simd.total(squares)
        if not whole < WILD_SQUARE:
            return math.inf
        first_pairs = simd.total(simd.where(simd.lanes_of(0x3333), squares, 0))
        longest = max(longest, first_pairs, whole - first_pairs)
    high, low = simd.largest(highest), -simd.smallest(lowest)
    if is_4bit:
        return float(max(high / 7.49, low / 8.49, _LEAST_ERROR))
    return float(max(max(high, low) / 63.49, math.sqrt(longest) / _PARTIAL_LENGTH, _LEAST_ERROR))


@inline
def _round(moved: Floats, scale: float, is_4bit: bool, target: Bytes) -> tuple[float, float, float]:
    """Write a vector's codes to `target`.

    Returns the length of the rounded vector, its distance from `moved`, and the sum of its codes.
    """
    squares, total = simd.splat(np.int32(0)), simd.splat(np.int32(0))
    misses, inverse = simd.splat(np.float32(0)), np.float32(1 / scale)
    for at in range(0, len(moved), LANES):
        exact = simd.load(moved, at) * inverse
        nearest = simd.rounded(exact)
        codes = simd.convert(nearest, np.int32)
        squares, total, misses = squares + codes * codes, total + codes, misses + (exact - nearest) * (exact - nearest)
        stored, place = simd.convert(codes + (ZERO_4BIT if is_4bit else ZERO_8BIT), np.uint8), at
        if is_4bit:
            place = at // STEP * (STEP // 2) + at % (STEP // 2)
            if at % STEP >= STEP // 2:
                stored = stored << 4 | simd.load(target, place)
        simd.store(target, place, stored)
    return scale * math.sqrt(float(simd.total(squares))), scale * math.sqrt(simd.total(misses)), simd.total(total)


@inline
def query_of(queries: QuantizedVectors, index: int, is_dot: bool) -> QuantizedQuery:
    terms = queries.terms[index]
    factor = np.float32(-2) * terms[SCALE]
    return QuantizedQuery(queries.values[index], factor, terms[BIAS], terms[ERROR], np.int32(terms[SUM]), is_dot)


@inline
def scores_of(codes: QuantizedVectors, nodes: Ints, at: int, query: QuantizedQuery) -> simd.Vector:
    """The query's scores with nodes[at : at + GROUP], all of which must exist."""
    if codes.is_4bit:
        products = products_4bit(codes.values, nodes, at, query.values) - ZERO_4BIT * query.total
    else:
        products = products_8bit(codes.values, nodes, at, query.values) - ZERO_8BIT * query.total
    scales, biases = group_pair(codes.terms, nodes, at)
    biases = biases * np.float32(not query.is_dot) + query.bias
    return simd.convert(products, np.float32) * (scales * query.factor) + biases


@inline
def prefetch_code(codes: QuantizedVectors, node: int) -> None:
    width = codes.values.shape[1]
    simd.prefetch(codes.terms, 4 * node)
    start, at = np.int64(node) * width, 0
    while at < width:  # Rows are multiples of 32 bytes in an aligned array, so this reaches every line.
        simd.prefetch(codes.values, start + at)
        at += 64


class ScoreUnits(NamedTuple):
    """How scores turn into distances in the units that are reported."""

    kind: int
    unit: float
    trust: float  # The share of each error that is allowed for: 1 for a proof, less for a likely bound.


@inline
def _dot_slope(codes: QuantizedVectors, error: float) -> float:
    """Under dot, how far a score may be off for each unit of a point's error.

    |x.q - x'.q'| <= |x - x'| |q| + |x'| |q - q'|, and each length is bounded by its vector's error.
    """
    return 2 * error * (_RATIO_8BIT + 1 + (_RATIO_4BIT if codes.is_4bit else _RATIO_8BIT))


@inline
def least_distance(units: ScoreUnits, codes: QuantizedVectors, node: int, score: float, query_error: float) -> float:
    """A lower bound on the reported distance between a node and a query, given their score."""
    error, query_error = units.trust * float(codes.terms[node, ERROR]), float(query_error)
    if units.kind == DOT:
        least = (score - error * _dot_slope(codes, query_error)) * (units.unit**2 / 2)
        return least if least > _NO_BOUND else _NO_BOUND
    query_error *= units.trust
    least = (math.sqrt(score + error**2 + query_error**2) - error - query_error) * units.unit
    return 0.0 if not least > 0 else least**2 / 2 if units.kind == COSINE else least


@inline
def threshold_of(
    units: ScoreUnits, codes: QuantizedVectors, bound: float, query_error: float
) -> tuple[np.float32, np.float32]:
    """Turn a query's bound into a test on scores that needs no square root.

    (slope, ceiling): a point is beyond `bound` if score - slope * error > ceiling. Never true of a NaN.
    """
    if units.kind == DOT:
        return np.float32(units.trust * _dot_slope(codes, query_error)), np.float32(2 * bound / units.unit**2)
    limit = (math.sqrt(2 * bound) if units.kind == COSINE else bound) / units.unit
    error = units.trust * query_error
    return np.float32(2 * units.trust * (limit + error)), np.float32(limit * (limit + 2 * error))
