"""Questions about all of an index's points: counts, close pairs and outliers."""

from typing import Annotated

from pydantic import Field

from knnd.model import limits
from knnd.model.fields import ARRAY, Id, Ids, QueryRecords, Radii, Request, Result, Vectors, Where, examples


class Count(Request):
    """Count the points within a radius of each query."""

    model_config = examples({"vectors": [[3, 4.5], [9, 6]], "radius": 2}, {"ids": ["a", "b"], "radius": [1, 5]})

    vectors: Vectors = None
    records: QueryRecords = None
    ids: Ids = Field(None, description="Instead of vectors: stored points, each left out of its own count.")
    radius: Radii = Field(description="Inclusive. A list has one for each query.")
    filter: Where = None


class Counts(Result):
    """A count for each query."""

    model_config = examples({"counts": [1, 0]})
    has_frame = True

    counts: Annotated[list[int], ARRAY]


class Pairs(Request):
    """List the pairs of points that lie within a radius of each other."""

    model_config = examples({"radius": 5})

    radius: float = Field(description="Inclusive. With 0, the pairs are the duplicates.")
    filter: Where = None
    limit: int | None = Field(None, ge=1, description="The most pairs in a page: 100,000 by default.")
    cursor: str | None = Field(None, max_length=16_384, description="From the page before.")


class PairPage(Result):
    """Pairs by their first id, which is the lower of the two; then by distance, then by their second id."""

    model_config = examples({"first": ["a"], "second": ["b"], "distances": [3.1622776601683795], "cursor": None})
    has_frame = True

    first: Annotated[list[Id], ARRAY]
    second: Annotated[list[Id], ARRAY]
    distances: Annotated[list[float], ARRAY]
    cursor: str | None = Field(description="For the next page, or null on the last.")


class Outliers(Request):
    """Score points by their local outlier factor: about 1 for an ordinary point, and more for an isolated one."""

    model_config = examples({"k": 2, "limit": 3}, {"vectors": [[30, 45]]})

    k: int | None = Field(None, ge=1, le=limits.K, description="The neighbours to compare with: 20 by default.")
    filter: Where = None
    limit: int | None = Field(None, ge=1, description="How many of the highest scores to give: 100 by default.")
    vectors: Vectors = Field(None, description="Instead of limit: score these against the stored points.")
    records: QueryRecords = None


class OutlierScores(Result):
    """The stored points with the highest scores, highest first; or a score for each of `vectors`."""

    model_config = examples({"ids": ["c", "a"], "scores": [2.4, 1.1]})
    has_frame = True

    ids: Annotated[list[Id] | None, ARRAY] = None
    scores: Annotated[list[float], ARRAY]
