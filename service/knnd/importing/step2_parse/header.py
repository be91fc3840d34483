"""Where the table starts in delimited text, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from knnd.importing import cells
from knnd.importing.source import refusal, sample_size
from knnd.importing.step2_parse.text_rows import TextRow
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

_WORD = re.compile(r"[^\W\d].*|.*[^\W\d]{2}.*", re.DOTALL)
_FIRST_YEAR = 1900
_LONG_COUNT = 8
_FAR = 10  # Times the range of a column's other values.


class Layout(NamedTuple):
    """Where the table lies in the text."""

    width: int
    header: list[str] | None
    rows: list[TextRow]  # The first rows of data.
    skipped: int  # The rows above them.


def find_layout(rows: list[TextRow], options: ReadOptions, expected_names: Collection[str]) -> Layout:
    """`rows` are the first that are not blank; there is at least one. `expected_names` are folded."""
    widths = Counter(len(row.cells) for row in rows)
    width = min(max(widths, key=lambda width: width * widths[width]), max(row.filled_width for row in rows))
    rows = rows[: sample_size(width) + 10]
    numeric = _numeric_positions(rows, width, options.markers)
    start = next((at for at, row in enumerate(rows) if _fills(row, width, numeric, options.markers)), 0)
    first, rest = rows[start], rows[start + 1 :]
    has_header = options.header
    if has_header is None:
        has_header = _names_a_column(first, rest, expected_names) or _is_header(first, rest, numeric, options.markers)
    if not has_header:
        start = next((at for at in range(start) if not _is_title(rows[at], width)), start)
        return Layout(width, None, rows[start:], rows[start].number)
    header = first.cells[: max(width, first.filled_width)]
    if len(header) == width - 1 and all(row.filled_width == width for row in rest[:5]):
        header = ["", *header]  # R writes no name above its row names.
    width = max(width, len(header))
    return Layout(width, header + [""] * (width - len(header)), rest, first.number + 1)


def _numeric_positions(rows: list[TextRow], width: int, markers: Collection[str]) -> list[int]:
    last = [row.cells for row in rows[-50:] if len(row.cells) >= width]
    contents = (cells.content_of(cells.present((row[at] for row in last), markers)) for at in range(width))
    return [position for position, content in enumerate(contents) if content in ("number", "vector")]


def _numeric_cells(row: TextRow, numeric: list[int], markers: Collection[str]) -> list[str]:
    return cells.present((row.cells[at] for at in numeric if at < len(row.cells)), markers)


def _fills(row: TextRow, width: int, numeric: list[int], markers: Collection[str]) -> bool:
    """A title does not reach over the numeric columns, as a header and a row of data do."""
    filled = len(_numeric_cells(row, numeric, markers))
    if len(row.cells) >= width and len(numeric) == 2 == filled + 1 and cells.is_blank(row.cells[0]):
        return True  # The header ",x" above row numbers and one feature.
    return len(row.cells) >= min(width, 2) and (2 * filled > len(numeric) or not numeric)


def _is_title(row: TextRow, width: int) -> bool:
    """Above a table without a header, whatever might be a damaged row is kept, so that it is reported."""
    is_count_line = len(row.cells) == 2 and row.cells[0].isdigit() and row.cells[1] == str(width - 1)
    return len(row.cells) < width and (is_count_line or not any(map(cells.is_number, row.cells)))


def _names_a_column(first: TextRow, rest: list[TextRow], expected_names: Collection[str]) -> bool:
    names = {folded(cell) for cell in first.cells if not cells.is_number(cell)}.intersection(expected_names)
    return bool(names.difference(folded(cell) for row in rest[:10] for cell in row.cells))


def _is_header(first: TextRow, rest: list[TextRow], numeric: list[int], markers: Collection[str]) -> bool:
    values = _numeric_cells(first, numeric, markers)
    others = [cell for cell in values if cells.content_of([cell]) in ("other", "boolean")]
    words = sum(bool(_WORD.fullmatch(cell)) for cell in others)
    if not numeric or 2 * words > len(values) or len(others) == len(values) > 1:
        return True
    if _counts_up(values) and (cells.is_blank(first.cells[0]) or len(values) >= _LONG_COUNT):
        return True
    is_numbered = _counts_up(values) or first.cells == list(map(str, range(len(first.cells))))
    if not words and not (rest and (is_numbered or _stands_apart(first, rest, numeric))):
        return False
    raise refusal(
        f"line {first.line} ({cells.quoted(', '.join(first.cells))}) could be a header or a row of data",
        "say which with `header=true` or `header=false`",
        "ambiguous_file",
    )


def _stands_apart(first: TextRow, rest: list[TextRow], numeric: list[int]) -> bool:
    """Whether ordered numbers, such as wavelengths, lie far from those below them or stand beside an odd class."""
    below = list(zip(*(row.cells for row in rest if len(row.cells) >= len(first.cells)), strict=False))
    if len(rest) < 2 or len(below) < len(first.cells):
        return False
    pairs = [(own[0], _numbers(below[at])) for at in numeric if (own := _numbers(first.cells[at : at + 1]))]
    if len(pairs) < 2 or {(a < b) - (a > b) for (a, _), (b, _) in pairwise(pairs)} not in ({1}, {-1}):
        return False
    gaps = [(max(min(others) - own, own - max(others)), max(others) - min(others)) for own, others in pairs if others]
    if all(gap > _FAR * spread for gap, spread in gaps) and any(spread for _, spread in gaps):
        return True
    classes = ((first.cells[at], Counter(below[at])) for at in set(range(len(first.cells))).difference(numeric))
    return len(pairs) > 2 and any(own not in counts and min(counts.values()) >= 5 for own, counts in classes)


def _numbers(texts: Collection[str]) -> list[float]:
    return [float(text.replace(",", ".")) for text in texts if cells.is_number(text)]


def _counts_up(values: list[str]) -> bool:
    """As the default column names of pandas do, and years."""
    if len(values) < 2 or not (values[0].isdecimal() and len(values[0]) <= 4):
        return False
    start = int(values[0])
    return (start == 0 or start >= _FIRST_YEAR) and values == list(map(str, range(start, start + len(values))))
