"""Checking vectors in one pass, without temporary arrays."""

from knnd.kernels.compiler.jit import kernel
from knnd.model.arrays import Floats

_NEGLIGIBLE = 1e-300  # A shorter vector's length has no reciprocal.


@kernel
def first_invalid(vectors: Floats, largest: Floats, needs_direction: bool) -> int:
    """The first row with a NaN, a magnitude above `largest`, or no direction where one is needed; else -1."""
    for row in range(len(vectors)):
        in_range, has_direction = True, not needs_direction
        for axis in range(len(largest)):
            size = abs(vectors[row, axis])
            in_range &= size <= largest[axis]
            has_direction |= size > _NEGLIGIBLE
        if not (in_range and has_direction):
            return row
    return -1
