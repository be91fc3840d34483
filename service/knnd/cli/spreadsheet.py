"""CSV that is safe to open in a spreadsheet, written a column at a time."""

import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np
import orjson

from knnd.model.arrays import Array
from knnd.model.media import FORMULA_START

_FORMULA = re.compile(FORMULA_START)
_NUMBER = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')
_MAY_NEED_CARE = re.compile(r"""\0['=+\-@ \0]""")
_CELLS_AT_ONCE = 200_000


def write(file: IO[bytes], columns: Sequence[tuple[str, Array]]) -> None:
    file.write(header([name for name, _ in columns]))
    step = max(1, _CELLS_AT_ONCE // len(columns))
    for start in range(0, len(columns[0][1]), step):
        file.write(lines(cells(values[start : start + step]) for _, values in columns))


def cells(values: Sequence[Any] | Array) -> list[str]:
    """A column of JSON values. Null and NaN are blank; lists and objects are JSON."""
    if not len(values):
        return []
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.ndim == 2:
            return [f'"[{row}]"' for row in number_rows(values)]
        return _numbers(np.ascontiguousarray(values))
    values = values.tolist() if isinstance(values, np.ndarray) else values
    kinds = set(map(type, values))
    if kinds <= {int, float, bool, type(None)}:
        return _numbers(values)
    if kinds == {str} and _are_plain(values):
        return list(values)
    return [_cell(value) for value in values]


def number_rows(matrix: Array) -> list[str]:
    """Each row's values with commas between, in the fewest digits that read back the same."""
    if not len(matrix):
        return []
    return orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2].split("],[")


def lines(columns: Iterable[Sequence[str]]) -> bytes:
    """A line for each row of these columns of cells."""
    return "\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()


def header(names: Sequence[str]) -> bytes:
    return f"{','.join(cells(names))}\n".encode()


def _numbers(values: Sequence[Any] | Array) -> list[str]:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1].replace("null", "").split(",")


def _are_plain(texts: Sequence[str]) -> bool:
    """One look at all of them together spares most columns a look at each."""
    joined = "\0".join(["", *texts, ""])
    return not (any(mark in joined for mark in (*'",;\t\r\n', " \0")) or _MAY_NEED_CARE.search(joined))


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        text = orjson.dumps(value).decode()
    elif _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        text = f"'{value}"
    else:
        text = value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
