"""Points, held-out queries and filters, with the true answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnd.model.arrays import Array, Floats

K = 10
BUCKETS = 100


class Share(NamedTuple):
    """The points whose `bucket` is below `percent`."""

    percent: int

    @property
    def where(self) -> dict[str, Any] | None:
        if self.percent == BUCKETS:
            return None
        return {"bucket": 0} if self.percent == 1 else {"bucket": {"$lt": self.percent}}


@dataclass(frozen=True)
class Workload:
    """Point i has the id i, and the metadata {"bucket": i % BUCKETS}."""

    name: str
    metric: str  # euclidean, or cosine on unit vectors, which ranks alike.
    points: Floats
    queries: Floats

    def metadata(self, start: int, stop: int) -> list[dict[str, int]]:
        return [{"bucket": row % BUCKETS} for row in range(start, min(stop, len(self.points)))]

    def recall(self, answers: list[list[int]], share: Share) -> float:
        """Of the answers to the first queries, by distance."""
        matching: Array = np.arange(len(self.points)) % BUCKETS < share.percent
        points = self.points.astype(np.float64)
        norms, hits = (points**2).sum(axis=1), 0
        for start in range(0, len(answers), 100):
            queries = self.queries[start : min(start + 100, len(answers))].astype(np.float64)
            scores = np.where(matching, norms - 2 * queries @ points.T, np.inf)
            kth_distances = np.partition(scores, K - 1)[:, K - 1] + 1e-14 * norms.max()
            hits += sum(
                (row[ids] <= most).sum() for row, most, ids in zip(scores, kth_distances, answers[start:], strict=False)
            )
        return hits / (K * len(answers))
