"""Delimited text. DuckDB reads every cell as text, and every line that it rejects is accounted for."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError
from knnd.importing import cells, database, delimiter, line_sizes, text_file
from knnd.importing.allowance import Allowance
from knnd.importing.database import Connection, literal
from knnd.importing.layout import Layout, Record, find_layout
from knnd.importing.queries import QueriedTable
from knnd.importing.table import SAMPLE_ROWS, Batch, Column, Selection, distinct_names, sample_size
from knnd.model.imports import ReadOptions

_HEAD_CHARACTERS = 1 << 20
_VERY_WIDE = 2_048  # Columns.
_BYTES_PER_COLUMN = 200_000  # What one of DuckDB's threads takes, however few rows there are.
_FAULTY_RECORD = re.compile(r"CSV Error on Line: (\d+)")
_SPELLINGS = {"tab": "\t", "\\t": "\t", "whitespace": " "}
_HAS_CONTENT = literal(f"[^{cells.SEPARATORS}\r]")

csv.field_size_limit(max(csv.field_size_limit(), text_file.LINE_BYTES))


@contextmanager
def opened(
    path: Path, options: ReadOptions, scratch: Path | None, expected_names: Collection[str], allowance: Allowance
) -> Iterator["DelimitedTable"]:
    separator = options.delimiter and _SPELLINGS.get(options.delimiter, options.delimiter)
    with (
        text_file.normalized(path, options.encoding, scratch, collapse_spaces=separator == " ") as text,
        database.connected(text, "delimited text", allowance) as connection,
    ):
        text_file.refuse_huge_lines(text)
        separator = separator or delimiter.sniff(text, scratch, options.skip_lines, allowance)
        head = _head(text, separator, options.skip_lines)
        if not options.delimiter:
            if (better := delimiter.without_decimal_commas(separator, head)) != separator:
                separator, head = better, _head(text, better, options.skip_lines)
            delimiter.confirm(separator, head)
        layout = find_layout(head, options, expected_names)
        too_wide = layout.width > _VERY_WIDE or not allowance.could_read_with(layout.width * _BYTES_PER_COLUMN)
        yield (VeryWideTable if too_wide else DelimitedTable)(connection, text, separator, layout, options)


class DelimitedTable(QueriedTable):
    def __init__(
        self, connection: Connection, path: Path, separator: str, layout: Layout, options: ReadOptions
    ) -> None:
        self._path, self._separator, self._layout = path, separator, layout
        self.has_names = layout.header is not None
        super().__init__(connection, _columns(layout, options), options, line_sizes.record_bytes(path))
        self._lenient = False

    def batches(self, selection: Selection) -> Iterator[Batch]:
        """DuckDB stops at the first line that does not fit. If that is a blank one, it reads again and passes over
        such lines, and Python vouches for the others. DuckDB's own list of them would take a kilobyte for each.
        """
        done = 0
        try:
            for batch in self._batches_from(0, selection):
                yield batch
                done += len(batch.vectors)
            return
        except duckdb.InvalidInputException as error:
            self._refuse_unless_blank(error)
        expected, self._lenient = sum(1 for _ in self._checked_records(strict=False)), True
        for batch in self._batches_from(done, selection):
            yield batch
            done += len(batch.vectors)
        if done != expected:
            deque(self._checked_records(), 0)  # This names the line, if it can.
            raise InvalidInputError("some lines cannot be read; check their quotation marks", "invalid_file")

    def cell(self, row: int, column: Column) -> str | None:
        before, self._lenient = self._lenient, True  # A fault further on must not hide this one.
        try:
            return super().cell(row, column)
        finally:
            self._lenient = before

    def place(self, row: int) -> str:
        width = self._layout.width
        rows = (
            record
            for record in islice(_records(self._path, self._separator), self._layout.skipped, None)
            if record.fits(width) and not record.is_blank
        )
        return next((f"line {record.line}" for record in islice(rows, row, None)), f"row {row + 1}")

    def _rows_sql(self, columns: list[Column]) -> str:
        names = [f"c{position}" for position in range(self._layout.width)]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        return (
            f"read_csv({database.file_literal(self._path)}, auto_detect = false, header = false, "
            f"skip = {self._layout.skipped}, delim = {literal(self._separator)}, quote = '\"', escape = '\"', "
            f"comment = '', compression = 'none', new_line = {text_file.line_end_sql(self._path)}, "
            f"hive_partitioning = false, max_line_size = {text_file.LINE_BYTES}, "
            f"buffer_size = {4 * text_file.LINE_BYTES}, ignore_errors = {self._lenient}, columns = {{{types}}}) "
            f"WHERE CASE WHEN c0 >= '-' AND NOT starts_with(c0, ';') THEN true "
            f"ELSE regexp_matches(concat({', '.join(names)}), {_HAS_CONTENT}) END"
        )

    def _batches_from(self, row: int, selection: Selection) -> Iterator[Batch]:
        for vectors, kept, _ in super().batches(selection):
            if row < len(vectors):
                yield Batch(vectors[row:], [_with_lf(array[row:]) for array in kept])
            row = max(0, row - len(vectors))

    def _refuse_unless_blank(self, error: duckdb.Error) -> None:
        if not (found := _FAULTY_RECORD.search(str(error))):
            raise error
        number = int(found[1])  # It counts records, so it is not the line number after a cell of several lines.
        record = next(islice(_records(self._path, self._separator), number - 1, None), Record(number, number, []))
        if "unterminated quote" in str(error):
            problem = 'has a quotation mark that is not closed; inside a quoted cell it is written as ""'
            raise InvalidInputError(f"line {record.line} {problem}", "invalid_file")
        if not record.is_blank:
            raise InvalidInputError(self._explain(record), "invalid_file")

    def _checked_records(self, strict: bool = True) -> Iterator[Record]:
        for record in islice(_records(self._path, self._separator, strict), self._layout.skipped, None):
            if record.is_blank:
                continue
            if not record.fits(self._layout.width):
                raise InvalidInputError(self._explain(record), "invalid_file")
            yield record

    def _explain(self, record: Record) -> str:
        width, line = self._layout.width, f"line {record.line}"
        if len(record.cells) < width:
            lacking = cells.quoted(self.columns[len(record.cells)].name)
            return f"{line} ends before column {lacking}: it has {len(record.cells)} of the table's {width} cells"
        if not record.fits(width):
            return (
                f"{line} goes on past column {cells.quoted(self.columns[-1].name)}, the last of the table's {width}; "
                "a cell that holds the delimiter needs quotes around it"
            )
        return f"{line} cannot be read: it is too long, or has a quotation mark out of place"


class VeryWideTable(DelimitedTable):
    """Python splits the rows, since DuckDB's time and memory grow faster than the number of columns in a query."""

    def batches(self, selection: Selection) -> Iterator[Batch]:
        if selection.is_vector:
            yield from super().batches(selection)
            return
        features, kept = (
            pa.array([column.position for column in part], pa.int64()) for part in (selection.features, selection.kept)
        )
        rows = (pa.array(record.cells, pa.large_string()) for record in self._checked_records())
        while some := list(islice(rows, self._batch_rows(self._layout.width))):
            texts = pa.concat_arrays([row.take(features) for row in some])
            table = self._connection.from_arrow(pa.table({"cell": texts}))
            numbers = table.select(self._number_sql("cell", selection)).to_arrow_table().column(0).to_numpy()
            others = pa.concat_arrays([row.take(kept) for row in some])
            columns = [others[at :: len(kept)] for at in range(len(kept))]
            yield Batch(numbers.reshape(len(some), -1), columns)

    def cell(self, row: int, column: Column) -> str | None:
        return next(islice(self._checked_records(), row, None)).cells[column.position]


def _with_lf(texts: pa.Array) -> pa.Array:
    """A line break inside a cell is stored as LF, whatever the file has."""
    return pc.replace_substring(texts, "\r", "") if b"\r" in bytes(texts.buffers()[2] or b"") else texts


def _head(path: Path, separator: str, skip: int) -> list[Record]:
    head: list[Record] = []
    size = 0
    for record in islice(_records(path, separator), skip, None):
        if not record.is_blank:
            sample_size(record.filled_width)  # Refuses too wide a file before more of it is held.
            head.append(record)
            size += sum(map(len, record.cells)) + len(record.cells)
        if len(head) > SAMPLE_ROWS or (size > _HEAD_CHARACTERS and len(head) > 10):
            break
    if not head:
        raise InvalidInputError("the file has no rows", "empty_file")
    return head


def _records(path: Path, separator: str, strict: bool = False) -> Iterator[Record]:
    """For the first rows, and for line numbers, which DuckDB does not give."""
    line = 1
    with path.open(encoding="utf-8") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != " ", strict=strict)
        try:
            for number, row in enumerate(text_file.cancellable(reader)):
                yield Record(number, line, row)
                line = reader.line_num + 1
        except csv.Error:
            problem = f"line {line} has a quotation mark out of place, or is longer than {text_file.LINE_BYTES:,} bytes"
            raise InvalidInputError(problem, "invalid_file") from None


def _columns(layout: Layout, options: ReadOptions) -> list[Column]:
    rows = [record.cells for record in layout.rows if record.fits(layout.width)]
    header = [cells.unguarded(name) for name in layout.header or [""] * layout.width]
    columns, markers = [], options.markers
    for position, name in enumerate(distinct_names(header)):
        sample: list[str | None] = [row[position] for row in rows]
        columns.append(Column(position, name, cells.content_of(cells.present(sample, markers)), "cell", sample))
    return columns
