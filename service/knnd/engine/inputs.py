"""The columns of a request as the engine's own types. Each may come as a list, a packed array or a NumPy array."""

import math
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from knnd.errors import InvalidInputError, Place
from knnd.model import packed
from knnd.model.arrays import Floats
from knnd.model.names import is_same, rename
from knnd.model.validation import refusal
from knnd.search.space import wrong_dimension
from knnd.store import id_rules
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import parse_filter
from knnd.store.metadata import encode
from knnd.store.points import Ids, concatenate_ids
from knnd.store.protocol import State
from knnd.store.texts import Texts

Part = TypeVar("Part")

_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
_Numbers = Annotated[list[float], Field(fail_fast=True)]
_NUMBERS = TypeAdapter[Any](_Numbers, config=_STRICT)
_NUMBER = TypeAdapter[float](float, config=_STRICT)
_ROWS = TypeAdapter[Any](Annotated[list[_Numbers], Field(fail_fast=True)], config=_STRICT)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class SlicedList(ABC):
    """A list that is too long to exist as Python objects all at once."""

    @abstractmethod
    def converted(self, convert: Callable[[list[Any]], Part]) -> Iterator[Part]:
        """`convert` applied to the elements of each slice in turn."""


def vector(value: Any, state: State) -> Floats:
    """One vector, as a matrix of one row."""
    if isinstance(value, dict):
        value = packed.unpack(value, "vector", axes=1)
    elif not isinstance(value, np.ndarray):
        value = np.fromiter(_numbers(_NUMBERS, value, "vector"), np.float64, len(value))
    if len(value) != state.settings.dimension:
        raise wrong_dimension(Place("vector"), len(value), state.settings.dimension)
    row: Floats = value[np.newaxis]
    return row


def vectors(value: Any, state: State) -> Floats:
    """A matrix of vectors. Whether their values suit the metric is checked by whatever uses them."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, dict):
        return packed.unpack(value)
    dimension = state.settings.dimension

    def convert(rows: list[Any]) -> bytes:
        rows = _numbers(_ROWS, rows, "vectors")
        if set(map(len, rows)) - {dimension}:
            odd = next(position for position, row in enumerate(rows) if len(row) != dimension)
            raise wrong_dimension(Place("vectors", odd), len(rows[odd]), dimension)
        return struct.pack(f"{len(rows) * dimension}d", *chain.from_iterable(rows))

    data = bytearray()
    for part in by_slice("vectors", value, convert):
        data += part
    return np.frombuffer(data).reshape(-1, dimension)


def radii(value: Any, queries: int) -> float | Floats:
    """The radius of a batch: one for all queries, or an array with one for each."""
    try:
        if not isinstance(value, list | dict | np.ndarray):
            return _NUMBER.validate_python(value)
        numbers = _NUMBERS.validate_python(value) if isinstance(value, list) else value
    except ValidationError as error:
        raise refusal(error, at="radius") from None
    each = np.asarray(packed.unpack(value, "radius", axes=1) if isinstance(value, dict) else numbers, np.float64)
    if len(each) != queries:
        raise InvalidInputError((Place("radius"), f" has {len(each):,} values for {queries:,} queries"))
    if not (finite := np.isfinite(each)).all():
        raise InvalidInputError((Place("radius", int(finite.argmin())), " is not a finite number"))
    return each


def one_id(value: Any, state: State) -> Ids:
    """One id, as a column of one entry."""
    try:
        return id_rules.parse_ids([value], state.id_kind)
    except InvalidInputError as error:
        error.relocate(lambda _: Place("id"))
        raise


def id_from_text(text: str, state: State) -> Ids:
    """The id that a path names. Only the index knows whether 7 is a number or text."""
    return one_id(int(text) if state.id_kind != "string" and _INTEGER.fullmatch(text) else text, state)


def ids(value: Any, state: State) -> Ids:
    """A column of ids of the index's kind."""
    kind = state.id_kind
    if isinstance(value, dict | np.ndarray):
        numbers = packed.unpack(value, "ids", ("int64",), axes=1) if isinstance(value, dict) else value
        id_rules.parse_ids(numbers[:1].tolist(), kind)
        return np.require(numbers, np.int64, ["C", "A", "W"])

    def convert(values: list[Any]) -> Ids:
        nonlocal kind
        some = id_rules.parse_ids(values, kind)
        kind = id_rules.kind_of(some)
        return some

    return concatenate_ids(list(by_slice("ids", value, convert)))


def labels(value: Any) -> list[Any]:
    """A list of strings, numbers, booleans and nulls."""
    return list(chain.from_iterable(by_slice("labels", value, _checked_labels)))


def metadata(value: Any) -> Texts:
    """A column of metadata objects, as they are stored."""
    return Texts.concatenate(list(by_slice("metadata", value, _encoded_metadata)))


def field(name: str, state: State) -> str:
    """The metadata field that a caller names. The label goes by its imported column's name too."""
    if name in state.settings.categorical:
        problem = f"{name!r} is a feature, and this needs metadata; store a copy there, under another name"
        raise InvalidInputError(problem, "unknown_field")
    return "label" if is_same(name, state.settings.label_column) else name


def patch(value: dict[str, Any], state: State) -> dict[str, Any]:
    """A merge patch, in which the label may go by its imported column's name."""
    _check_sets_no_category(value, state, Place("metadata"))
    rename([value], state.settings.label_column, "label")
    return value


def written_metadata(value: Any, state: State, has_labels: bool, has_features: bool) -> Texts:
    """The metadata of a write, which `has_features` if it has vectors or records. It reads as a patch does."""

    def convert(objects: list[Any]) -> Texts:
        if state.settings.categorical and not has_features:
            for row, each in enumerate(objects):
                if isinstance(each, dict):
                    _check_sets_no_category(each, state, Place("metadata", row))
        if state.settings.label_column and not has_labels:
            rename([each for each in objects if isinstance(each, dict)], state.settings.label_column, "label")
        return _encoded_metadata(objects)

    return Texts.concatenate(list(by_slice("metadata", value, convert)))


def where(value: Any, state: State) -> Filter | None:
    """The conditions of a filter, or None if it has none."""
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InvalidInputError((Place("filter"), " must be an object"), "invalid_filter")
    conditions = parse_filter(value, state.settings)
    if conditions:
        conditions.check(state.settings, state.id_kind)
    return conditions


def named_filter(name: str, value: Any, state: State) -> Filter | None:
    """As `where`, for a filter in a field of another name."""
    try:
        return where(value, state)
    except InvalidInputError as error:
        raise InvalidInputError((Place(name), error.detail.removeprefix("filter")), error.code) from None


def by_slice(name: str, value: Any, convert: Callable[[list[Any]], Part]) -> Iterator[Part]:
    """Convert a list a slice at a time. The rows in an error count from the start of the whole list."""
    if not isinstance(value, list | SlicedList):
        raise InvalidInputError((Place(name), " must be a list"))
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

    return iter([numbered(value)]) if isinstance(value, list) else value.converted(numbered)


def _numbers(adapter: TypeAdapter[Any], value: Any, name: str) -> Any:
    try:
        return adapter.validator.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError(refusal(error, at=name).parts, "invalid_vector") from None


def _check_sets_no_category(value: dict[str, Any], state: State, place: Place) -> None:
    """Filters read the feature and not such a field, so every caller of a compare-and-set on it would win."""
    for name in state.settings.categorical:
        if value.get(name) is not None:
            problem = f" sets {name!r}, which is a feature; to change it, write the point's record"
            raise InvalidInputError((place, problem), "invalid_metadata")


def _checked_labels(values: list[Any]) -> list[Any]:
    if set(map(type, values)) - {str, int, bool, type(None)}:
        for row, label in enumerate(values):
            if isinstance(label, list | dict) or (isinstance(label, float) and not math.isfinite(label)):
                raise InvalidInputError((Place("labels", row), " must be a string, a finite number, a boolean or null"))
    return values


def _encoded_metadata(objects: list[Any]) -> Texts:
    if set(map(type, objects)) - {dict, type(None)}:
        odd = next(position for position, item in enumerate(objects) if not isinstance(item, dict | None))
        raise InvalidInputError((Place("metadata", odd), " must be an object"), "invalid_metadata")
    return encode(objects)
