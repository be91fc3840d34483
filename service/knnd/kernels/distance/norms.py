"""Fast, inexact distances for trees: keys from one point to 16 others, or to 16 boxes, at once.

A key grows with the distance: it is the squared distance under EUCLIDEAN, and the distance itself otherwise.
"""

import math

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.distance.metrics import CHEBYSHEV, DOT, EUCLIDEAN, MANHATTAN
from knnd.kernels.simd import LANES, Vector
from knnd.model.arrays import Floats

MINKOWSKI_ERROR = 1e-4  # Relative. `_log2` is within 2e-6 and `_exp2` within 4e-6 of the truth, before rounding.
_LN2 = math.log(2)
_ROOT_HALF_BITS = 0x3F3504F3


@inline
def keys_to(norm: int, p: float, point: Floats, blocks: Floats, at: int, upper: int) -> Vector:
    """The keys from `point` to the 16 points of a block or, unless `upper` is 0, to its 16 boxes.

    A block starts at `at`. For boxes it holds the lower corners, and the upper ones lie `upper` further on.
    """
    if norm != EUCLIDEAN:
        return _other_keys(norm, p, point, blocks, at, upper)
    gaps = _gaps(point, 0, blocks, at, upper)
    keys, singly = gaps * gaps, (len(point) - 1) % 4 + 1
    for axis in range(1, singly):
        gaps = _gaps(point, axis, blocks, at, upper)
        keys = simd.multiply_add(gaps, gaps, keys)
    for axis in range(singly, len(point), 4):  # Four are summed apart, so that they need not wait for the total.
        first, second = _gaps(point, axis, blocks, at, upper), _gaps(point, axis + 1, blocks, at, upper)
        third, fourth = _gaps(point, axis + 2, blocks, at, upper), _gaps(point, axis + 3, blocks, at, upper)
        pair = simd.multiply_add(second, second, first * first)
        keys += simd.multiply_add(fourth, fourth, simd.multiply_add(third, third, pair))
    return keys


@inline
def _gaps(point: Floats, axis: int, blocks: Floats, at: int, upper: int) -> Vector:
    nearest, value = simd.load(blocks, at + axis * LANES), point[np.uint64(axis)]
    if upper:
        nearest = simd.minimum(simd.maximum(nearest, value), simd.load(blocks, at + axis * LANES + upper))
    return nearest - value


@inner
def _other_keys(norm: int, p: float, point: Floats, blocks: Floats, at: int, upper: int) -> Vector:
    keep_loops_rolled()
    keep_out_of_line()
    keys = simd.convert(simd.splat(0.0), blocks.dtype)
    if norm == DOT:
        if upper:
            return keys - np.inf
        for axis in range(len(point)):
            keys -= simd.load(blocks, at + axis * LANES) * point[axis]
        return keys
    if norm == MANHATTAN:
        for axis in range(len(point)):
            keys += simd.absolute(_gaps(point, axis, blocks, at, upper))
        return keys
    for axis in range(len(point)):
        keys = simd.maximum(keys, simd.absolute(_gaps(point, axis, blocks, at, upper)))
    if norm == CHEBYSHEV:
        return keys
    # Powers of shares of the widest gap cannot overflow.
    widest, powers = simd.where(keys > 0, keys, 1), simd.splat(np.float32(0))
    for axis in range(len(point)):
        powers += _power(simd.convert(simd.absolute(_gaps(point, axis, blocks, at, upper)) / widest, np.float32), p)
    return keys * simd.convert(_exp2(_log2(powers) * (1 / p)), blocks.dtype)


@inline
def _power(shares: Vector, p: float) -> Vector:
    if p == 3 or p == 4:
        return shares * shares * (shares if p == 3 else shares * shares)
    return _exp2(_log2(shares) * min(p, 1e30))


@inline
def _log2(values: Vector) -> Vector:
    """An approximate base-2 logarithm.

    The series of atanh, on a mantissa within a factor of root 2 of 1. Exactly 0 at 1, and -127 at 0.
    """
    words = simd.reinterpret(values, np.int32)
    exponents = (words - _ROOT_HALF_BITS) >> 23
    mantissas = simd.reinterpret(words - (exponents << 23), np.float32)
    ratio = (mantissas - 1) / (mantissas + 1)
    square = ratio * ratio
    series = simd.multiply_add(simd.multiply_add(square, 2 / 5 / _LN2, 2 / 3 / _LN2), square, 2 / _LN2)
    return simd.multiply_add(series, ratio, simd.convert(exponents, np.float32))


@inline
def _exp2(values: Vector) -> Vector:
    """An approximate power of two. Taylor's series around the nearest whole power. Never below 2 ** -100."""
    values = simd.maximum(values, -100)
    whole = simd.rounded(values)
    rest = (values - whole) * _LN2
    series = simd.multiply_add(simd.multiply_add(simd.multiply_add(rest, 1 / 120, 1 / 24), rest, 1 / 6), rest, 1 / 2)
    series = simd.multiply_add(simd.multiply_add(series, rest, 1), rest, 1)
    return series * simd.reinterpret((simd.convert(whole, np.int32) + 127) << 23, np.float32)
