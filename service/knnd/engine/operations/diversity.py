"""`diversity`: neighbours that are near the query and far from each other."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from knnd.engine.operations.selections import Queries, Selection
from knnd.errors import InvalidInputError, Place
from knnd.kernels.topk import diverse
from knnd.model import limits
from knnd.model.arrays import Floats, Ints
from knnd.resources import cancellation
from knnd.search.space import Space
from knnd.store.points import Columns, Points
from knnd.store.protocol import Found, View

_CANDIDATES_PER_NEIGHBOR, _FEWEST_CANDIDATES = 5, 20
_STEP_VALUES = 1 << 24  # Coordinates that are compared between two looks for a cancellation.


@dataclass(frozen=True)
class Diverse(Selection):
    """Chooses k of the nearest `candidates` by maximal marginal relevance."""

    k: int
    diversity: float
    candidates: int

    @classmethod
    def of(cls, k: int, diversity: float, candidates: int | None) -> "Diverse":
        if candidates is not None and candidates < k:
            raise InvalidInputError((Place("candidates"), f" is {candidates}, but must be at least k, which is {k}"))
        return cls(k, diversity, candidates or min(limits.K, max(_FEWEST_CANDIDATES, _CANDIDATES_PER_NEIGHBOR * k)))

    @property
    def most(self) -> int:
        return self.k

    def depth(self, view: View) -> int:
        return self.candidates

    def columns(self, fields: tuple[str, ...]) -> Columns:
        return Columns(ids=True, vectors=True, fields=fields)

    def cost(self, view: View) -> float:
        return super().cost(view) + self.k * self.candidates * (10 + view.space.dimension) * 1e-9

    def choose(self, queries: Queries, depth: int) -> Found:
        found, space = queries.nearest(depth), queries.view.space
        picks = [
            start + self._picks(space, found.points.vectors[start:stop], found.distances[start:stop])
            for start, stop in pairwise(found.offsets.tolist())
        ]
        found = found._replace(points=Points(found.points.ids, ages=found.points.ages, fields=found.points.fields))
        return found.take(np.cumsum([0, *map(len, picks)]), np.concatenate([np.empty(0, np.int64), *picks]))

    def _picks(self, space: Space, vectors: Floats, distances: Floats) -> Ints:
        """The positions of the chosen candidates, in the order of choice. The nearest comes first."""
        chosen, gaps = np.zeros(min(self.k, len(distances)), np.int64), np.full(len(distances), np.inf)
        step = max(1, _STEP_VALUES // max(1, vectors.size))
        for start in range(0, len(chosen) - 1, step):
            cancellation.check()
            some = chosen[start : start + step + 1]
            diverse.choose(space.kernel_metric, vectors, distances, float(self.diversity), gaps, some)
        return chosen
