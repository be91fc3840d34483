"""The columns beside the features, as ids and metadata."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError, Place
from knnd.importing import cells, members, values
from knnd.importing.members import Members, as_texts
from knnd.importing.roles import Roles
from knnd.importing.rows import Rows
from knnd.importing.table import Column, distinct_names, place_of
from knnd.importing.values import ColumnType, Values
from knnd.model import limits
from knnd.model.imports import ReadOptions
from knnd.model.names import folded
from knnd.resources import threads
from knnd.store import metadata
from knnd.store.points import Ids
from knnd.store.protocol import IdKind
from knnd.store.texts import Texts

_PARSED_BYTES = 1 << 18  # orjson holds the GIL, and its objects are many times the size of their text.
_COPIES = 3  # Of a column, while it is converted.
_BYTES_PER_CELL = 24  # For finding the distinct ones.


class Described(NamedTuple):
    metadata: Texts | None
    column_types: Mapping[str, str]
    empty: list[Column]  # Columns without a single value, which are left out.


def read_ids(rows: Rows, column: Column, roles: Roles, kind: IdKind | None, hold: Callable[[int], object]) -> Ids:
    """NA and the like are ids as good as any, so only a blank cell is missing."""
    hold(sum(array.nbytes for array in rows.kept.values()) + _COPIES * rows.kept[column].nbytes)
    if column.syntax == "cell":
        chunks = threads.run(partial(values.cleaned, markers=frozenset([""])), rows.kept[column].chunks)
        texts, is_text = pa.concat_arrays(chunks), False
    else:
        typed = _as_written(rows.kept[column].combine_chunks(), column)
        texts, is_text = values.as_cells(typed), typed.type == "text"
    if texts.null_count:
        raise _refusal(rows, pc.index(texts.is_null(), True).as_py(), column, "the id is missing", "invalid_id")
    if kind == "string" or (is_text and kind is None):
        return as_texts(texts)
    integers = _integers(texts, roles)
    if isinstance(integers, int) and kind:
        problem = f"{cells.quoted(texts[integers].as_py())} is no integer; this index holds integer ids"
        raise _refusal(rows, integers, column, problem, "wrong_id_kind")
    return as_texts(texts) if isinstance(integers, int) else integers


def describe(
    rows: Rows, roles: Roles, options: ReadOptions, known_types: Mapping[str, str], hold: Callable[[int], object]
) -> Described:
    """This takes the columns out of `rows`. `hold` is told the bytes that they and the next step need."""
    columns = [roles.label, *roles.metadata] if roles.label else roles.metadata
    spellings = {folded(name): name for name in known_types}  # One field, however later files spell it.
    given = distinct_names("label" if column is roles.label else column.name for column in columns)
    names = [spellings.get(folded(name), name) for name in given]
    fields: list[Members] = []
    types, empty, canonical, spread = {}, [], True, None
    held, count = sum(array.nbytes for array in rows.kept.values()), len(rows.vectors)
    for name, column in zip(names, columns, strict=True):
        size = rows.kept[column].nbytes
        hold(held + _COPIES * size + _BYTES_PER_CELL * len(rows.kept[column]))
        known = known_types.get(name)
        wanted: ColumnType | None = "number" if known == "number" else "text" if known else None
        found, positions = _column_values(rows, column, roles, options, wanted)
        if found.json.null_count == len(found.json) or (column.content == "blank" and _is_debris(found)):
            empty.append(column)
        elif name == "metadata" and pc.all(pc.starts_with(found.json, "{")).as_py():
            spread = as_texts(found.json.take(_for_each_point(rows, column, positions)).fill_null("{}"))
            held += spread.nbytes
        else:
            _refuse_late_numbers(column, found, roles)
            # A JSON object that lacks a key is not the same as one whose value is null.
            texts = found.json if options.format == "jsonl" else found.json.fill_null("null")
            key = f",{orjson.dumps(name).decode()}:"
            hold(held + _COPIES * size + 2 * len(key) * len(texts))
            fields.append(Members(values.joined(key, texts).fill_null(""), positions, rows.holders.get(column)))
            held += fields[-1].nbytes
            types.update({name: found.type} if found.type else {})
            canonical &= found.canonical
        held -= 0 if column in rows.holders else size  # Those share their memory.
        del found
    if not fields and spread is None:
        return Described(None, types, empty)
    offsets = members.offsets_of(fields, count)
    hold(held + int(offsets[-1]) + 3 * offsets.nbytes)
    objects = members.objects(fields, offsets)
    fields.clear()
    if not canonical or spread is not None or np.diff(offsets).max() > limits.METADATA_BYTES:
        hold(3 * (objects.nbytes + (0 if spread is None else spread.nbytes)))
        objects = _encoded_again(objects, spread)
    return Described(objects, types, empty)


def _for_each_point(rows: Rows, column: Column, positions: pa.Array) -> pa.Array:
    """Null for a point that has no cell in the column."""
    if column not in rows.holders:
        return positions
    spread = np.full(len(rows.vectors), -1)
    spread[rows.holders[column]] = positions
    return pa.array(spread, mask=spread < 0)


def _column_values(
    rows: Rows, column: Column, roles: Roles, options: ReadOptions, wanted: ColumnType | None
) -> tuple[Values, pa.Array]:
    """The distinct values, since a label has few, and each point's position among them."""
    encoded = rows.kept.pop(column).combine_chunks().dictionary_encode(null_encoding="encode")
    distinct, positions = encoded.dictionary, encoded.indices
    if column.syntax == "cell":
        texts, mark = values.cleaned(distinct, options.markers), roles.selection.decimal
        texts = pc.utf8_normalize(texts, "NFC") if pc.all(pc.string_is_ascii(texts)).as_py() is False else texts
    else:
        found = _as_written(distinct, column)
        if wanted is None or found.type in (None, wanted) or options.format == "jsonl":
            return found, positions
        texts, mark = values.as_cells(found), "."
    try:
        return values.of_cells(texts, mark, wanted), positions
    except values.NotANumberError as error:
        point = pc.index(texts.take(positions), error.cell).as_py()
        problem = f"{cells.quoted(error.cell)} is not a plain number, and earlier imports stored numbers here"
        raise _refusal(rows, point, column, problem, "wrong_column_type") from None


def _as_written(array: pa.Array, column: Column) -> Values:
    return values.of_json(array) if column.syntax == "json" else values.of_typed(array)


def _is_debris(found: Values) -> bool:
    """Spreadsheets leave runs of separators to the right of a table."""
    return bool(pc.all(pc.match_substring_regex(found.json, f'^"[{cells.SEPARATORS}]*"$')).as_py())


def _refuse_late_numbers(column: Column, found: Values, roles: Roles) -> None:
    selection = roles.selection
    may_be_feature = selection.inferred and not selection.is_vector and column not in (roles.label, *roles.excluded)
    if may_be_feature and column.content == "blank" and found.type == "number":
        raise InvalidInputError(
            f"column {cells.quoted(column.name)} holds numbers, but none in its first {len(column.sample):,} rows; "
            "make it metadata with exclude, or a feature with features and missing=skip",
            "ambiguous_file",
        )


def _integers(texts: pa.Array, roles: Roles) -> Ids | int:
    """The integers, or the position of the first text that is none. Spreadsheets may write 7 as 7.0."""
    mark = roles.selection.decimal
    for some in (texts[:1], texts):  # Text ids mostly show in the first row.
        whole = pc.match_substring_regex(some, rf"^(?:0|-?[1-9][0-9]*)(?:[{mark}]0+)?$")
        if whole.false_count:
            return int(pc.index(whole, False).as_py())
    if pc.any(pc.match_substring(texts, mark)).as_py():
        texts = pc.replace_substring_regex(texts, f"[{mark}]0+$", "")
    try:
        return np.array(texts.cast(pa.int64()))
    except pa.ArrowInvalid:
        return int(np.abs(texts.cast(pa.float64()).to_numpy()).argmax())


def _encoded_again(objects: Texts, spread: Texts | None) -> Texts:
    """The slow way, which checks the limits too."""
    parts = []
    ends = objects.offsets if spread is None else objects.offsets + spread.offsets
    for start, stop in members.slices(ends, _PARSED_BYTES):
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


def _refusal(rows: Rows, point: int, column: Column, problem: str, code: str) -> InvalidInputError:
    return InvalidInputError(f"{place_of(rows.table, rows.row_of(point), column)}: {problem}", code)
