"""Row masks, without the temporaries and index conversions that NumPy would make."""

import numpy as np

from knnd.arrays import Ints, Mask
from knnd.kernels.jit import kernel


@kernel
def look_up(accepted: Mask, codes: Ints, out: Mask) -> None:
    for i in range(len(codes)):
        out[i] = accepted[np.uint32(codes[i])]


@kernel
def visible(died: Ints, sequence: int, out: Mask) -> None:
    for i in range(len(died)):
        out[i] = (died[i] == 0) | (died[i] > sequence)
