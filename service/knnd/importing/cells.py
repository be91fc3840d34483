"""What a cell of text holds. The patterns mean the same to Python, DuckDB and Arrow."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

from knnd.model.imports import DecimalMark

Content = Literal["number", "vector", "blank", "other"]

SEPARATORS = " \t\n,;"  # A cell or a row that holds nothing else is empty.
# A spreadsheet hides an apostrophe that keeps text from being taken for a formula, and `knnd export` writes one.
FORMULA_GUARD = r"^'('*[-=+@\t\r\n])"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f'\u2019"

_NUMBER = re.compile(rf"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+){_EXPONENT}")
# Also what a person would call a number. Such a column is a feature that fails loudly, not one that is left out.
_NUMBER_LIKE = re.compile(
    rf"[-+\u2212($€£¥ ]{{0,3}}(?:\d{{1,3}}(?:[.,{_GROUP_MARKS}]\d{{3}})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    rf"{_EXPONENT}[-)%$€£¥ \u00a0]{{0,3}}|[-+]?(?i:inf|infinity)"
)
_CODE = re.compile(r"0[0-9]+")
_VECTOR = re.compile(r"[\[({]\s*[-+]?\.?[0-9][-+0-9.,eE\snaif]*[\])}]")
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


def vector_length(cell: str) -> int:
    """0 for a cell that is no vector."""
    return len(_ELEMENT.findall(cell)) if _VECTOR.fullmatch(cell.strip()) else 0


def present(cells: Iterable[str | None], markers: Collection[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip() not in markers and not is_blank(cell)]


def content_of(cells: list[str]) -> Content:
    """What at least half of these cells hold, so that a typo does not change what its column is."""
    if not cells:
        return "blank"
    if 2 * sum(map(is_number_like, cells)) >= len(cells):
        return "number"
    lengths = Counter(map(vector_length, cells[:20]))
    length, count = max(lengths.items(), key=lambda pair: pair[1] if pair[0] else 0)
    return "vector" if length and 2 * count >= lengths.total() else "other"


def unguarded(cell: str) -> str:
    return re.sub(FORMULA_GUARD, r"\1", cell)


def quoted(text: str) -> str:
    """For a message."""
    return f'"{text[:60]}..."' if len(text) > 60 else f'"{text}"'
