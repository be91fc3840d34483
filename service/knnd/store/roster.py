"""Numbering the matching points of a view from 0, for work that keeps a value for each of them."""

import numpy as np

from knnd.model.arrays import Ints
from knnd.store.points import Points, gather, id_order

_SPARSEST = 4  # Ages for each point, up to which a table of all ages is worth its memory.


class Roster:
    """The matching points, oldest first. A *position* is a place in that order."""

    def __init__(self, points: Points) -> None:
        self.ids, self._ages = points.ids, points.ages
        ages, self._by_age = int(points.ages[-1]) + 1 if len(points) else 0, np.empty(0, np.int64)
        self._are_ages = ages == len(points)
        if len(points) < ages <= _SPARSEST * len(points):
            self._by_age = np.empty(ages, np.int64)
            self._by_age[points.ages] = np.arange(len(points))
        self.nbytes = points.nbytes + self._by_age.nbytes

    def __len__(self) -> int:
        return len(self._ages)

    def positions(self, ages: Ints) -> Ints:
        """The positions of the points with these ages, which must be on the roster."""
        if self._are_ages:
            return ages
        return gather(self._by_age, ages) if len(self._by_age) else self._ages.searchsorted(ages)


class Ranking:
    """The matching points in id order. A *rank* is a place in that order."""

    def __init__(self, roster: Roster) -> None:
        self.roster, self.positions = roster, id_order(roster.ids)
        self.ids, self.ranks = roster.ids.take(self.positions), np.empty_like(self.positions)
        self.ranks[self.positions] = np.arange(len(roster))
        self.nbytes = self.ids.nbytes + 2 * self.ranks.nbytes
