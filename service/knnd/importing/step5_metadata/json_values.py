"""Columns of values as JSON texts, byte for byte as orjson writes them, with no Python object for each row."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from knnd.importing import cells
from knnd.model.imports import DecimalMark

ColumnType = Literal["number", "text", "boolean"]

_TEXT = pa.large_string()
_INTEGER = r"^[-+]?[0-9]+$"
_STARTS: dict[ColumnType, str] = {"text": '^"', "number": "^[-0-9]", "boolean": "^[tf]"}
_SLICE = 1 << 16  # orjson holds the GIL, so give it a little at a time.
_SAME_IN_ORJSON = r'^(?:"(?:[^\\]|\\[^u])*"|0|-?[1-9][0-9]{0,17}|true|false)$'


class Values(NamedTuple):
    """A column as JSON texts."""

    json: pa.Array  # Null for a missing value.
    type: ColumnType | None  # None if there are no values, or values of other kinds.
    canonical: bool = True  # Otherwise it is JSON, but orjson may write it differently.


class WrongCellError(Exception):
    """A cell does not fit the type of its column."""

    def __init__(self, cell: str) -> None:
        self.cell = cell


def cleaned(texts: pa.Array, markers: Collection[str] = ("",)) -> pa.Array:
    """Cells without their padding, and null where they are missing."""
    texts = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(texts, pa.array(markers, _TEXT))
    return pc.if_else(missing, None, texts) if missing.true_count else texts


def unguarded(texts: pa.Array) -> pa.Array:
    """Cells without their formula guards. If a formula has none, the apostrophes are part of the text."""
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    formulas = texts.filter(pc.match_substring_regex(texts, "^[-=+@]"))
    if len(formulas) and not _all_match(formulas, r"^[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?$"):
        return texts
    return pc.replace_substring_regex(texts, cells.FORMULA_GUARD, r"\1")


def of_cells(texts: pa.Array, mark: DecimalMark, wanted: ColumnType | None) -> Values:
    """Numbers if every cell is a plain one, unless `wanted` decides."""
    if texts.null_count == len(texts):
        return Values(texts, None)
    if wanted == "boolean":
        return Values(_parsed_booleans(texts), "boolean")
    if wanted == "number" or not (wanted or _all_match(texts, cells.PHONE_NUMBER)):
        try:
            return Values(_parsed_numbers(texts, mark), "number")
        except WrongCellError:
            if wanted:
                raise
    return Values(_quoted(texts), "text")


def of_typed(array: pa.Array) -> Values:
    if pa.types.is_floating(array.type):
        return Values(_floats(array), "number")
    if pa.types.is_integer(array.type):
        return Values(array.cast(_TEXT), "number")
    return Values(array.cast(_TEXT), "boolean") if pa.types.is_boolean(array.type) else Values(_quoted(array), "text")


def of_json(texts: pa.Array) -> Values:
    texts = pc.if_else(pc.is_in(texts, pa.array(["NaN", "Infinity", "-Infinity"], _TEXT)), None, texts)
    kind = next((kind for kind, start in _STARTS.items() if _all_match(texts, start)), None)
    return Values(texts, kind, texts.null_count == len(texts) or _all_match(texts, _SAME_IN_ORJSON))


def of_json_cells(texts: pa.Array) -> Values:
    """Cells of delimited text that hold JSON. One that does not is a string, as written."""
    return of_json(pa.array([text and _as_json(text) for text in texts.to_pylist()], _TEXT))


def check_integers(texts: pa.Array) -> None:
    """Refuse JSON that holds an integer of more than 64 bits, which orjson would round."""
    for text in texts.filter(pc.match_substring_regex(texts, r"(?:^|[\[:,])\s*-?[0-9]{19}")).to_pylist():
        integers: list[str] = []
        with suppress(ValueError, RecursionError):  # These are refused later.
            json.loads(text, parse_int=integers.append)
        if any(len(digits) > 20 or not -(2**63) <= int(digits) < 2**64 for digits in integers):
            raise WrongCellError(text)


def as_cells(values: Values) -> pa.Array:
    """Strings without their quotes and escapes, and other values as their JSON."""
    texts = values.json
    escaped = pc.and_(pc.starts_with(texts, '"'), pc.match_substring(texts, "\\")).fill_null(False)
    plain = pc.if_else(pc.starts_with(texts, '"'), pc.binary_slice(texts.cast(pa.large_binary()), 1, -1), texts)
    decoded = [orjson.loads(text) for text in texts.filter(escaped).to_pylist()]
    return pc.replace_with_mask(plain.cast(_TEXT), escaped, pa.array(decoded, _TEXT))


def joined(*parts: pa.Array | str) -> pa.Array:
    """Null where any part is."""
    arguments = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def _all_match(texts: pa.Array, pattern: str) -> bool:
    """False if all are null."""
    first = pc.match_substring_regex(texts[:64], pattern)
    return pc.all(first).as_py() is not False and bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())


def _as_json(text: str) -> str:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.dumps(text).decode()
    return text


def _parsed_booleans(texts: pa.Array) -> pa.Array:
    found = pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true", "0", "1"], _TEXT))
    if len(others := texts.filter(found.is_null()).drop_null()):
        raise WrongCellError(others[0].as_py())
    return pa.array(["false", "true"] * 2, _TEXT).take(found)


def _parsed_numbers(texts: pa.Array, mark: DecimalMark) -> pa.Array:
    pattern = f"^{cells.plain_number(mark)}$"
    if not _all_match(texts, pattern):
        raise WrongCellError(texts.filter(pc.invert(pc.match_substring_regex(texts, pattern)))[0].as_py())
    whole = pc.match_substring_regex(texts, _INTEGER)
    unsigned = pc.ascii_ltrim(texts, "+")
    whole_texts = pc.if_else(whole, unsigned, None)
    try:
        integers = whole_texts.cast(pa.int64()).cast(_TEXT)
    except pa.ArrowInvalid:
        raise WrongCellError(max(whole_texts.drop_null().to_pylist(), key=lambda text: (len(text), text))) from None
    if pc.all(whole).as_py():
        return integers
    floats = pc.replace_substring(unsigned, mark, ".").cast(pa.float64())
    if len(too_large := texts.filter(pc.is_inf(floats))):
        raise WrongCellError(too_large[0].as_py())
    return pc.coalesce(integers, _floats(floats))


def _floats(array: pa.Array) -> pa.Array:
    numbers = array.to_numpy(zero_copy_only=False)
    slices = (numbers[start : start + _SLICE] for start in range(0, len(numbers), _SLICE))
    lists = [orjson.dumps(part, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] for part in slices]
    return pc.if_else(np.isfinite(numbers), pc.split_pattern(pa.array(lists, _TEXT), ",").flatten(), None)


def _quoted(texts: pa.Array) -> pa.Array:
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    special = data[(data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))]
    for byte in np.unique(special)[::-1].tolist():  # The backslash comes first.
        texts = pc.replace_substring(texts, chr(byte), orjson.dumps(chr(byte))[1:-1])
    return joined('"', texts, '"')
