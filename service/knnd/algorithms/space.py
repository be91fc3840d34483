"""What distance means in one index, and which vectors it accepts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnd import limits
from knnd.arrays import Floats, Mask
from knnd.errors import InvalidInputError
from knnd.settings import Dtype, Metric, Settings


@dataclass(frozen=True)
class Space:
    dimension: int
    metric: Metric = "euclidean"
    dtype: Dtype = "float64"
    p: float | None = None
    divisors: tuple[float, ...] | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        divisors = None if settings.divisors is None else tuple(settings.divisors)
        return cls(settings.dimension, settings.metric, settings.dtype, settings.p, divisors)

    def checked(self, vectors: Floats, place: str = "vectors[{}]") -> Floats:
        """Return rows of the stored dtype and layout, or refuse the first bad one, named by `place`."""
        if not len(vectors):
            return np.empty((0, self.dimension), self.dtype)
        if vectors.shape[1] != self.dimension:
            found = f"{place.format(0)} has {vectors.shape[1]} values"
            raise InvalidInputError(f"{found}; this index has {self.dimension} dimensions", "wrong_dimension")
        limit = limits.COORDINATE[self.dtype]
        size = np.abs(vectors, dtype=np.float64)
        _refuse(~(size <= limit).all(axis=1), place, f"has a value that is not finite or is beyond {limit:g}")
        if self.divisors:
            _refuse((size > limit * np.array(self.divisors)).any(axis=1), place, f"is beyond {limit:g} once scaled")
        stored = np.require(vectors, self.dtype, "CAW")
        if self.metric == "cosine":
            _refuse(~stored.any(axis=1), place, "is a zero vector, which has no direction under cosine")
        if self.metric == "haversine":
            _refuse(size[:, 0] > 90, place, "has a latitude beyond 90; the order is [lat, lon]")
            _refuse(size[:, 1] > 360, place, "has a longitude beyond 360")
        return stored


def _refuse(bad_rows: Mask, place: str, problem: str) -> None:
    if bad_rows.any():
        raise InvalidInputError(f"{place.format(bad_rows.argmax())} {problem}", "invalid_vector")
