"""Writing, reading, listing and deleting points."""

from typing import Annotated, Any, Literal

from pydantic import Field

from knnd.model import limits
from knnd.model.fields import (
    ARRAY,
    AsPacked,
    Id,
    Ids,
    Labels,
    Metadata,
    Path,
    Records,
    Request,
    Result,
    Ttl,
    Vectors,
    Where,
    examples,
)
from knnd.model.settings import FeatureName


class NewPoints(Request):
    """Add or change points. For a known id, what is given replaces the old value and what is left out stays."""

    model_config = examples(
        {"vectors": [[2, 3], [5, 4]], "ids": ["a", "b"], "labels": ["red", "blue"], "metadata": [{"year": 2024}, {}]},
        {"ids": ["a"], "labels": ["green"]},
    )

    vectors: Vectors = None
    records: Records = Field(None, description="Instead of vectors: a value for each feature. Other keys are metadata.")
    features: list[FeatureName] | None = Field(None, description="The vectors' columns, for an index without names.")
    ids: Ids = Field(None, description="Integers or strings, as in the first write. Numbered if left out.")
    labels: Labels = Field(None, description="Shorthand for the metadata field `label`.")
    metadata: Metadata = None
    replace: Where = Field(None, description="A filter. Its matches that this write does not name are deleted with it.")
    merge: bool | None = Field(None, description="Apply `metadata` as JSON merge patches to what is stored.")
    only: Literal["new", "existing"] | None = Field(None, description="A condition on each id.")
    if_: Where = Field(None, alias="if", description="A filter that each point that exists already must match.")
    if_newer: Path | None = Field(None, description="A field whose new value must be greater than any stored one.")
    on_conflict: Literal["fail", "skip"] | None = Field(
        None, description="If a point fails a condition: a 409 and nothing stored (the default), or the rest written."
    )
    ttl: Ttl = Field(None, description="Seconds until these points expire, or none. Writing one again renews it.")


class Written(Result):
    """The ids that a write stored."""

    model_config = examples({"ids": ["a", "b"], "count": 2})

    ids: Annotated[list[Id], ARRAY]
    count: int = Field(description="The new size of the index.")
    deleted: int | None = Field(None, description="With `replace`: how many points it deleted.")
    skipped: Annotated[list[Id] | None, ARRAY] = Field(None, description="With `on_conflict` at skip: the other ids.")


class Point(Result):
    """One stored point."""

    model_config = examples({"id": "a", "vector": [2, 3], "label": "red", "metadata": {"year": 2024, "label": "red"}})

    id: Id
    vector: Annotated[list[float], ARRAY]
    record: dict[str, Any] | None = Field(None, description="The features as they were written, if they have names.")
    label: Any
    metadata: dict[str, Any]


class MetadataPatch(Request):
    """Change one point's metadata."""

    model_config = examples({"metadata": {"year": 2025, "draft": None}})

    metadata: dict[str, Any] = Field(description="A JSON merge patch: null removes a field.")


class Update(Request):
    """Change the metadata of points chosen by ids, by a filter, or by both. Neither may be null."""

    model_config = examples({"ids": ["a"], "filter": {"label": "red"}, "metadata": {"label": "green"}})

    ids: Ids = None
    filter: Where = None
    metadata: dict[str, Any] = Field(description="A JSON merge patch: null removes a field.")


class Updated(Result):
    """How many points an update matched and changed."""

    model_config = examples({"updated": 1})

    updated: int


class Listing(Request):
    """List points."""

    model_config = examples({"filter": {"label": "red"}, "limit": 2})

    ids: Ids = None
    filter: Where = None
    limit: int | None = Field(None, ge=0, le=limits.LIST_PAGE, description="100 by default; 0 only counts.")
    include: Annotated[list[Literal["vector", "metadata"]], Field(fail_fast=True)] | None = Field(
        None, description="What the page has beside the ids; both by default."
    )
    cursor: str | None = Field(None, max_length=8_192, description="From the page before.")
    sample: bool | None = Field(None, description="Return `limit` points drawn evenly from all, in place of a page.")
    packed: AsPacked = None


class Page(Result):
    """Some points, in id order."""

    model_config = examples({"ids": ["a"], "vectors": [[2, 3]], "metadata": [{}], "total": 1, "cursor": None})

    ids: Annotated[list[Id], ARRAY]
    vectors: Annotated[list[list[float]] | None, ARRAY] = Field(None, description="Unless `include` leaves them out.")
    metadata: list[dict[str, Any]] | None = Field(None, description="Unless `include` leaves it out.")
    records: list[dict[str, Any]] | None = Field(None, description="If the index has categories, or imputes.")
    total: int = Field(description="Matching points on all pages.")
    cursor: str | None = Field(description="Null on the last page.")


class Deletion(Request):
    """Delete by ids, by a filter, or the points that meet both. Neither may be null."""

    model_config = examples({"ids": ["b"]}, {"filter": {"year": {"$lt": 2020}}})

    ids: Ids = None
    filter: Where = None


class Deleted(Result):
    """How many points a delete removed."""

    model_config = examples({"deleted": 1})

    deleted: int
