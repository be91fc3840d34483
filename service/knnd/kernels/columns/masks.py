"""Row masks, without the temporaries and index conversions that NumPy would make."""

import numpy as np

from knnd.kernels.compiler.jit import kernel
from knnd.kernels.topk.collectors import has_died
from knnd.model.arrays import Ints, Mask


@kernel
def look_up(accepted: Mask, codes: Ints, out: Mask) -> None:
    """Set out[i] to accepted[codes[i]]."""
    for i in range(len(codes)):
        out[i] = accepted[np.uint32(codes[i])]


@kernel
def look_up_lists(accepted: Mask, rows: Ints, offsets: Ints, codes: Ints, first_row: int, out: Mask) -> None:
    """Also mark each of `rows` that has an accepted code. Row rows[i] has codes[offsets[i]:offsets[i + 1]]."""
    for i in range(len(rows)):
        for at in range(offsets[i], offsets[i + 1]):
            if accepted[np.uint32(codes[np.uint64(at)])]:
                out[rows[i] - first_row] = True
                break


@kernel
def visible(died: Ints, sequence: int, out: Mask) -> None:
    """Mark the rows that had not been deleted by `sequence`."""
    for i in range(len(died)):
        out[i] = not has_died(died, sequence, i)
