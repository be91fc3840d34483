"""Field types that turn JSON lists and packed arrays into columns, a slice at a time.

Their validators get the `State` of the index as context.
"""

import math
import struct
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError
from pydantic import ValidationInfo as Info

from knnd.errors import InvalidInputError
from knnd.model import packed
from knnd.model.arrays import Floats
from knnd.server.json.json_parse import LongList, Part
from knnd.server.json.validation import refusal
from knnd.store import id_rules, metadata, points
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import parse_filter
from knnd.store.protocol import State
from knnd.store.texts import Texts

Id = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)] | Annotated[str, Field(min_length=1)]
Label = str | int | float | bool | None

_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
_NUMBERS = TypeAdapter[Any](Annotated[list[float], Field(fail_fast=True)], config=_STRICT)
_ROWS = TypeAdapter[Any](
    Annotated[list[Annotated[list[float], Field(fail_fast=True)]], Field(fail_fast=True)], config=_STRICT
)


class PackedArray(BaseModel):
    """An array as base64 of its little-endian values, row by row."""

    model_config = ConfigDict(extra="forbid")

    dtype: Literal["float32", "float64", "int64"]
    shape: list[Annotated[int, Field(ge=0)]] = Field(min_length=1, max_length=2)
    data: str


def _by_slice(name: str, value: Any, convert: Callable[[list[Any]], Part]) -> Iterator[Part]:
    """An error that names a position within a slice is renumbered for the whole list."""
    if not isinstance(value, list | LongList):
        raise InvalidInputError(f"{name} must be a list")
    start = 0

    def numbered(elements: list[Any]) -> Part:
        nonlocal start
        try:
            part = convert(elements)
        except InvalidInputError as error:
            error.renumber_rows(start)
            raise
        start += len(elements)
        return part

    return value.converted(numbered) if isinstance(value, LongList) else iter([numbered(value)])


def _numbers(adapter: TypeAdapter[Any], value: Any, name: str) -> Any:
    try:
        return adapter.validator.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError(refusal(error, at=name).detail, "invalid_vector") from None


def _state(info: Info) -> State:
    assert isinstance(info.context, State)
    return info.context


def _wrong_dimension(place: str, found: int, dimension: int) -> InvalidInputError:
    return InvalidInputError(f"{place} has {found} values; this index has {dimension} dimensions", "wrong_dimension")


def _read_vector(value: Any, info: Info) -> Floats:
    dimension = _state(info).settings.dimension
    if isinstance(value, dict):
        vector = packed.unpack(value, "vector", axes=1)[np.newaxis]
    else:
        vector = np.fromiter(_numbers(_NUMBERS, value, "vector"), np.float64, len(value))[np.newaxis]
    if vector.shape[1] != dimension:
        raise _wrong_dimension("vector", vector.shape[1], dimension)
    return vector


def _read_vectors(value: Any, info: Info) -> Floats:
    dimension = _state(info).settings.dimension
    if isinstance(value, dict):
        return packed.unpack(value)

    def convert(rows: list[Any]) -> bytes:
        rows = _numbers(_ROWS, rows, "vectors")
        if set(map(len, rows)) - {dimension}:
            odd = next(position for position, row in enumerate(rows) if len(row) != dimension)
            raise _wrong_dimension(f"vectors[{odd}]", len(rows[odd]), dimension)
        return struct.pack(f"{len(rows) * dimension}d", *chain.from_iterable(rows))

    data = bytearray()
    for part in _by_slice("vectors", value, convert):
        data += part
    return np.frombuffer(data).reshape(-1, dimension)


def one_id(value: Any, state: State) -> points.Ids:
    try:
        return id_rules.parse_ids([value], state.id_kind)
    except InvalidInputError as error:
        raise InvalidInputError(error.detail.replace("ids[0]", "id"), error.code) from None


def _read_id(value: Any, info: Info) -> points.Ids:
    return one_id(value, _state(info))


def _read_ids(value: Any, info: Info) -> points.Ids:
    kind = _state(info).id_kind
    if isinstance(value, dict):
        ids = packed.unpack(value, "ids", ("int64",), axes=1)
        id_rules.parse_ids(ids[:1].tolist(), kind)
        return ids

    def convert(values: list[Any]) -> points.Ids:
        nonlocal kind
        ids = id_rules.parse_ids(values, kind)
        kind = id_rules.kind_of(ids)
        return ids

    return points.concatenate_ids(list(_by_slice("ids", value, convert)))


def _checked_labels(labels: list[Any]) -> list[Any]:
    if set(map(type, labels)) - {str, int, bool, type(None)}:
        for position, label in enumerate(labels):
            if isinstance(label, list | dict) or (isinstance(label, float) and not math.isfinite(label)):
                raise InvalidInputError(f"labels[{position}] must be a string, a finite number, a boolean or null")
    return labels


def _read_labels(value: Any) -> list[Any]:
    labels = []
    for part in _by_slice("labels", value, _checked_labels):
        labels += part
    return labels


def _encoded_metadata(objects: list[Any]) -> Texts:
    if set(map(type, objects)) - {dict, type(None)}:
        odd = next(position for position, item in enumerate(objects) if not isinstance(item, dict | None))
        raise InvalidInputError(f"metadata[{odd}] must be an object", "invalid_metadata")
    return metadata.encode(objects)


def _read_metadata(value: Any) -> Texts:
    return Texts.concatenate(list(_by_slice("metadata", value, _encoded_metadata)))


def _read_filter(value: Any) -> Filter | None:
    if not isinstance(value, dict | None):
        raise InvalidInputError("filter must be an object", "invalid_filter")
    return parse_filter(value)


# One vector and one id arrive as columns of one entry.
Vector = Annotated[Floats, PlainValidator(_read_vector, json_schema_input_type=list[float] | PackedArray)]
Vectors = Annotated[Floats, PlainValidator(_read_vectors, json_schema_input_type=list[list[float]] | PackedArray)]
OneId = Annotated[points.Ids, PlainValidator(_read_id, json_schema_input_type=Id)]
Ids = Annotated[points.Ids, PlainValidator(_read_ids, json_schema_input_type=list[Id] | PackedArray)]
Labels = Annotated[list[Any], PlainValidator(_read_labels, json_schema_input_type=list[Label])]
Metadata = Annotated[Texts, PlainValidator(_read_metadata, json_schema_input_type=list[dict[str, Any] | None])]
Where = Annotated[
    Filter | None,
    PlainValidator(_read_filter, json_schema_input_type=dict[str, Any] | None),
    Field(description="Mongo-style: $eq $ne $gt $gte $lt $lte $in $nin $exists $and $or $not, on dotted paths."),
]
