"""Where the table starts in delimited text, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.table import sample_size
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

_WORD = re.compile(r"[^\W\d].*|.*[^\W\d]{2}.*", re.DOTALL)
_FIRST_YEAR = 1900
_LONG_COUNT = 8


class Record(NamedTuple):
    number: int  # Counted from 0, empty lines included.
    line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return all(map(cells.is_blank, self.cells))

    @property
    def filled_width(self) -> int:
        return next((width for width in range(len(self.cells), 0, -1) if self.cells[width - 1]), 0)

    def fits(self, width: int) -> bool:
        return self.filled_width <= width <= len(self.cells)


class Layout(NamedTuple):
    width: int
    header: list[str] | None
    rows: list[Record]  # The first rows of data.
    skipped: int  # The records above them.


def find_layout(records: list[Record], options: ReadOptions, expected_names: Collection[str]) -> Layout:
    """`records` are the first that are not blank; there is at least one. `expected_names` are folded."""
    widths = Counter(len(record.cells) for record in records)
    width = min(max(widths, key=lambda width: width * widths[width]), max(record.filled_width for record in records))
    records = records[: sample_size(width) + 10]
    numeric = _numeric_positions(records, width, options.markers)
    start = next((at for at, record in enumerate(records) if _fills(record, width, numeric, options.markers)), 0)
    first, rest = records[start], records[start + 1 :]
    has_header = options.header
    if has_header is None:
        has_header = _names_a_column(first, rest, expected_names) or _is_header(first, rest, numeric, options.markers)
    if not has_header:
        start = next((at for at in range(start) if not _is_title(records[at], width)), start)
        return Layout(width, None, records[start:], records[start].number)
    header = first.cells[: max(width, first.filled_width)]
    if len(header) == width - 1 and all(record.filled_width == width for record in rest[:5]):
        header = ["", *header]  # R writes no name above its row names.
    width = max(width, len(header))
    return Layout(width, header + [""] * (width - len(header)), rest, first.number + 1)


def _numeric_positions(records: list[Record], width: int, markers: Collection[str]) -> list[int]:
    rows = [record.cells for record in records[-50:] if len(record.cells) >= width]
    contents = (cells.content_of(cells.present((row[at] for row in rows), markers)) for at in range(width))
    return [position for position, content in enumerate(contents) if content in ("number", "vector")]


def _numeric_cells(record: Record, numeric: list[int], markers: Collection[str]) -> list[str]:
    return cells.present((record.cells[at] for at in numeric if at < len(record.cells)), markers)


def _fills(record: Record, width: int, numeric: list[int], markers: Collection[str]) -> bool:
    """A title does not reach over the numeric columns, as a header and a row of data do."""
    filled = len(_numeric_cells(record, numeric, markers))
    if len(record.cells) >= width and len(numeric) == 2 == filled + 1 and cells.is_blank(record.cells[0]):
        return True  # The header ",x" above row numbers and one feature.
    return len(record.cells) >= min(width, 2) and (2 * filled > len(numeric) or not numeric)


def _is_title(record: Record, width: int) -> bool:
    """Above a table without a header, whatever might be a damaged row is kept, so that it is reported."""
    is_count_line = len(record.cells) == 2 and record.cells[0].isdigit() and record.cells[1] == str(width - 1)
    return len(record.cells) < width and (is_count_line or not any(map(cells.is_number, record.cells)))


def _names_a_column(first: Record, rest: list[Record], expected_names: Collection[str]) -> bool:
    names = {folded(cell) for cell in first.cells if not cells.is_number(cell)}.intersection(expected_names)
    return bool(names.difference(folded(cell) for record in rest[:10] for cell in record.cells))


def _is_header(first: Record, rest: list[Record], numeric: list[int], markers: Collection[str]) -> bool:
    values = _numeric_cells(first, numeric, markers)
    words = sum(bool(_WORD.fullmatch(cell)) and cells.content_of([cell]) == "other" for cell in values)
    if not numeric or 2 * words > len(values):
        return True
    if not words:
        if not _counts_up(values):
            return False
        if cells.is_blank(first.cells[0]) or len(values) >= _LONG_COUNT:
            return True
        if not rest or any(all(map(str.isdigit, _numeric_cells(row, numeric, markers))) for row in rest):
            return False
    raise InvalidInputError(
        f"line {first.line} ({cells.quoted(', '.join(first.cells))}) could be a header or a row of data; "
        "say which with header=true or header=false",
        "ambiguous_file",
    )


def _counts_up(values: list[str]) -> bool:
    """As the default column names of pandas do, and years."""
    if len(values) < 2 or not (values[0].isdecimal() and len(values[0]) <= 4):
        return False
    start = int(values[0])
    return (start == 0 or start >= _FIRST_YEAR) and values == list(map(str, range(start, start + len(values))))
