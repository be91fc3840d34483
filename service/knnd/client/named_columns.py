"""Tables whose columns have names, as in pandas, Polars and Arrow. None of these libraries is imported."""

from collections.abc import Sequence
from typing import Any

from knnd.client import operations
from knnd.client.calls import Call
from knnd.client.door import Door
from knnd.errors import InvalidInputError
from knnd.model.names import folded


def has_names(vectors: Any) -> bool:
    """Whether the input names its columns. The numbers that pandas gives by default are no names."""
    return type(vectors).__name__ not in ("ndarray", "list") and (labels := _labels(vectors)) != [*range(len(labels))]


async def in_index_order(door: Door, index: str, vectors: Any) -> Any:
    """The columns that the index's features name, which costs a call."""
    labels = _labels(vectors)
    if not (features := (await door.call(Call(operations.DESCRIBE_INDEX, index)))["features"]):
        return vectors
    chosen = _matching(labels, features)
    return vectors.select(chosen) if hasattr(type(vectors), "column_names") else vectors[chosen]


def _labels(vectors: Any) -> list[Any]:
    """The type is asked, since pandas shows each column as an attribute of the object."""
    if hasattr(type(vectors), "iloc") and vectors.ndim == 1 and any(map(_is_vector, vectors.iloc[:1])):
        return []  # A column of vectors, whose index names rows.
    for attribute in ("column_names", "columns", "index"):  # Of Arrow; of a DataFrame; of one row of it.
        if hasattr(type(vectors), attribute) and not callable(labels := getattr(vectors, attribute)):
            return list(labels)
    return []


def _is_vector(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not isinstance(cell, str | bytes)


def _matching(labels: Sequence[Any], features: Sequence[str]) -> list[Any]:
    by_name: dict[str, list[Any]] = {}
    for label in labels:
        by_name.setdefault(folded(str(label)), []).append(label)
    for feature in features:
        if (count := len(by_name.get(folded(feature), ()))) != 1:
            raise InvalidInputError(
                f"the index has the feature {feature!r}, and the input has {count or 'no'} columns of that name; "
                "rename its columns, or pass an array to take them by position",
                "unknown_column",
            )
    return [by_name[folded(feature)][0] for feature in features]
