"""Delimited text. DuckDB reads every cell as text, and every line that it rejects is accounted for."""

import csv
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError
from knnd.importing import cells, database, delimiter, text_file
from knnd.importing.allowance import Allowance
from knnd.importing.database import Connection, literal
from knnd.importing.layout import Layout, Record, find_layout
from knnd.importing.options import ReadOptions
from knnd.importing.queries import QueriedTable
from knnd.importing.table import SAMPLE_ROWS, Batch, Column, Selection, distinct_names, sample_size

_HEAD_CHARACTERS = 1 << 20
_VERY_WIDE = 2_048  # Columns.
_MOST_REJECTS = 1_100_000  # A spreadsheet may save all of its empty rows.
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
        yield (VeryWideTable if layout.width > _VERY_WIDE else DelimitedTable)(
            connection, text, separator, layout, options
        )


class DelimitedTable(QueriedTable):
    def __init__(
        self, connection: Connection, path: Path, separator: str, layout: Layout, options: ReadOptions
    ) -> None:
        self._path, self._separator, self._layout = path, separator, layout
        self.has_names = layout.header is not None
        line_end = r"\r\n" if text_file.has_crlf(path) else r"\n"
        names = [f"c{position}" for position in range(layout.width)]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        rows = (
            f"read_csv({database.file_literal(path)}, auto_detect = false, header = false, skip = {layout.skipped}, "
            f"delim = {literal(separator)}, quote = '\"', escape = '\"', comment = '', compression = 'none', "
            f"new_line = '{line_end}', hive_partitioning = false, max_line_size = {text_file.LINE_BYTES}, "
            f"buffer_size = {4 * text_file.LINE_BYTES}, "
            f"store_rejects = true, rejects_limit = {_MOST_REJECTS}, "
            f"columns = {{{types}}}) "
            f"WHERE CASE WHEN c0 >= '-' AND NOT starts_with(c0, ';') THEN true "
            f"ELSE regexp_matches(concat({', '.join(names)}), {_HAS_CONTENT}) END"
        )
        self._rows = rows
        longest = max([text_file.longest_line(path), *(sum(map(len, record.cells)) for record in layout.rows)])
        super().__init__(connection, _columns(layout, options), options, longest)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        for batch in super().batches(selection):
            yield Batch(batch.vectors, list(map(_with_lf, batch.kept)))
        self._refuse_rejects()

    def place(self, row: int) -> str:
        width = self._layout.width
        rows = (
            record
            for record in islice(_records(self._path, self._separator), self._layout.skipped, None)
            if record.fits(width) and not record.is_blank
        )
        return next((f"line {record.line}" for record in islice(rows, row, None)), f"row {row + 1}")

    def _rows_sql(self, columns: list[Column]) -> str:
        return self._rows

    def _refuse_rejects(self) -> None:
        [(count,)] = self._connection.sql("SELECT count(*) FROM reject_errors").fetchall()
        first = self._connection.sql(
            f"SELECT line, error_type FROM reject_errors WHERE regexp_matches(csv_line, {_HAS_CONTENT}) "
            "ORDER BY line LIMIT 1"
        ).fetchall()
        if first:
            [(number, kind)] = first  # It counts records, so it is not the line number after a cell of several lines.
            records = islice(_records(self._path, self._separator), number - 1, None)
            raise InvalidInputError(self._explain(next(records, Record(number, number, [])), kind), "invalid_file")
        if count >= _MOST_REJECTS:
            raise InvalidInputError("the file has too many lines that hold nothing but separators", "invalid_file")

    def _explain(self, record: Record, kind: str) -> str:
        width, line = self._layout.width, f"line {record.line}"
        if kind == "MISSING COLUMNS" and len(record.cells) < width:
            lacking = cells.quoted(self.columns[len(record.cells)].name)
            return f"{line} ends before column {lacking}: it has {len(record.cells)} of the table's {width} cells"
        if kind in ("MISSING COLUMNS", "TOO MANY COLUMNS"):
            return (
                f"{line} goes on past column {cells.quoted(self.columns[-1].name)}, the last of the table's {width}; "
                "a cell that holds the delimiter needs quotes around it"
            )
        if kind == "UNQUOTED VALUE":
            return f'{line} has a quotation mark that is not closed; inside a quoted cell it is written as ""'
        return f"{line} cannot be read: {kind.lower()}"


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

    def _checked_records(self) -> Iterator[Record]:
        for record in islice(_records(self._path, self._separator, strict=True), self._layout.skipped, None):
            if record.is_blank:
                continue
            if not record.fits(self._layout.width):
                raise InvalidInputError(self._explain(record, "MISSING COLUMNS"), "invalid_file")
            yield record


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
