"""DuckDB finds the delimiter. A choice that would leave numbers stuck together is refused."""

import re
from contextlib import suppress
from pathlib import Path

import duckdb

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.database import Connection, file_literal
from knnd.importing.layout import Record
from knnd.importing.text_file import LINE_BYTES

_SPACED_NUMBERS = re.compile(r"[0-9]\s+[-+.]?[0-9]")
_OPTION_VALUES = {None: "whitespace", ";": ";", "\t": "tab", ",": ","}


def sniff(connection: Connection, path: Path) -> str:
    """One ragged row makes the strict sniffer see a single column, so the lenient one has the last word."""
    for leniency in ("", ", null_padding = true, ignore_errors = true, parallel = false"):
        with suppress(duckdb.InvalidInputException):
            [(found, width)] = connection.sql(
                f"SELECT Delimiter, len(Columns) FROM sniff_csv({file_literal(path)}, all_varchar = true, "
                f"quote = '\"', escape = '\"', comment = '', compression = 'none', sample_size = 200, "
                f"max_line_size = {LINE_BYTES}, buffer_size = {LINE_BYTES}{leniency})"
            ).fetchall()
            if width > 1:
                return str(found)
    return ","


def confirm(delimiter: str, records: list[Record]) -> None:
    rows = [record.cells for record in records[-20:]]
    if any(cells.vector_length(cell) for row in rows[-3:] for cell in row):
        return
    lines = [delimiter.join(row) for row in rows]
    numbers, share = _numbers_in(rows)
    for other, value in _OPTION_VALUES.items():
        other_numbers, other_share = _numbers_in([line.split(other) for line in lines])
        if other is None:
            spaced = sum(any(map(_is_spaced, row)) for row in rows)
            better = 2 * spaced >= len(rows) and other_share >= 0.5 and (other_numbers, other_share) > (numbers, share)
            better = better or (other_share >= 0.5 and not numbers)
        else:
            inside = sum(any(other in cell and not cells.is_number_like(cell) for cell in row) for row in rows)
            better = other != delimiter and 2 * inside > len(rows) and other_numbers >= max(numbers, 1)
        if better:
            raise InvalidInputError(
                f"line {records[-1].line} ({cells.quoted(lines[-1])}) can be split in more than one way; "
                f"it looks like delimiter={value}, so give that or the right one",
                "ambiguous_file",
            )


def _is_spaced(cell: str) -> bool:
    return bool(_SPACED_NUMBERS.search(cell)) and not cells.is_number_like(cell)


def _numbers_in(rows: list[list[str]]) -> tuple[int, float]:
    numbers = sum(cells.is_number_like(cell) for row in rows for cell in row)
    return numbers, numbers / max(1, sum(map(len, rows)))
