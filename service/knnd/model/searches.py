"""Searches. Predictions build on `One` and `Many`."""

from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from knnd.model import limits
from knnd.model.fields import (
    ARRAY,
    HTTP_ONLY,
    AsPacked,
    Id,
    Ids,
    OneId,
    Path,
    QueryRecords,
    Radii,
    Record,
    Request,
    Result,
    Vector,
    Vectors,
    Where,
    examples,
)

Include = Annotated[
    Annotated[list[Literal["vector", "metadata", "label"]], Field(fail_fast=True)] | None,
    Field(description="More about each neighbour."),
]


class Search(Request):
    """Which neighbours to find."""

    k: int | None = Field(None, ge=1, le=limits.K, description="How many neighbours.")
    filter: Where = None
    exact: bool | None = Field(None, description="Force an exact answer from an approximate index.")


class One(Search):
    """A search for one query."""

    radius: float | None = Field(None, description="Inclusive. Without k: every point within it, exactly.")
    vector: Vector = None
    record: Record = None
    id: OneId = Field(None, description="Instead of vector: a stored point, left out of its own answer.")


class Many(Search):
    """A search for a batch of queries."""

    radius: Radii = Field(None, description="Inclusive, as for one query. A list has one for each query.")
    vectors: Vectors = None
    records: QueryRecords = None
    ids: Ids = Field(None, description="Instead of vectors: stored points, each left out of its own answer.")


class Retrieval(Request):
    """What a search adds when its neighbours are themselves the answer."""

    ef: int | None = Field(None, ge=1, le=limits.K, description="Overrides the HNSW beam that `recall` chose.")
    include: Include = None
    group_by: Path | None = Field(
        None, description="A metadata field. Gives the nearest k groups by it, one after the other."
    )
    group_size: int | None = Field(None, ge=1, le=limits.K, description="Points of each group; 1 by default.")
    diversity: float | None = Field(
        None, ge=0, le=1, description="Maximal marginal relevance: 0 is the plain answer, 1 the most varied."
    )
    candidates: int | None = Field(
        None, ge=1, le=limits.K, description="How many `diversity` chooses from; 5k by default, at least 20."
    )


class Query(Retrieval, One):
    """Find the neighbours of one query."""

    model_config = examples(
        {"vector": [3, 4.5], "k": 3},
        {"id": "a", "radius": 5, "filter": {"year": {"$gte": 2020}}, "include": ["metadata"]},
    )


class BatchQuery(Retrieval, Many):
    """Find the neighbours of each query."""

    model_config = examples(
        {"vectors": [[3, 4.5], [9, 6]], "k": 3},
        {"vectors": {"dtype": "float32", "shape": [1, 2], "data": "AABAQAAAkEA="}},
    )

    packed: AsPacked = None


class Neighbor(Result):
    """A stored point near the query."""

    id: Id
    distance: float
    label: Any = Field(description="The metadata field `label`, or null.")
    group: Any = Field(None, description="The value of the field `group_by`.")
    vector: list[float] | None = None
    record: dict[str, Any] | None = Field(None, description="With the vector, if the index has categories or imputes.")
    metadata: dict[str, Any] | None = None


class QueryResult(Result):
    """The neighbours of one query."""

    model_config = examples({"neighbors": [{"id": "a", "distance": 1.8027756377319946, "label": "red"}], "exact": True})

    neighbors: list[Neighbor] = Field(description="By distance; equal distances by time of last change, oldest first.")
    exact: bool = Field(description="Whether the answer is guaranteed exact.")


class BatchResult(Result):
    """The neighbours of each query: every field has a list for each."""

    model_config = examples({"ids": [["a", "b"], ["b", "a"]], "distances": [[1.8, 2.06], [4.47, 7.62]], "exact": True})
    has_frame = True

    ids: Annotated[list[list[Id]], ARRAY]
    distances: Annotated[list[list[float]], ARRAY]
    counts: Annotated[SkipJsonSchema[None], ARRAY, HTTP_ONLY] = None  # Only when packed.
    vectors: Annotated[list[list[list[float]]] | None, ARRAY] = None
    records: Annotated[list[list[dict[str, Any]]] | None, ARRAY] = None
    metadata: Annotated[list[list[dict[str, Any]]] | None, ARRAY] = None
    labels: Annotated[list[list[Any]] | None, ARRAY] = None
    groups: Annotated[list[list[Any]] | None, ARRAY] = None
    exact: bool
