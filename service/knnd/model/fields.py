"""What all schemas share."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Body(BaseModel):
    """A request body or a set of query parameters. Make every optional field nullable: null counts as absent."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)


class Nothing(Body):
    """For routes that take no body, or no query parameters."""


class Result(BaseModel):
    """A response. Handlers write plain dicts; these models only describe them."""

    model_config = ConfigDict(defer_build=True)
    other_media: ClassVar[tuple[str, ...]] = ()  # What a caller may ask for instead of JSON.


def examples(*values: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(values)})


class Problem(Result):
    """An RFC 9457 problem document."""

    model_config = examples(
        {
            "status": 422,
            "title": "Invalid input",
            "code": "wrong_dimension",
            "detail": "vectors[17] has 3 values; this index has 2 dimensions",
        }
    )

    status: int
    title: str
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the place, for people.")
