"""Tables whose columns have names, as in pandas, Polars and Arrow. None of these libraries is imported."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from knnd.client import operations
from knnd.client.calls import Call
from knnd.client.door import Door
from knnd.client.foreign_values import with_gaps
from knnd.errors import InvalidInputError
from knnd.model.names import folded, spellings

_PACKED_ARRAY = {"dtype", "shape", "data"}
_LONGEST_NAME = 512


async def with_input(
    door: Door, index: str, field: str, values: Any, options: Mapping[str, Any], is_write: bool = False
) -> dict[str, Any]:
    """The fields of a request: its options, and `values`, which were given as `field` ("vector" or "vectors").

    Dicts are records. Named columns are matched to the index's features, which costs a call. They become records if
    they come as a list of rows, or if the index has categories or imputes. A write gives their names to an index that
    has none, and takes the index's label and id columns if it is given no others.
    """
    as_records = "record" if field == "vector" else "records"
    if (given := options.get(as_records)) is not None:
        return {field: values, **options, as_records: records_of(given)}
    if values is None or type(values).__name__ == "ndarray":
        return {field: values, **options}
    is_list_of_rows = field == "vectors" and isinstance(values, list | tuple)
    first = next(iter(values), None) if is_list_of_rows else values
    if _is_record(first):
        return {**options, as_records: values}
    if not has_names(first):
        return {field: values, **options}
    labels, settings = _labels(values), await door.call(Call(operations.DESCRIBE_INDEX, index))
    if is_list_of_rows and settings["features"]:
        return {**options, as_records: [*map(records_of, values)]}
    if not (features := settings["features"]):
        return {field: values, **({"features": labels} if is_write and _are_names(labels, settings) else {}), **options}
    if is_write:
        options = {**options, **_own_columns(values, labels, settings, options)}
    chosen = _matching(labels, features)
    values = values.select(chosen) if hasattr(type(values), "column_names") else values[chosen]
    if settings["categorical"] or settings["missing"] == "impute":
        return {**options, as_records: records_of(values, features)}
    return {field: values, **options}


def records_of(table: Any, names: Sequence[str] | None = None) -> Any:
    """A table's rows as dicts, with None in its gaps, or one dict for one row of it. Anything else stays as it is."""
    if isinstance(table, Mapping) or not has_names(table):
        return table
    labels = _labels(table)
    if len(keys := dict.fromkeys(names or map(str, labels))) < len(labels):
        raise InvalidInputError("the input has two columns of one name", "unknown_column")
    if (row := with_gaps(table)) is not None:
        return dict(zip(keys, row, strict=True))
    columns = [with_gaps(table[label]) or [] for label in labels]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def has_names(vectors: Any) -> bool:
    """Whether the input names its columns. The numbers that pandas gives by default are no names."""
    return type(vectors).__name__ not in ("ndarray", "list") and (labels := _labels(vectors)) != [*range(len(labels))]


def _own_columns(
    table: Any, labels: Sequence[Any], settings: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """The labels and the ids that a table holds under the names that the index remembers."""
    rows = metadata if isinstance(metadata := options.get("metadata"), Iterable) else ()
    is_labelled = any(isinstance(row, Mapping) and "label" in row for row in rows)
    wanted = {
        "ids": settings["id_column"] if options.get("ids") is None else None,
        "labels": settings["label_column"] if options.get("labels") is None and not is_labelled else None,
    }
    return {field: table[found[0]] for field, name in wanted.items() if (found := spellings(name, labels))}


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != _PACKED_ARRAY


def _are_names(labels: Sequence[Any], settings: Mapping[str, Any]) -> bool:
    """Whether the labels could be the features of this index."""
    is_text = all(isinstance(label, str) and len(label) <= _LONGEST_NAME for label in labels)
    return is_text and len(labels) == len(set(map(folded, labels))) == settings["dimension"]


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
