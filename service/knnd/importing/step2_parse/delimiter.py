"""The delimiter gets one sniff, on the first rows. Reading then checks it: every row must have the table's width."""

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from knnd.errors import InvalidInputError, Option
from knnd.importing import cells
from knnd.importing.step2_parse.text_rows import DelimitedText, TextRow, head

_NAMES = {",": ",", ";": ";", "\t": "tab", "|": "|"}
_SNIFFED_ROWS = 50
_SNIFFED_CELLS = 2_000  # Of each row.
_SPACED_NUMBERS = re.compile(r"[0-9]\s+[-+.]?[0-9]")


class _Split(NamedTuple):
    """How well a delimiter accounts for the first rows. Larger is better."""

    regular_share: float  # Of the rows, those that have the commonest width above one.
    digits: int  # In the last rows' cells that are whole numbers or vectors.
    rows: list[TextRow]


def sniff(text: DelimitedText, skip: int) -> str:
    """The delimiter that splits the most rows alike, and among equals leaves the most numbers whole."""
    splits = {}
    for delimiter in _NAMES:
        with suppress(InvalidInputError):  # If every one fails, reading with commas says why.
            splits[delimiter] = _split(head(text._replace(delimiter=delimiter).rows(skip), _SNIFFED_ROWS))
    if not splits:
        return ","
    best = max(splits, key=lambda delimiter: splits[delimiter][:2])
    if rival := _rival(best, splits):
        raise _ambiguous(splits[best].rows[-1], best, rival, _NAMES[best])
    return best


def _rival(best: str, splits: dict[str, _Split]) -> str | None:
    """The name of another delimiter that may as well be meant."""
    share, digits, rows = splits[best]
    last = [row.cells[:_SNIFFED_CELLS] for row in rows[-5:]]
    lines = [best.join(row) for row in last]
    if best == "," and len(rows[0].cells) == 1 < len(last[-1]) and all(map(cells.is_number, lines[1:])):
        return ";"  # One column with decimal commas, whose name looks like a title.
    unread = [" ".join(cell for cell in row if not _is_value(cell) and "\n" not in cell) for row in last]
    for other, split in splits.items():
        as_good = other != best and split.regular_share == share > 0 and split.digits > 0
        if as_good and all(re.search(f"[0-9]{re.escape(other)}|{re.escape(other)}-?[0-9]", rest) for rest in unread):
            return _NAMES[other]
    words = [word for line in lines if "\n" not in line for word in line.split()]
    is_stuck = not digits or 2 * sum(bool(_SPACED_NUMBERS.search(rest)) for rest in unread) >= len(last)
    is_uneven = share == 1 and len(best.join(rows[0].cells).split()) != len(lines[-1].split())
    reads_more = _digits(words) > digits and 2 * sum(map(cells.is_number_like, words)) >= len(words)
    return "whitespace" if is_stuck and reads_more and not is_uneven else None


def _split(rows: list[TextRow]) -> _Split:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    last = [cell for row in rows[-5:] for cell in row.cells[:_SNIFFED_CELLS]]
    return _Split(max(widths.values(), default=0) / len(rows), _digits(last), rows)


def _is_value(cell: str) -> bool:
    return cells.is_number_like(cell) or cells.vector_length(cell) > 0


def _digits(texts: list[str]) -> int:
    return sum(map("".join(filter(_is_value, texts)).count, "0123456789"))


def _ambiguous(row: TextRow, delimiter: str, one: str, other: str) -> InvalidInputError:
    problem = f"line {row.line} ({cells.quoted(delimiter.join(row.cells))}) can be split in more than one way; give "
    return InvalidInputError((problem, Option("delimiter", one), " or ", Option("delimiter", other)), "ambiguous_file")
