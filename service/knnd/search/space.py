"""What distance means in one index, and which vectors it accepts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.kernels.distance import metrics
from knnd.kernels.distance.validation import first_invalid
from knnd.model import limits
from knnd.model.arrays import Floats
from knnd.model.settings import Dtype, Metric, Settings


@dataclass(frozen=True)
class Space:
    """The dimension, metric, dtype and scaling of an index's vectors."""

    dimension: int
    metric: Metric = "euclidean"
    dtype: Dtype = "float64"
    p: float | None = None
    divisors: tuple[float, ...] | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        divisors = None if settings.divisors is None else tuple(settings.divisors)
        return cls(settings.dimension, settings.metric, settings.dtype, settings.p, divisors)

    @cached_property
    def kernel_metric(self) -> metrics.Metric:
        name = {1.0: "manhattan", 2.0: "euclidean"}.get(self.p or 0, self.metric)
        name = "manhattan" if name == "minkowski" and self.dimension == 1 else name  # No power changes a lone gap.
        return metrics.Metric(metrics.KINDS[name], float(self.p or 0), np.array(self.divisors or (), np.float64))

    def checked(self, vectors: Floats) -> Floats:
        """Return rows of the stored dtype and layout, or refuse the first bad one."""
        if not len(vectors):
            return np.empty((0, self.dimension), self.dtype)
        if vectors.shape[1] != self.dimension:
            raise wrong_dimension(Place("vectors", 0), vectors.shape[1], self.dimension)
        if vectors.dtype != self.dtype or not vectors.flags.carray:
            with np.errstate(over="ignore"):
                vectors = np.array(vectors, self.dtype, order="C")
        if (row := first_invalid(vectors, self._largest, self.metric == "cosine")) >= 0:
            raise InvalidInputError((Place("vectors", row), " ", self._problem(vectors[row])), "invalid_vector")
        return vectors

    @cached_property
    def _largest(self) -> Floats:
        """The largest magnitude that each coordinate may have."""
        if self.metric == "haversine":
            return np.array([90.0, 360.0])
        return limits.COORDINATE[self.dtype] * np.minimum(self.divisors or np.ones(self.dimension), 1.0)

    def _problem(self, vector: Floats) -> str:
        size, limit = np.abs(vector, dtype=np.float64), limits.COORDINATE[self.dtype]
        if not (size <= limit).all():
            return f"has a value that is not finite or is beyond {limit:g}"
        if self.metric == "cosine":
            return "is a zero vector, which has no direction under cosine"
        if self.metric != "haversine":
            return f"is beyond {limit:g} once scaled"
        return "has a latitude beyond 90; the order is [lat, lon]" if size[0] > 90 else "has a longitude beyond 360"


def wrong_dimension(place: Place, found: int, dimension: int) -> InvalidInputError:
    return InvalidInputError((place, f" has {found} values; this index has {dimension} dimensions"), "wrong_dimension")
