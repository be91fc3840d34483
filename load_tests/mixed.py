"""Reads and writes on one index. Each user owns some points, and so knows the right answers about them."""

import itertools
from typing import Any, ClassVar

import numpy as np
from locust import task

from knnd.model.packed import pack
from load_tests.scenario import Scenario, column

OWN_POINTS = 200

_owners = itertools.count(1)


class Mixed(Scenario):
    """A user's points lie in a unit cube of their own, far from the other users' and from the background."""

    settings: ClassVar = {"dimension": 3}

    @classmethod
    def prepare(cls, random: np.random.Generator) -> dict[str, Any]:
        ids = [f"background/{row}" for row in range(50_000)]
        return {"vectors": pack(random.random((len(ids), 3))), "ids": ids, "labels": [0] * len(ids)}

    def on_start(self) -> None:
        super().on_start()
        self.owner = next(_owners)
        self.points: dict[str, tuple[list[float], int]] = {}  # Vector and label by id.
        self.write()

    @task(3)
    def write(self) -> None:
        ids, vectors, labels = self._ids(30), self._vectors(30), self.random.integers(3, size=30).tolist()
        self.points.update(zip(ids, zip(vectors, labels, strict=True), strict=True))
        body = {"ids": ids, "vectors": vectors, "labels": labels}
        self.call("write", "POST", "/vectors", body, lambda answer: answer["ids"] == ids)

    @task
    def delete(self) -> None:
        ids = self._ids(5) if len(self.points) > 20 else []
        stored = sum(self.points.pop(point_id, None) is not None for point_id in ids)
        self.call("delete", "POST", "/vectors/delete", {"ids": ids}, lambda answer: answer["deleted"] == stored)

    @task
    def relabel(self) -> None:
        point_id, label = self._stored_id(), int(self.random.integers(3))
        self.points[point_id] = self.points[point_id][0], label
        self._check_point("patch", "PATCH", point_id, {"metadata": {"label": label}})

    @task(2)
    def get(self) -> None:
        self._check_point("get", "GET", self._stored_id(), None)

    @task(8)
    def query(self) -> None:
        self._check_query("query", self.points, None)

    @task(4)
    def filtered_query(self) -> None:
        label = self.points[self._stored_id()][1]
        matching = {point_id: point for point_id, point in self.points.items() if point[1] == label}
        self._check_query("filtered", matching, {"label": label})

    @task
    def list_own(self) -> None:
        body = {"ids": self._ids(OWN_POINTS), "limit": OWN_POINTS}
        self.call("list", "POST", "/vectors/list", body, lambda page: page["ids"] == sorted(self.points))

    def _check_point(self, name: str, method: str, point_id: str, body: Any) -> None:
        expected = self.points[point_id]
        self.call(name, method, f"/vectors/{point_id}", body, lambda got: (got["vector"], got["label"]) == expected)

    def _check_query(self, name: str, candidates: dict[str, Any], where: dict[str, Any] | None) -> None:
        query, ids = self._vectors(1)[0], list(candidates)
        distances = np.linalg.norm(np.array([vector for vector, _ in candidates.values()]) - query, axis=1)
        nearest = [ids[position] for position in distances.argsort()[:10]]
        body = {"vector": query, "k": len(nearest), "filter": where}
        self.call(name, "POST", "/query", body, lambda answer: column(answer, "id") == nearest)

    def _ids(self, count: int) -> list[str]:
        return [f"{self.owner}-{number}" for number in self.random.permutation(OWN_POINTS)[:count]]

    def _stored_id(self) -> str:
        return list(self.points)[self.random.integers(len(self.points))]

    def _vectors(self, count: int) -> list[list[float]]:
        return (self.random.random((count, 3)) + 10 * self.owner).tolist()
