"""The one function that reports distances.

Search structures only find candidates. `distance` measures them, in float64, from the vectors as written, and adds in
one fixed order, so a pair of vectors has the same distance in every structure.
"""

import math
from typing import NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.model.arrays import Floats

_NAMES = ("euclidean", "manhattan", "chebyshev", "minkowski", "dot", "cosine", "haversine")
KINDS = {name: kind for kind, name in enumerate(_NAMES)}
EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, DOT, COSINE, HAVERSINE = KINDS.values()

EARTH_RADIUS = 6_371_008.8
RADIANS = math.pi / 180
_SAFE_SUM = 1e-250  # In a larger sum, terms that underflowed do not matter.
_BOOST = 2.0**600
_SINE_TERMS = np.array([(-1) ** n / math.factorial(2 * n + 1) for n in range(12)])
_ARCSINE_TERMS = np.array([math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(12)])
_SHORT_ARC = 0.05  # The haversine of about 2,900 km. Up to here, the arcsine's further terms round away.


class Metric(NamedTuple):
    """An index's metric as kernels take it. `kind` is one of KINDS, and `p` counts only under MINKOWSKI."""

    kind: int
    p: float
    divisors: Floats  # float64; empty if there are none.


class PreparedQuery(NamedTuple):
    """A query, with the work that all of its distances share."""

    vector: Floats
    factor: float  # Cosine: one over the length. Haversine: the cosine of the latitude.


@inline
def prepare_query(metric: Metric, vector: Floats) -> PreparedQuery:
    if metric.kind == COSINE:
        return PreparedQuery(vector, inverse_length(metric, vector))
    return PreparedQuery(vector, _cosine(vector[0]) if metric.kind == HAVERSINE else 1.0)


@inline
def distance(metric: Metric, prepared: PreparedQuery, vector: Floats) -> float:
    """The distance that is reported between a query and a stored vector."""
    if metric.kind == EUCLIDEAN:
        return math.sqrt(fold(EUCLIDEAN, metric.divisors, vector, prepared.vector, 1.0, 1.0))
    return _other_distance(metric, prepared, vector)


@inline
def goes_by_fours(metric: Metric, dimension: int) -> bool:
    """Whether `four_distances` applies."""
    return metric.kind == EUCLIDEAN and dimension < simd.LANES and len(metric.divisors) == 0


@inline
def four_distances(query: Floats, vectors: Floats, rows: tuple[int, int, int, int]) -> simd.Vector:
    """The `distance` of four rows, to the last bit. Short vectors gain by sharing the last sums and the root."""
    size = len(query)
    first = second = third = fourth = simd.splat_lanes(0.0, 4)
    for at in range(0, size, 4):
        rest = size - at
        values = simd.load_four(query, at, rest)
        first = _add_squares(first, simd.load_four(vectors, rows[0] * size + at, rest), values)
        second = _add_squares(second, simd.load_four(vectors, rows[1] * size + at, rest), values)
        third = _add_squares(third, simd.load_four(vectors, rows[2] * size + at, rest), values)
        fourth = _add_squares(fourth, simd.load_four(vectors, rows[3] * size + at, rest), values)
    return simd.square_root(simd.totals(first, second, third, fourth))


@inline
def _add_squares(so_far: simd.Vector, left: simd.Vector, right: simd.Vector) -> simd.Vector:
    return _accumulate(EUCLIDEAN, so_far, _term(EUCLIDEAN, left, right, 1.0, 1.0))


@inline
def is_plainly_beyond(metric: Metric, prepared: PreparedQuery, vector: Floats, bound: float) -> bool:
    """Whether a cheap test shows that the vector is beyond `bound`. Only the costly metrics have one."""
    if metric.kind == HAVERSINE:
        return bool(abs(vector[0] - prepared.vector[0]) * (RADIANS * EARTH_RADIUS * 0.999999) > bound + 1e-100)
    if metric.kind == MINKOWSKI:
        return fold(CHEBYSHEV, metric.divisors, vector, prepared.vector, 1.0, 1.0) * 0.999999 > bound
    return False


@inner
def inverse_length(metric: Metric, vector: Floats) -> float:
    """One over the vector's Euclidean length, even where its squares would underflow."""
    keep_loops_rolled()
    keep_out_of_line()
    square = fold(DOT, metric.divisors, vector, vector, 1.0, 1.0)
    if square > _SAFE_SUM:
        return 1 / math.sqrt(square)
    square = 0.0
    for value in vector:
        square += (value * _BOOST) ** 2
    return _BOOST / math.sqrt(square)


@inner
def _other_distance(metric: Metric, prepared: PreparedQuery, vector: Floats) -> float:
    """The distance under every metric but EUCLIDEAN, kept out of line so that the usual loop stays small."""
    keep_loops_rolled()
    keep_out_of_line()
    kind, divisors, query = metric.kind, metric.divisors, prepared.vector
    if kind == HAVERSINE:
        return _great_circle(prepared, vector)
    if kind == COSINE:
        return 0.5 * fold(COSINE, divisors, vector, query, inverse_length(metric, vector), prepared.factor)
    if kind == DOT:
        return 0.0 - fold(DOT, divisors, vector, query, 1.0, 1.0)
    if kind == MANHATTAN:
        return fold(MANHATTAN, divisors, vector, query, 1.0, 1.0)
    powers = _sum_of_powers(metric, vector, query, 1.0) if kind == MINKOWSKI else 0.0
    if _SAFE_SUM < powers < math.inf:
        return math.pow(powers, 1 / metric.p)
    widest = fold(CHEBYSHEV, divisors, vector, query, 1.0, 1.0)
    if kind == CHEBYSHEV or widest == 0:
        return widest
    return widest * math.pow(_sum_of_powers(metric, vector, query, widest), 1 / metric.p)


@inline
def fold(kind: int, divisors: Floats, left: Floats, right: Floats, left_factor: float, right_factor: float) -> float:
    """Combine the coordinates 16 at a time and then 4 at a time. `kind` is a constant, so one branch remains."""
    size, result = len(left), 0.0
    whole, scaled = size & -simd.LANES, kind < DOT and len(divisors) > 0
    if whole:
        wide = simd.splat(0.0)
        for at in range(0, whole, simd.LANES):
            term = _term(kind, simd.load(left, at), simd.load(right, at), left_factor, right_factor)
            if scaled:
                term /= simd.convert(simd.load(divisors, at), np.float64)
            wide = _accumulate(kind, wide, term)
        result = simd.largest(wide) if kind == CHEBYSHEV else simd.total(wide)
    narrow = simd.splat_lanes(0.0, 4)
    for at in range(whole, size, 4):
        rest = size - at
        term = _term(kind, simd.load_four(left, at, rest), simd.load_four(right, at, rest), left_factor, right_factor)
        if scaled:
            units = simd.convert(simd.load_four(divisors, at, rest), np.float64)
            term /= simd.where(units > 0, units, 1.0)
        narrow = _accumulate(kind, narrow, term)
    return float(max(result, simd.largest(narrow)) if kind == CHEBYSHEV else result + simd.total(narrow))


@inline
def _term(kind: int, left: simd.Vector, right: simd.Vector, left_factor: float, right_factor: float) -> simd.Vector:
    first, second = simd.convert(left, np.float64), simd.convert(right, np.float64) * right_factor
    if kind == EUCLIDEAN:  # Its factors are 1, so fusing changes no bit.
        return simd.multiply_add(first, left_factor, second * -1)
    return first * left_factor * second if kind == DOT else first * left_factor - second


@inline
def _accumulate(kind: int, so_far: simd.Vector, term: simd.Vector) -> simd.Vector:
    if kind == CHEBYSHEV:
        return simd.maximum(so_far, simd.absolute(term))
    if kind == MANHATTAN:
        return so_far + simd.absolute(term)
    return so_far + (term if kind == DOT else term * term)


@inline
def _sum_of_powers(metric: Metric, left: Floats, right: Floats, unit: float) -> float:
    powers, whole_p = 0.0, int(min(metric.p, 8.0))
    for axis in range(len(left)):
        gap = float(abs(np.float64(left[axis]) - right[axis]))
        gap = (gap / metric.divisors[axis] if len(metric.divisors) else gap) / unit
        powers += gap**whole_p if whole_p == metric.p else math.pow(gap, metric.p)
    return powers


@inline
def _great_circle(prepared: PreparedQuery, place: Floats) -> float:
    """Metres along the Earth's surface, by the haversine formula (Sinnott, "Virtues of the Haversine", 1984).

    Past a quarter turn it is applied to the antipode, where it is accurate.
    """
    latitude, other_latitude = float(place[0]), float(prepared.vector[0])
    turn = float(place[1] - prepared.vector[1])
    half_turn, cosines = (turn - 360 * np.rint(turn * (1 / 360))) / 2, _cosine(latitude) * prepared.factor
    near = _sine((latitude - other_latitude) / 2) ** 2 + cosines * _sine(half_turn) ** 2
    if near <= _SHORT_ARC:
        return 2 * EARTH_RADIUS * math.sqrt(near) * _series(_ARCSINE_TERMS, near)
    if near <= 0.5:
        return 2 * EARTH_RADIUS * math.asin(math.sqrt(near))
    far = _sine((latitude + other_latitude) / 2) ** 2 + cosines * _cosine(half_turn) ** 2
    return 2 * EARTH_RADIUS * math.acos(math.sqrt(far))


@inline
def _sine(degrees: float) -> float:
    """The sine of up to 90 degrees either way. As accurate as libm's, which takes several times as long."""
    angle = degrees * RADIANS
    return angle * _series(_SINE_TERMS, angle * angle)


@inline
def _cosine(degrees: float) -> float:
    return _sine(90 - abs(degrees))


@inline
def _series(terms: Floats, value: float) -> float:
    """Sum a power series: twelve terms in two interleaved chains, or four where the others would round away."""
    square = value * value
    if value < 1e-4:
        return float(terms[0] + (terms[1] * value + (terms[2] + terms[3] * value) * square))
    even, odd = terms[10], terms[11]
    for power in (8, 6, 4, 2, 0):
        even, odd = even * square + terms[power], odd * square + terms[power + 1]
    return float(even + odd * value)
