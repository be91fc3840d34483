"""Telling whether queries are still of the kind that was measured."""

import math

import numpy as np

from knnd.kernels.graph.search import TRAITS
from knnd.model.arrays import Floats

_LEAST_SPREAD = 0.01
_MOST_STRAYS = 0.005
_CLIP = 4.0  # This and the next two are in standard deviations of a trait.
_HARMLESS = 0.15
_ALARM = 30.0


class Profile:
    """The traits of one kind of query, and a watch (Page's CUSUM) for a stream of queries that moves away from them."""

    def __init__(self, traits: Floats) -> None:
        self._mean, self._spread = traits.mean(axis=0), traits.std(axis=0) + _LEAST_SPREAD
        self.lowest, self.highest = traits.min(axis=0) - self._spread, traits.max(axis=0) + self._spread
        self._size = len(traits)
        self._allowance = _HARMLESS + 2 / math.sqrt(len(traits))
        self._excess = np.zeros(2 * TRAITS)  # Above each mean, then below it.

    def _deviations(self, traits: Floats) -> Floats:
        deviations: Floats = np.minimum(np.maximum((traits - self._mean) / self._spread, -_CLIP), _CLIP)
        return deviations

    def fits(self, traits: Floats) -> bool:
        """Whether queries with these traits may all be of this kind."""
        if ((traits < self.lowest) | (traits > self.highest)).any(axis=1).mean() > _MOST_STRAYS:
            return False
        noise = 3 * math.sqrt(1 / len(traits) + 1 / self._size)
        return bool(np.abs(self._deviations(traits).mean(axis=0)).max() < max(noise, 1.5 * _HARMLESS))

    def change(self, traits: Floats) -> int | None:
        """Watch the next queries. If they are of another kind, returns the place among them where that began."""
        deviations = self._deviations(traits)
        sums = (np.concatenate([deviations, -deviations], axis=1) - self._allowance).cumsum(axis=0)
        excess = sums - np.minimum(np.minimum.accumulate(sums), -self._excess)
        self._excess = excess[-1].copy()
        if excess.max() < _ALARM:
            return None
        place, side = divmod(int((excess >= _ALARM).argmax()), 2 * TRAITS)
        return int(np.flatnonzero(excess[:place, side] == 0).max(initial=0))
