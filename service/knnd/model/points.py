"""Writing, reading, listing and deleting points."""

from typing import Any

from pydantic import Field

from knnd.engine.inputs import Id, Ids, Labels, Metadata, PackedArray, Vectors, Where
from knnd.model import limits
from knnd.model.fields import Body, Result, examples


class NewPoints(Body):
    """For a known id, what is given replaces the old value and what is left out stays."""

    model_config = examples(
        {"vectors": [[2, 3], [5, 4]], "ids": ["a", "b"], "labels": ["red", "blue"], "metadata": [{"year": 2024}, {}]},
        {"ids": ["a"], "labels": ["green"]},
    )

    vectors: Vectors | None = None
    ids: Ids | None = Field(None, description="Integers or strings, as in the first write. Numbered if left out.")
    labels: Labels | None = Field(None, description="Shorthand for the metadata field `label`.")
    metadata: Metadata | None = None


class Written(Result):
    model_config = examples({"ids": ["a", "b"], "count": 2})

    ids: list[Id]
    count: int = Field(description="The new size of the index.")


class Point(Result):
    model_config = examples({"id": "a", "vector": [2, 3], "label": "red", "metadata": {"year": 2024, "label": "red"}})

    id: Id
    vector: list[float]
    label: Any
    metadata: dict[str, Any]


class MetadataPatch(Body):
    model_config = examples({"metadata": {"year": 2025, "draft": None}})

    metadata: dict[str, Any] = Field(description="A JSON merge patch: null removes a field.")


class Listing(Body):
    model_config = examples({"filter": {"label": "red"}, "limit": 2})

    ids: Ids | None = None
    filter: Where = None
    limit: int | None = Field(None, ge=1, le=limits.LIST_PAGE, description="100 by default.")
    cursor: str | None = Field(None, max_length=8_192, description="From the page before.")
    sample: bool | None = Field(None, description="Return `limit` points drawn evenly from all, in place of a page.")
    packed: bool | None = Field(None, description="Return the vectors as a packed array.")


class Page(Result):
    model_config = examples({"ids": ["a"], "vectors": [[2, 3]], "metadata": [{}], "total": 1, "cursor": None})

    ids: list[Id]
    vectors: list[list[float]] | PackedArray
    metadata: list[dict[str, Any]]
    total: int = Field(description="Matching points on all pages.")
    cursor: str | None = Field(description="Null on the last page.")


class Deletion(Body):
    """Ids, a filter, or both for the points that meet both. Neither may be null."""

    model_config = examples({"ids": ["b"]}, {"filter": {"year": {"$lt": 2020}}})

    ids: Ids | None = None
    filter: Where = None


class Deleted(Result):
    model_config = examples({"deleted": 1})

    deleted: int
