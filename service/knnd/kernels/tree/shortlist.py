"""The points that may be among one query's k nearest, given keys that are only nearly right.

Points within a limit are noted unsorted. Now and then a review lowers the limit to the k-th smallest key, widened by
the rounding error. Those still within it at the end are the candidates: k of them, unless some are all but tied.
"""

from typing import Any, NamedTuple

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline
from knnd.kernels.simd import LANE_NUMBERS, LANES, Vector
from knnd.kernels.topk.ranking import first_lanes, in_order, key_of_rank, lowest_of, ranked
from knnd.kernels.tree.transform import Transform, limit_from_key
from knnd.model.arrays import Floats, Ints

_WORTH_A_REVIEW = 4  # New points, while k <= LANES.


class Shortlist(NamedTuple):
    """One query's candidates, and what stays the same during its walk.

    Each array needs LANES spare entries past the points noted.
    """

    k: int
    slack: float
    places: Ints  # int32: of the points in the tree.
    keys: Floats
    spare: Floats


class Progress(NamedTuple):
    """What changes during a walk. It is passed by value, so that it can stay in registers."""

    limit: Any  # In the dtype of the keys.
    noted: int
    reviewed: int
    next_review: int
    lowest: Vector  # While k <= LANES: the lowest reviewed keys.


@inline
def begin(shortlist: Shortlist, limit: float) -> Progress:
    dtype = shortlist.keys.dtype
    return Progress(dtype.type(limit), 0, 0, shortlist.k, simd.convert(simd.splat(np.inf), dtype))


@inline
def note(shortlist: Shortlist, progress: Progress, block: int, keys: Vector, chosen: int) -> Progress:
    """Append the `chosen` points of a block to the shortlist."""
    limit, noted, reviewed, next_review, lowest = progress
    simd.store_chosen(shortlist.keys, noted, keys, chosen)
    simd.store_chosen(shortlist.places, noted, simd.load(LANE_NUMBERS, 0) + block * LANES, chosen)
    return Progress(limit, noted + simd.count_bits(chosen), reviewed, next_review, lowest)


@inline
def review(shortlist: Shortlist, transform: Transform, progress: Progress) -> Progress:
    """Lower the limit to the k-th smallest key, widened by its error. At least k points must have been noted."""
    k, keys = shortlist.k, shortlist.keys
    limit, noted, reviewed, _, lowest = progress
    if k > LANES:
        kth_key = key_of_rank(keys, noted, k - 1, shortlist.spare)[0]
    else:
        for at in range(reviewed, noted, LANES):
            new = simd.where(simd.load(LANE_NUMBERS, 0) < noted - at, simd.load(keys, at), np.inf)
            lowest = simd.minimum(lowest, new) if k == 1 else lowest_of(lowest, in_order(new))
        kth_key = simd.smallest(lowest) if k == 1 else ranked(lowest, k - 1)
    limit = min(limit, keys.dtype.type(limit_from_key(transform, shortlist.slack, kth_key)))
    if k <= LANES:
        return Progress(limit, noted, noted, noted + min(k, _WORTH_A_REVIEW), lowest)
    noted = _keep_within(shortlist, noted, limit)
    return Progress(limit, noted, noted, max(k, noted + noted // 2), lowest)


@inline
def finish(shortlist: Shortlist, transform: Transform, progress: Progress) -> int:
    """Leave the candidates at the start of `places`, and return their number."""
    if progress.noted <= shortlist.k:
        return progress.noted
    if progress.noted > progress.reviewed:
        progress = review(shortlist, transform, progress)
    return _keep_within(shortlist, progress.noted, progress.limit)


@inline
def _keep_within(shortlist: Shortlist, count: int, limit: Any) -> int:
    """Drop the noted points whose keys are above `limit`, and return how many are left."""
    kept = 0
    for at in range(0, count, LANES):
        keys, places = simd.load(shortlist.keys, at), simd.load(shortlist.places, at)
        chosen = simd.bits(keys <= limit) & first_lanes(count - at)
        simd.store_chosen(shortlist.keys, kept, keys, chosen)
        simd.store_chosen(shortlist.places, kept, places, chosen)
        kept += simd.count_bits(chosen)
    return kept
