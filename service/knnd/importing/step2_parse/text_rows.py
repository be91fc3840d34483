"""Delimited text split by Python's csv module, which unlike DuckDB tells the line that each row starts on."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.source import refusal, sample_size
from knnd.importing.step1_decode.scratch import cancellable
from knnd.importing.step1_decode.text import LINE_BYTES

QUOTE_ADVICE = 'inside a quoted cell it is written as "", and `quote=none` reads all such marks as plain text'
_HEAD_CHARACTERS = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))


class TextRow(NamedTuple):
    """A row as it stands in the file. It spans several lines if a quoted cell does."""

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


class DelimitedText(NamedTuple):
    """A decoded file, and how it is split."""

    path: Path
    delimiter: str
    quoted: bool

    def rows(self, skip: int = 0, strict: bool = False) -> Iterator[TextRow]:
        """The rows that are not blank, after the first `skip` of all. `strict` refuses stray quotation marks."""
        line = 1
        with self.path.open(encoding="utf-8") as file:
            reader = csv.reader(
                file,
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                skipinitialspace=self.delimiter != " ",
                strict=strict,
            )
            try:
                for number, texts in enumerate(cancellable(reader)):
                    if number >= skip and not (row := TextRow(number, line, texts)).is_blank:
                        yield row
                    line = reader.line_num + 1
            except csv.Error:
                problem = f"line {line} has a quotation mark out of place, or is longer than {LINE_BYTES:,} bytes"
                raise refusal(problem, QUOTE_ADVICE, "invalid_file") from None


def head(rows: Iterable[TextRow], count: int) -> list[TextRow]:
    """The first `count` rows, or fewer if they are large."""
    first: list[TextRow] = []
    size = 0
    for row in islice(rows, count):
        sample_size(row.filled_width)  # Refuses too wide a file before more of it is held.
        first.append(row)
        size += sum(map(len, row.cells)) + len(row.cells)
        if size > _HEAD_CHARACTERS and len(first) > 10:
            break
    if not first:
        raise InvalidInputError("the file has no rows", "empty_file")
    return first
