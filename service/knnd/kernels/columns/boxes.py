"""Which vectors lie in a box."""

from knnd.kernels.compiler.jit import kernel
from knnd.model.arrays import Floats, Ints, Mask


@kernel
def inside(vectors: Floats, rows: Ints, low: Floats, high: Floats, out: Mask) -> None:
    """Mark the rows whose first len(low) coordinates are all within their bounds."""
    for i in range(len(rows)):
        axis, vector = 0, vectors[rows[i]]
        while axis < len(low) and (low[axis] <= vector[axis]) & (vector[axis] <= high[axis]):
            axis += 1
        out[i] = axis == len(low)
