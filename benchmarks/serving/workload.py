"""Points, held-out queries and filters, with the true answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Array, Floats

K = 10
_STRIDE = 7919  # A prime, so its multiples scatter the ranks over the rows, and the filters over the ranks.

Ranks = tuple[int, int]  # A filter: the least rank that matches, and the first that does not.


class Share(NamedTuple):
    """How many of the points a query's filter matches."""

    percent: int


@dataclass(frozen=True)
class Workload:
    """Point i has the id i, and a `rank` of its own in its metadata. Each turn asks for another range of ranks."""

    name: str
    metric: str  # euclidean, or cosine on unit vectors, which ranks alike.
    points: Floats
    queries: Floats

    @cached_property
    def _ranks(self) -> Array:
        return np.arange(len(self.points)) * _STRIDE % len(self.points)

    def metadata(self, start: int, stop: int) -> list[dict[str, int]]:
        return [{"rank": rank} for rank in self._ranks[start:stop].tolist()]

    def turns(self, share: Share, count: int | None = None) -> Iterator[tuple[Floats, Ranks | None]]:
        """Queries with their filters. Past the last query they start again, but with new filters."""
        size = len(self.points) * share.percent // 100
        for turn in range(count or len(self.queries)):
            least = turn * _STRIDE % (len(self.points) - size + 1)
            yield self.queries[turn % len(self.queries)], (least, least + size) if share.percent < 100 else None

    def recall(self, answers: list[list[int]], share: Share) -> float:
        """Of the answers to the first turns, by distance."""
        points = self.points.astype(np.float64)
        norms, hits, turns = (points**2).sum(axis=1), 0, list(self.turns(share, len(answers)))
        for start in range(0, len(answers), 100):
            queries, filters = zip(*turns[start : start + 100], strict=True)
            scores = norms - 2 * np.array(queries, np.float64) @ points.T
            for row, ranks, ids in zip(scores, filters, answers[start:], strict=False):
                if ranks:
                    row[(self._ranks < ranks[0]) | (self._ranks >= ranks[1])] = np.inf
                hits += (row[ids] <= np.partition(row, K - 1)[K - 1] + 1e-14 * norms.max()).sum()
        return hits / (K * len(answers))
