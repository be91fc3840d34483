"""Following the id table from a key's newest row to its older ones."""

from knnd.kernels.compiler.jit import kernel
from knnd.model.arrays import Ints


@kernel
def follow(previous: Ints, newest: Ints, start: int, out: Ints) -> int:
    """List the rows from `start` on in the chains that begin at `newest`. Returns their number, even past `out`."""
    count = 0
    for first in newest:
        row = first
        while row >= start:
            if count < len(out):
                out[count] = row
            count += 1
            row = previous[row]
    return count
