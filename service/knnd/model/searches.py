"""Searches. Predictions build on `One` and `Many`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from knnd.engine.inputs import Id, Ids, OneId, PackedArray, Vector, Vectors, Where
from knnd.errors import InvalidInputError
from knnd.model import limits, media
from knnd.model.arrays import Floats
from knnd.model.fields import Body, Result, examples
from knnd.search.protocol import SearchParams
from knnd.store import points

Queries = tuple[Floats | None, points.Ids | None, int]  # Vectors or ids, and how many.
_NESTED = frozenset({list, dict})


class Search(Body):
    k: int | None = Field(None, ge=1, le=limits.K, description="How many neighbours.")
    radius: float | None = Field(None, description="Inclusive. Without k: every point within it, exactly.")
    filter: Where = None
    exact: bool | None = Field(None, description="Force an exact answer from an approximate index.")

    def request(self, default_k: int, ef: int | None = None) -> SearchParams:
        k = default_k if self.k is None and self.radius is None else self.k
        return SearchParams(k, self.radius, bool(self.exact), ef)


class One(Search):
    vector: Vector | None = None
    id: OneId | None = Field(None, description="Instead of vector: a stored point, left out of its own answer.")

    def queries(self) -> Queries:
        return _either(self.vector, self.id, "vector or id")

    def batch_key(self) -> tuple[object, ...]:
        """Equal for bodies that can share a search, because they differ only in their vector or only in their id."""
        fields = self.__dict__ | {"vector": self.vector is None, "id": type(self.id)}
        return type(self), *[_frozen(value) if type(value) in _NESTED else value for value in fields.values()]

    @staticmethod
    def joined(bodies: Sequence["One"]) -> "One":
        if vectors := [body.vector for body in bodies if body.vector is not None]:
            return bodies[-1].model_copy(update={"vector": np.concatenate(vectors)})
        ids = [body.id for body in bodies if body.id is not None]
        return bodies[-1].model_copy(update={"id": points.concatenate_ids(ids) if ids else None})


class Many(Search):
    vectors: Vectors | None = None
    ids: Ids | None = Field(None, description="Instead of vectors: stored points, each left out of its own answer.")

    def queries(self) -> Queries:
        return _either(self.vectors, self.ids, "vectors or ids")


def _frozen(value: Any) -> tuple[object, ...]:
    """A JSON value that can be hashed. Types are kept, since Python takes 1 and true for equal."""
    if isinstance(value, dict):
        return dict, *[(name, _frozen(inner)) for name, inner in value.items()]
    return (list, *map(_frozen, value)) if isinstance(value, list) else (type(value), value)


def _either(vectors: Floats | None, ids: points.Ids | None, names: str) -> Queries:
    given = ids if vectors is None else vectors
    if given is None or (vectors is not None and ids is not None):
        raise InvalidInputError(f"give either {names}")
    return vectors, ids, len(given)


Include = Annotated[list[Literal["vector", "metadata", "label"]], Field(fail_fast=True)]
Beam = Annotated[int | None, Field(ge=1, le=limits.K, description="Overrides the HNSW beam that `recall` chose.")]


class Query(One):
    model_config = examples(
        {"vector": [3, 4.5], "k": 3},
        {"id": "a", "radius": 5, "filter": {"year": {"$gte": 2020}}, "include": ["metadata"]},
    )

    ef: Beam = None
    include: Include | None = None


class BatchQuery(Many):
    model_config = examples(
        {"vectors": [[3, 4.5], [9, 6]], "k": 3},
        {"vectors": {"dtype": "float32", "shape": [1, 2], "data": "AABAQAAAkEA="}, "packed": True},
    )

    ef: Beam = None
    include: Include | None = None
    packed: bool | None = Field(None, description="Answer with flat columns and `counts`, numbers as packed arrays.")


class Neighbor(Result):
    id: Id
    distance: float
    label: Any = Field(description="The metadata field `label`, or null.")
    vector: list[float] | None = None
    metadata: dict[str, Any] | None = None


class QueryResult(Result):
    model_config = examples({"neighbors": [{"id": "a", "distance": 1.8027756377319946, "label": "red"}], "exact": True})

    neighbors: list[Neighbor] = Field(description="By distance; equal distances by time of last change, oldest first.")
    exact: bool = Field(description="Whether the answer is guaranteed exact.")


class BatchResult(Result):
    """A list for each query or, if packed, flat columns in which query i owns the next counts[i] entries."""

    model_config = examples({"ids": [["a", "b"], ["b", "a"]], "distances": [[1.8, 2.06], [4.47, 7.62]], "exact": True})

    other_media = (media.FRAME,)

    ids: list[list[Id]] | list[str] | PackedArray
    distances: list[list[float]] | PackedArray
    counts: PackedArray | None = None
    vectors: list[list[list[float]]] | PackedArray | None = None
    metadata: list[list[dict[str, Any]]] | list[dict[str, Any]] | None = None
    labels: list[Any] | None = None
    exact: bool
