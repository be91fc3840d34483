"""The columns beside the features, as a JSON object for each point."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError, Place
from knnd.importing import cells
from knnd.importing.source import SourceColumn, distinct_names, refusal
from knnd.importing.step3_roles.roles import Roles
from knnd.importing.step4_vectors import Dataset
from knnd.importing.step5_metadata import json_objects, json_values, labels
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.importing.step5_metadata.json_objects import Members, as_texts
from knnd.importing.step5_metadata.json_values import Values
from knnd.importing.step5_metadata.stored_types import StoredType
from knnd.model import limits
from knnd.model.names import folded
from knnd.store import metadata
from knnd.store.texts import Texts

_PARSED_BYTES = 1 << 18  # orjson holds the GIL, and its objects are many times the size of their text.
COPIES = 3  # Of a column, while it is converted.
_BYTES_PER_CELL = 24  # For finding the distinct ones.


class Described(NamedTuple):
    """The metadata of a file's points."""

    metadata: Texts | None
    column_types: Mapping[str, str]
    empty: list[SourceColumn]  # Columns without a single value, which are left out.
    classes: list[dict[str, Any]] | None


def describe(reader: ColumnReader, stored: Mapping[str, StoredType], hold: Callable[[int], object]) -> Described:
    """This takes the columns out of the dataset. `hold` is told the bytes that they and the next step need."""
    dataset, roles = reader.dataset, reader.roles
    columns = [roles.label, *roles.metadata] if roles.label else roles.metadata
    spellings = {folded(name): name for name in stored}  # One field, however later files spell it.
    given = distinct_names("label" if column is roles.label else column.name for column in columns)
    names = [spellings.get(folded(name), name) for name in given]
    fields: list[Members] = []
    types, empty, canonical, spread, classes = {}, [], True, None, None
    held, count = sum(array.nbytes for array in dataset.kept.values()), len(dataset.vectors)
    for name, column in zip(names, columns, strict=True):
        size = dataset.kept[column].nbytes
        hold(held + COPIES * size + _BYTES_PER_CELL * len(dataset.kept[column]))
        found, positions = reader.distinct_values(column, stored.get(name))
        del dataset.kept[column]
        classes = labels.classes_of(found, positions) if column is roles.label else classes
        if found.json.null_count == len(found.json) or (column.content == "blank" and _is_debris(found)):
            empty.append(column)
        elif name == "metadata" and pc.all(pc.starts_with(found.json, "{")).as_py():
            spread = as_texts(found.json.take(_for_each_point(dataset, column, positions)).fill_null("{}"))
            held += spread.nbytes
        else:
            _refuse_late_numbers(column, found, roles)
            # A JSON object that lacks a key is not the same as one whose value is null.
            texts = found.json if reader.options.is_json or column in roles.parsed else found.json.fill_null("null")
            key = f",{orjson.dumps(name).decode()}:"
            hold(held + COPIES * size + 2 * len(key) * len(texts))
            fields.append(Members(json_values.joined(key, texts).fill_null(""), positions, dataset.holders.get(column)))
            held += fields[-1].nbytes
            types.update({name: found.type} if found.type else {})
            canonical &= found.canonical
        held -= 0 if column in dataset.holders else size  # Those share their memory.
        del found
    if not fields and spread is None:
        return Described(None, types, empty, classes)
    offsets = json_objects.offsets_of(fields, count)
    hold(held + int(offsets[-1]) + 3 * offsets.nbytes)
    objects = json_objects.objects(fields, offsets)
    fields.clear()
    if not canonical or spread is not None or np.diff(offsets).max() > limits.METADATA_BYTES:
        hold(3 * (objects.nbytes + (0 if spread is None else spread.nbytes)))
        objects = _encoded_again(objects, spread)
    return Described(objects, types, empty, classes)


def _for_each_point(dataset: Dataset, column: SourceColumn, positions: pa.Array) -> pa.Array:
    """Null for a point that has no cell in the column."""
    if column not in dataset.holders:
        return positions
    spread = np.full(len(dataset.vectors), -1)
    spread[dataset.holders[column]] = positions
    return pa.array(spread, mask=spread < 0)


def _is_debris(found: Values) -> bool:
    """Spreadsheets leave runs of separators to the right of a table."""
    return bool(pc.all(pc.match_substring_regex(found.json, f'^"[{cells.SEPARATORS}]*"$')).as_py())


def _refuse_late_numbers(column: SourceColumn, found: Values, roles: Roles) -> None:
    projection = roles.projection
    may_be_feature = projection.inferred and not projection.is_vector and column not in (roles.label, *roles.excluded)
    if may_be_feature and column.content == "blank" and found.type == "number":
        raise refusal(
            f"column {cells.quoted(column.name)} holds numbers, but none in its first {len(column.sample):,} rows",
            "make it metadata with `exclude`, or a feature with `features` and `missing=skip`",
            "ambiguous_file",
        )


def _encoded_again(objects: Texts, spread: Texts | None) -> Texts:
    """The slow way, which checks the limits too."""
    parts = []
    ends = objects.offsets if spread is None else objects.offsets + spread.offsets
    for start, stop in json_objects.slices(ends, _PARSED_BYTES):
        parsed = _parsed(objects, start, stop)
        if spread is not None:
            parsed = [inner | outer for inner, outer in zip(_parsed(spread, start, stop), parsed, strict=True)]
        parts.append(metadata.encode(parsed, start))
    return Texts.concatenate(parts)


def _parsed(objects: Texts, start: int, stop: int) -> list[dict[str, Any]]:
    part = objects.slice(start, stop)
    try:
        return part.parsed()
    except orjson.JSONDecodeError:
        position = next(at for at, text in enumerate(part.to_bytes()) if not _is_json(text or b"{}"))
        problem = "holds a number that is not finite, or is nested too deeply"
        raise InvalidInputError((Place("metadata", start + position), f" {problem}"), "invalid_metadata") from None


def _is_json(text: bytes) -> bool:
    try:
        orjson.loads(b"[%b]" % text)
    except orjson.JSONDecodeError:
        return False
    return True
