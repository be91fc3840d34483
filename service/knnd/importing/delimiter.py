"""DuckDB finds the delimiter. A choice that would leave numbers stuck together is refused."""

import re
import tempfile
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import duckdb

from knnd.errors import InvalidInputError
from knnd.importing import cells, database
from knnd.importing.allowance import Allowance
from knnd.importing.database import Connection
from knnd.importing.layout import Record
from knnd.importing.text_file import LINE_BYTES

_SNIFFED_LINES = 200
_SNIFFED_BYTES = 20_000
_SPACED_NUMBERS = re.compile(r"[0-9]\s+[-+.]?[0-9]")
_OPTION_VALUES = {None: "whitespace", ";": ";", "\t": "tab", ",": ","}


def sniff(path: Path, scratch: Path | None, skip: int, allowance: Allowance) -> str:
    """The sniffer gets a copy of the first lines, cut short, since a huge line would occupy it for a minute."""
    with path.open("rb") as file, tempfile.NamedTemporaryFile(dir=scratch) as head:
        lines = islice(iter(partial(file.readline, LINE_BYTES), b""), skip, skip + _SNIFFED_LINES)
        head.writelines(map(_shortened, lines))
        head.flush()
        with database.connected(Path(head.name), "delimited text", allowance) as connection:
            return _sniffed(connection, Path(head.name))


def _shortened(line: bytes) -> bytes:
    if len(line) <= _SNIFFED_BYTES:
        return line.replace(b"\r", b"")
    start = line[:_SNIFFED_BYTES].decode(errors="ignore").encode()
    return start + b'"' * ((start.count(b'"') - line.count(b'"')) % 2) + b"\n"


def _sniffed(connection: Connection, path: Path) -> str:
    """One ragged row makes the strict sniffer see a single column, so the lenient one has the last word."""
    for leniency in ("", ", null_padding = true, ignore_errors = true, parallel = false"):
        with suppress(duckdb.InvalidInputException):
            [(found, width)] = connection.sql(
                f"SELECT Delimiter, len(Columns) FROM sniff_csv({database.file_literal(path)}, all_varchar = true, "
                f"quote = '\"', escape = '\"', comment = '', compression = 'none'{leniency})"
            ).fetchall()
            if width > 1:
                return str(found)
    return ","


def without_decimal_commas(delimiter: str, records: list[Record]) -> str:
    """DuckDB takes "1,5;2,5" for three cells, and the header "x;y" above it for a title."""
    lines = [",".join(record.cells) for record in (*records[:10], records[-1])]
    for other in ";\t" if delimiter == "," else "":
        rows = [line.split(other) for line in lines]
        for at, (names, below) in enumerate(pairwise(rows)):
            heads_numbers = any(map(cells.is_number, below)) and not any(map(cells.is_number, names))
            if heads_numbers and len(names) == len(below) > 1 and len(records[at].cells) < len(records[-1].cells):
                return other
    return delimiter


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
