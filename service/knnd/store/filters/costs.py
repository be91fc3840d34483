"""What a query under a new filter will cost, judged by the latest ones whose filters differed only in their values."""

import math

from knnd.store.filters.conditions import Shape

MASK_SECONDS = 2e-9  # For each row: to mask it, and to restrict a structure by that.
_WORST_SECONDS = 0.02
_WEIGHT = 0.25  # Of the latest time.
_MOST_SHAPES = 256


class ShapeCosts:
    """The mean seconds of a query for each shape of filter. Updates may race, and then one is lost."""

    def __init__(self) -> None:
        self._means: dict[Shape, float] = {}

    def estimate(self, shape: Shape, rows: int, unfiltered_seconds: float) -> float:
        """Infinite if unknown, or if other values in the filter could make the query take long."""
        worst = MASK_SECONDS * rows * len(shape) + unfiltered_seconds
        return self._means.get(shape, math.inf) if worst <= _WORST_SECONDS else math.inf

    def record(self, shape: Shape, seconds: float) -> None:
        if len(self._means) >= _MOST_SHAPES:
            self._means = {}
        mean = self._means.get(shape, seconds)
        self._means[shape] = mean + _WEIGHT * (seconds - mean)
