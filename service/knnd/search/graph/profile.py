"""Telling whether queries are still of the kind that was measured."""

import math

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.graph.drift import CLIP, HARMLESS, find_drift
from knnd.kernels.graph.search import TRAITS
from knnd.model.arrays import Floats

_LEAST_SPREAD = 0.01
_MOST_STRAYS = 0.005
_find_drift = Direct(find_drift)


class Profile:
    """The traits of one kind of query, and a watch for a stream of queries that moves away from them."""

    def __init__(self, traits: Floats, earlier: "Profile | None" = None) -> None:
        """It goes on with the watch of an `earlier` profile of this kind, or a small move would never add up."""
        self._mean, self._spread = traits.mean(axis=0), traits.std(axis=0) + _LEAST_SPREAD
        self.lowest, self.highest = traits.min(axis=0) - self._spread, traits.max(axis=0) + self._spread
        self._size = len(traits)
        self._allowance = HARMLESS + 2 / math.sqrt(len(traits))
        self._excess: Floats = earlier._excess if earlier else np.zeros(2 * TRAITS)

    def fits(self, traits: Floats) -> bool:
        """Whether queries with these traits may all be of this kind."""
        if ((traits < self.lowest) | (traits > self.highest)).any(axis=1).mean() > _MOST_STRAYS:
            return False
        noise = 3 * math.sqrt(1 / len(traits) + 1 / self._size)
        deviations = ((traits - self._mean) / self._spread).clip(-CLIP, CLIP)
        return bool(np.abs(deviations.mean(axis=0)).max() < max(noise, 1.5 * HARMLESS))

    def change(self, records: Floats) -> int | None:
        """Watch the next queries. If they are of another kind, returns the place among them where that began.

        `records` is contiguous, and each row starts with a query's traits.
        """
        place: int = _find_drift[None](records, self._mean, self._spread, self._allowance, self._excess)
        return None if place < 0 else place
