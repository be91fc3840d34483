"""What a cell of text holds. The patterns mean the same to Python, DuckDB and Arrow."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from knnd.model.imports import DecimalMark
from knnd.model.media import FORMULA_START

Content = Literal["number", "boolean", "vector", "blank", "other"]

SEPARATORS = " \t\n,;"  # A cell or a row that holds nothing else is empty.
FORMULA_GUARD = f"^'({FORMULA_START})"
# What Python prints around a vector or its values, less the closing parentheses; and the quotes of a JSON string.
VECTOR_WRAPPING = r"""(?:np\.|numpy\.)?(?:array|tensor|u?int[0-9]+|float[0-9]+)\(|,\s*(?:dtype|device)=[\w.:']+|^"|"$"""
PHONE_NUMBER = r"^\+[1-9][0-9]{7,14}$"  # In its international form.
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f'\u2019"

_NUMBER = re.compile(rf"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+){_EXPONENT}")
# Also what a person would call a number. Such a column is a feature that fails loudly, not one that is left out.
_NUMBER_LIKE = re.compile(
    rf"[-+\u2212($€£¥ ]{{0,3}}(?:\d{{1,3}}(?:[.,{_GROUP_MARKS}]\d{{3}})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    rf"{_EXPONENT}[-)%$€£¥ \u00a0]{{0,3}}|[-+]?(?i:inf|infinity)"
)
_CODE = re.compile(r"0[0-9]+")
_VALUES = r"\s*[-+]?\.?[0-9][-+0-9.,eE\snaif]*"
_VECTOR = re.compile(rf"\[{_VALUES}\]|\({_VALUES}\)|\{{{_VALUES}\}}")  # Not an interval such as (0, 10].
_WRAPPING = re.compile(VECTOR_WRAPPING)
_LIST_MARKS = re.compile(r"""(?:^\w+\()|[\s,;|\[\](){}'"]+""")
_ELEMENT = re.compile(r"[^\s,\[\](){}]+")


def plain_number(mark: DecimalMark) -> str:
    """A number that loses nothing when it is stored as one, which rules out leading zeros."""
    return rf"[-+]?(?:(?:0|[1-9][0-9]*)(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


def grouped_number(mark: DecimalMark) -> str:
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:{group_mark(mark)}[0-9]{{3}})+(?:[{mark}][0-9]*)?"


def group_mark(mark: DecimalMark) -> str:
    return f"[{'.' if mark == ',' else ','}{_GROUP_MARKS}]"


def is_blank(cell: str) -> bool:
    return not cell.strip(SEPARATORS)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_number_like(cell: str) -> bool:
    return len(cell) < 400 and bool(_NUMBER_LIKE.fullmatch(cell.strip()))


def is_code(cell: str) -> bool:
    return bool(_CODE.fullmatch(cell.strip()))


def are_codes(cells: list[str]) -> bool:
    """Whether these numbers only name something: one has a leading zero, or all are phone numbers."""
    return any(map(is_code, cells)) or (bool(cells) and all(re.match(PHONE_NUMBER, cell) for cell in cells))


def is_wrapped(cell: str) -> bool:
    return ("(" in cell or cell.startswith('"')) and "[" in cell and bool(_WRAPPING.search(cell))


def resemble_vectors(cells: list[str]) -> bool:
    """Whether these cells are equally long lists of fractions, in a spelling that `vector_length` does not know."""
    lists = [list(filter(None, _LIST_MARKS.split(cell))) for cell in cells[:5]]
    items = [item for each in lists for item in each]
    are_fractions = all(map(is_number, items)) and 2 * sum("." in item for item in items) > len(items)
    return are_fractions and len(set(map(len, lists))) == 1 and len(lists[0]) > 2


def vector_length(cell: str) -> int:
    """0 for a cell that is no vector."""
    if is_wrapped(cell):
        cell = _WRAPPING.sub("", cell).replace(")", "")
    return len(_ELEMENT.findall(cell)) if _VECTOR.fullmatch(cell.strip()) else 0


def present(cells: Iterable[str | None], markers: Collection[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip() not in markers and not is_blank(cell)]


def content_of(cells: list[str]) -> Content:
    """What at least half of these cells hold, so that a typo does not change what its column is."""
    if not cells:
        return "blank"
    if 2 * sum(map(is_number_like, cells)) >= len(cells):
        return "number"
    if 2 * sum(cell.lower() in ("true", "false") for cell in cells) > len(cells):
        return "boolean"
    lengths = Counter(map(vector_length, cells[:20]))
    length, count = max(lengths.items(), key=lambda pair: pair[1] if pair[0] else 0)
    return "vector" if length and 2 * count >= lengths.total() else "other"


def unguarded(cell: str) -> str:
    return re.sub(FORMULA_GUARD, r"\1", cell)


def quoted(text: str) -> str:
    """For a message."""
    return f'"{text[:60]}..."' if len(text) > 60 else f'"{text}"'


def listed(names: Sequence[str]) -> str:
    """For a message."""
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + more
