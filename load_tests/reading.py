"""Scenarios that only read. Their answers are worked out beforehand with NumPy."""

from collections import Counter, deque
from typing import Any, ClassVar

import numpy as np
from locust import task

from knnd.model.packed import pack
from load_tests.scenario import QUERIES, Scenario, column

EARTH_RADIUS = 6_371_008.8


class Geocoding(Scenario):
    """The nearest places to a position, and all places within 200 km."""

    settings: ClassVar = {"dimension": 2, "metric": "haversine"}
    REACH = 200_000

    @classmethod
    def prepare(cls, random: np.random.Generator) -> dict[str, Any]:
        cls.queries, places = np.split(random.uniform([-60, -180], [70, 180], (QUERIES + 50_000, 2)), [QUERIES])
        lat, lon = np.radians(places).T
        cls.nearest, cls.within = [], []
        for query_lat, query_lon in np.radians(cls.queries):
            east = np.cos(lat) * np.cos(query_lat) * np.sin((lon - query_lon) / 2) ** 2
            metres = 2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.sin((lat - query_lat) / 2) ** 2 + east))
            order = metres.argsort()
            cls.nearest.append(order[:5].tolist())
            cls.within.append(order[: (metres <= cls.REACH).sum()].tolist())
        return {"vectors": pack(places)}

    @task(4)
    def nearest_places(self) -> None:
        i = self.random.integers(QUERIES)
        body = {"vector": self.queries[i], "k": 5}
        self.call("nearest", "POST", "/query", body, lambda answer: column(answer, "id") == self.nearest[i])

    @task
    def places_within(self) -> None:
        i = self.random.integers(QUERIES)
        body = {"vector": self.queries[i], "radius": self.REACH}
        self.call("radius", "POST", "/query", body, lambda answer: column(answer, "id") == self.within[i])


class Embeddings(Scenario):
    """Approximate search, with and without a filter. Distances must be true, and recall near its target."""

    settings: ClassVar = {"dimension": 64, "metric": "cosine", "algorithm": "hnsw", "recall": 0.95}
    recalls: ClassVar[deque[float]] = deque(maxlen=500)

    @classmethod
    def prepare(cls, random: np.random.Generator) -> dict[str, Any]:
        vectors = random.normal(size=(QUERIES + 20_000, 12)) @ random.normal(size=(12, 64))
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
        cls.queries, points = np.split(vectors, [QUERIES])
        cls.distances = 1 - cls.queries @ points.T
        cls.tenth = {step: np.sort(cls.distances[:, ::step])[:, 9] for step in (1, 4)}
        return {"vectors": pack(points), "metadata": [{"shelf": row % 4} for row in range(len(points))]}

    @task(3)
    def search(self) -> None:
        self._search("search", None, 1)

    @task
    def filtered_search(self) -> None:
        self._search("filtered", {"shelf": 0}, 4)

    def _search(self, name: str, where: dict[str, Any] | None, step: int) -> None:
        """Every `step`-th point matches `where`."""
        i = self.random.integers(QUERIES)

        def is_right(answer: dict[str, Any]) -> bool:
            ids, distances = column(answer, "id"), column(answer, "distance")
            true = self.distances[i, ids]
            self.recalls.append(float((true <= self.tenth[step][i]).mean()))
            near_target = len(self.recalls) < 100 or sum(self.recalls) / len(self.recalls) > 0.9
            well_formed = len(set(ids)) == 10 and not any(row % step for row in ids) and distances == sorted(distances)
            return near_target and well_formed and np.abs(true - distances).max() < 1e-5

        self.call(name, "POST", "/query", {"vector": self.queries[i], "filter": where}, is_right)


class Classification(Scenario):
    """Votes among overlapping classes, singly and in batches."""

    settings: ClassVar = {"dimension": 8, "k": 7}

    @classmethod
    def prepare(cls, random: np.random.Generator) -> dict[str, Any]:
        labels = random.integers(5, size=20_000)
        points = random.normal(size=(5, 8))[labels] + random.normal(size=(len(labels), 8))
        cls.queries = random.normal(size=(QUERIES, 8))
        nearest = (np.linalg.norm(points - query, axis=1).argsort()[:7] for query in cls.queries)
        # Among equal counts `most_common` keeps the first seen, which is the class with the nearest member.
        cls.winners = [Counter(labels[rows].tolist()).most_common(1)[0][0] for rows in nearest]
        return {"vectors": pack(points), "labels": labels}

    @task(9)
    def classify(self) -> None:
        i = self.random.integers(QUERIES)
        self.call("one", "POST", "/classify", {"vector": self.queries[i]}, lambda got: got["label"] == self.winners[i])

    @task
    def classify_batch(self) -> None:
        body = {"vectors": pack(self.queries)}
        self.call("batch", "POST", "/classify/batch", body, lambda answer: answer["labels"] == self.winners)
