"""What all requests and results share: their base classes, and the types of their columns."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from pydantic.json_schema import SkipJsonSchema


class Request(BaseModel):
    """The input of an operation. Make every optional field nullable, since null counts as absent."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    @property
    def writes(self) -> bool:
        """Whether this request makes a change although its operation usually only reads."""
        return False


class Nothing(Request):
    """The request of an operation that takes no input."""


class Result(BaseModel):
    """The shape of an operation's answer. The engine answers with columns, so these models only describe."""

    model_config = ConfigDict(defer_build=True)
    has_frame: ClassVar[bool] = False  # Whether HTTP callers may ask for a frame instead of JSON; see `packed`.


@dataclass(frozen=True)
class InPython:
    """Marks a field whose type in the Python methods differs from its JSON. With None, they do not have it."""

    annotation: str | None


ARRAY = InPython("Array")
HTTP_ONLY = InPython(None)


def examples(*values: Any) -> ConfigDict:
    """Examples for the schema. A test sends each example of a request."""
    return ConfigDict(json_schema_extra={"examples": list(values)})


class PackedArray(BaseModel):
    """An array as base64 of its little-endian values, row by row."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    dtype: Literal["float32", "float64", "int64"]
    shape: list[Annotated[int, Field(ge=0)]] = Field(min_length=1, max_length=2)
    data: str


# The schema leaves out the packed answer, or generated clients would have to tell the two forms apart.
AsPacked = Annotated[SkipJsonSchema[bool | None], HTTP_ONLY]

Id = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)] | Annotated[str, Field(min_length=1)]
Label = str | int | float | bool | None
Path = Annotated[str, Field(min_length=1, max_length=1_024)]
Ttl = Annotated[float, Field(gt=0, le=1e10)] | Literal["none"] | None

# Pydantic passes these through. They may be large, and what is valid depends on the index: `engine.inputs` reads them.
Vector = Annotated[list[float] | PackedArray | None, SkipValidation, InPython("ArrayLike | None")]
Vectors = Annotated[list[list[float]] | PackedArray | None, SkipValidation, InPython("ArrayLike | None")]
Radii = Annotated[
    float | list[float] | PackedArray | None, SkipValidation, InPython("float | Sequence[float] | Array | None")
]
Record = Annotated[
    dict[str, Any] | None,
    SkipValidation,
    Field(description="Instead of vector: a value for each feature, by its name. Other keys are ignored."),
    InPython("Any | None"),
]
Records = Annotated[list[dict[str, Any]] | None, SkipValidation, InPython("Any | None")]
QueryRecords = Annotated[Records, Field(description="Instead of vectors: objects with a value for each feature.")]
OneId = Annotated[Id | None, SkipValidation]
Ids = Annotated[list[Id] | PackedArray | None, SkipValidation, InPython("Sequence[int | str] | Array | None")]
Labels = Annotated[list[Label] | None, SkipValidation, InPython("Sequence[Any] | Array | None")]
Metadata = Annotated[list[dict[str, Any] | None] | None, SkipValidation]
Where = Annotated[
    dict[str, Any] | None,
    SkipValidation,
    Field(description='Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}.'),
]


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
