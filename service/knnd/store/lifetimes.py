"""When points expire. A point's lifetime is two numbers: its time of expiry, and the `ttl` that it was written with.

The time is in seconds since 1970, and infinite for never. A `ttl` of 0 stands for that of the index.
"""

import math

import numpy as np

from knnd.model.arrays import Floats, Mask
from knnd.resources import clock

EXPIRY, TTL = 0, 1
NONE = np.empty((0, 2))  # The column of points of which none has a lifetime.


def endless(count: int) -> Floats:
    column = np.zeros((count, 2))
    column[:, EXPIRY] = math.inf
    return column


def earliest(column: Floats) -> float:
    return float(column[:, EXPIRY].min()) if len(column) else math.inf


def renewed(ttl: float | None, default: float | None, known: Mask, old: Floats) -> Floats:
    """The lifetimes of points that are written now. Without `ttl`, the `known` ones keep the one that they had."""
    if ttl is None and len(old) and old[:, TTL].any():
        column = np.zeros((len(known), 2))
        column[known, TTL] = old[:, TTL]
        column[:, EXPIRY] = clock.now() + np.where(column[:, TTL], column[:, TTL], default or math.inf)
        return column
    if not default and ttl in (None, math.inf):
        return NONE
    column = np.empty((len(known), 2))
    column[:] = clock.now() + (ttl or default or 0), ttl or 0
    return column


def are_valid(column: Floats, count: int, next_expiry: float) -> bool:
    """Whether a stranger's lifetimes are such as a write makes. None may end before `next_expiry`."""
    return column.shape == (count, 2) and bool((column >= (next_expiry, 0)).all())
