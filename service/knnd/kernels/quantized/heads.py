"""Heads: short vectors that are never further apart than the vectors that they stand for.

A vector's *head* is its coordinates along a few orthonormal axes, and then the length of the rest. By Pythagoras and
the triangle inequality, the distance between two heads is a lower bound. Any axes give a true bound, and the principal
ones give a tight one.

Rounding is covered as follows, with u = 2**-24, d dimensions and h axes. A coordinate of a head is two float32 sums of
d / 2 products of rounded factors, so it is within (d / 2 + 8) u |x| of the truth, and all h together are within e |x|,
where e = (d / 2 + 8) u sqrt(h). The squared rest is |x|**2 less their squares, so it is within D = (2 + e) e |x|**2,
and its root r within D / max(r, sqrt(D)). A head's *slack* is the sum of the two, and a hundredth more.
"""

import math

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, kernel
from knnd.kernels.distance.metrics import Metric
from knnd.kernels.quantized.codes import WILD_SQUARE, Quantizer, move
from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats, Ints

HEAD_STEP = 2 * LANES  # A head's length is a multiple of this.


@kernel
def project(
    metric: Metric,
    quantizer: Quantizer,
    axes: Floats,
    vectors: Floats,
    rows: Ints,
    heads: Floats,
    slacks: Floats,
    moved: Floats,
) -> None:
    """Fill the float32 `heads` and their `slacks` from the given rows of `vectors`, in the quantizer's units.

    axes[i, coordinate, j] belongs to axis i * HEAD_STEP + j. The last axis is zero, as the rest takes its place.
    `moved` is a float32 buffer for a vector. Zeros pad it, and the axes' coordinates, to a multiple of LANES.
    """
    width = heads.shape[1]
    share = (len(moved) / 2 + 8) * 2.0**-24 * math.sqrt(width)
    for place, row in enumerate(rows):
        move(metric, quantizer, vectors[row], True, moved)
        head = heads[place]
        square = _square(moved)
        if not square < WILD_SQUARE:
            head[:], slacks[place] = 0, math.inf
            continue
        for part in range(len(axes)):
            _multiply(moved, axes[part], head[part * HEAD_STEP :])
        rest, doubt = math.sqrt(max(square - _square(head), 0.0)), (2 + share) * share * square
        head[width - 1] = rest
        slacks[place] = 1.01 * (share * math.sqrt(square) + doubt / max(rest, math.sqrt(doubt), 1e-300))


@inline
def _square(vector: Floats) -> float:
    squares = simd.splat(0.0)
    for at in range(0, len(vector), LANES):
        values = simd.convert(simd.load(vector, at), np.float64)
        squares += values * values
    return float(simd.total(squares))


@inline
def _multiply(vector: Floats, axes: Floats, target: Floats) -> None:
    """The vector's coordinates along HEAD_STEP axes. Even and odd terms are summed apart, so that neither waits."""
    low = high = odd_low = odd_high = simd.splat(np.float32(0))
    for axis in range(0, len(axes), 2):
        even, odd, at = vector[np.uint64(axis)], vector[np.uint64(axis + 1)], axis * HEAD_STEP
        low = simd.multiply_add(simd.load(axes, at), even, low)
        high = simd.multiply_add(simd.load(axes, at + LANES), even, high)
        odd_low = simd.multiply_add(simd.load(axes, at + 2 * LANES), odd, odd_low)
        odd_high = simd.multiply_add(simd.load(axes, at + 3 * LANES), odd, odd_high)
    simd.store(target, 0, low + odd_low)
    simd.store(target, LANES, high + odd_high)
