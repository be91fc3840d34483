"""Delimited text. Every cell is read as text, and every line is accounted for."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.allowance import Allowance
from knnd.importing.source import SAMPLE_ROWS, Projection, RowBlock, SourceColumn, distinct_names, refusal
from knnd.importing.step1_decode import line_sizes
from knnd.importing.step1_decode.text import LINE_BYTES
from knnd.importing.step2_parse import delimiter, text_checks, text_rows
from knnd.importing.step2_parse.connection import Connection, connected, literal, read_csv_sql
from knnd.importing.step2_parse.header import Layout, find_layout
from knnd.importing.step2_parse.sql_source import BLOCK_BYTES, SqlSource
from knnd.importing.step2_parse.text_rows import DelimitedText, TextRow
from knnd.model.imports import ReadOptions

_VERY_WIDE = 2_048  # Past this many columns, DuckDB's time and memory grow faster than their number.
_BYTES_PER_COLUMN = 200_000  # What one of DuckDB's threads takes, however few rows there are.
_PYTHON_CELLS = 1 << 17  # Held at once as Python objects.
_HAS_CONTENT = literal(f"[^{cells.SEPARATORS}]")


@contextmanager
def opened(
    path: Path, options: ReadOptions, expected_names: Collection[str], allowance: Allowance
) -> Iterator["DelimitedSource"]:
    line_sizes.refuse_huge_lines(path)
    text = DelimitedText(path, options.separator or ",", options.quote != "none")
    if not options.separator:
        text = text._replace(delimiter=delimiter.sniff(text, options.skip_lines))
    head = text_rows.head(text.rows(options.skip_lines), SAMPLE_ROWS + 1)
    text_checks.refuse_other_formats(head)
    text_checks.refuse_split_vectors(head)
    layout = find_layout(head, options, expected_names)
    is_wide = layout.width > _VERY_WIDE or not allowance.could_read_with(layout.width * _BYTES_PER_COLUMN)
    with connected(path, "delimited text", allowance) as connection:
        yield DelimitedSource(connection, text, layout, options, is_wide)


class DelimitedSource(SqlSource):
    """DuckDB splits the rows up to the first line that it rejects. Python then passes over that line or names it."""

    def __init__(
        self, connection: Connection, text: DelimitedText, layout: Layout, options: ReadOptions, is_wide: bool
    ) -> None:
        self._text, self._layout, self._is_wide = text, layout, is_wide
        self._sizes = line_sizes.row_sizes(text.path)
        self.has_names = layout.header is not None
        super().__init__(connection, _columns(layout, options), options, self._sizes.mean_bytes)
        if layout.rows and not self.columns[0].sample:
            raise self._misfit(layout.rows[0])

    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        if self._sizes.may_span_lines and self._options.quote is None:
            text_checks.refuse_rows_in_a_cell(self._rows(), self._text.delimiter, self.columns)
        done = 0
        if not self._is_wide:
            with suppress(duckdb.InvalidInputException):
                for block in super().blocks(projection):
                    yield block
                    done += len(block.vectors)
                return
        yield from self._split_by_python(projection, done)

    def later_cells(self, columns: list[SourceColumn]) -> Iterator[tuple[int, SourceColumn, str]]:
        pattern = re.compile(rb'"[-+]?[0-9]*,[0-9]' if self._text.delimiter == "," else rb",[0-9]")
        carried = b""
        for block in line_sizes.blocks(self._text.path):  # Most files have no decimal comma, which is quick to see.
            if pattern.search(carried + block):
                for number, row in enumerate(self._checked_rows()):
                    yield from ((number, column, row.cells[column.position]) for column in columns)
                return
            carried = block[-400:]

    def cell(self, row: int, column: SourceColumn) -> str | None:
        return self._row(row).cells[column.position]

    def place(self, row: int) -> str:
        return self._place_of(self._row(row))

    def _place_of(self, row: TextRow) -> str:
        return f"row {row.number + 1}" if self._options.format == "xlsx" else f"line {row.line}"

    def _row(self, row: int) -> TextRow:
        return next(islice(self._checked_rows(), row, None))

    def _rows(self, strict: bool = False) -> Iterator[TextRow]:
        return self._text.rows(self._layout.skipped, strict)

    def _checked_rows(self, strict: bool = False) -> Iterator[TextRow]:
        for row in self._rows(strict):
            if not row.fits(self._layout.width):
                raise self._misfit(row)
            yield row

    def _misfit(self, row: TextRow) -> InvalidInputError:
        width, place = self._layout.width, self._place_of(row)
        if len(row.cells) < width:
            lacking = cells.quoted(self.columns[len(row.cells)].name)
            problem = f"{place} ends before column {lacking}: it has {len(row.cells)} of the table's {width} cells"
            advice = "fill it up, or name the right `delimiter`"
        else:
            last = cells.quoted(self.columns[-1].name)
            problem = f"{place} goes on past column {last}, the last of the table's {width}"
            advice = "a cell that holds the delimiter needs quotes around it"
        if any("\n" in cell for cell in row.cells):
            problem = f"{problem}. It has a quotation mark that is closed on a later line"
            advice = text_rows.QUOTE_ADVICE
        return refusal(problem, advice, "invalid_file")

    def _rows_sql(self, columns: list[SourceColumn]) -> str:
        names = [f"c{position}" for position in range(self._layout.width)]
        path, separator, quoted = self._text
        sizes = {"max_line_size": LINE_BYTES, "buffer_size": 4 * LINE_BYTES}
        rows = read_csv_sql(path, names, separator, '"' * quoted, skip=self._layout.skipped, **sizes)
        # Blank rows are left out. Most others show in their first character, which spares them the pattern.
        return (
            f"{rows} WHERE CASE WHEN c0 >= '-' AND NOT starts_with(c0, ';') THEN true "
            f"ELSE regexp_matches(concat({', '.join(names)}), {_HAS_CONTENT}) END"
        )

    def _split_by_python(self, projection: Projection, first: int) -> Iterator[RowBlock]:
        """The rows from `first` on. DuckDB still converts the features, all as one column."""
        features, kept = ([column.position for column in part] for part in (projection.features, projection.kept))
        name = f"c{features[0]}"
        sql = self._vector_sql(projection) if projection.is_vector else self._number_sql(name, projection)
        for rows in _groups(islice(self._checked_rows(strict=True), first, None)):
            texts = pa.array([row[at] for row in rows for at in features], pa.large_string())
            values = self._connection.from_arrow(pa.table({name: texts})).select(sql).to_arrow_table().column(0)
            if projection.is_vector:
                vectors = self._matrix(values.combine_chunks(), first, projection)
            else:
                vectors = values.to_numpy().reshape(len(rows), -1)
            yield RowBlock(vectors, [pa.array([row[at] or None for row in rows], pa.large_string()) for at in kept])
            first += len(rows)


def _groups(rows: Iterator[TextRow]) -> Iterator[list[list[str]]]:
    group: list[list[str]] = []
    size = 0
    for row in rows:
        group.append(row.cells)
        size += sum(map(len, row.cells)) + len(row.cells) * BLOCK_BYTES // _PYTHON_CELLS
        if size > BLOCK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _columns(layout: Layout, options: ReadOptions) -> list[SourceColumn]:
    rows = [row.cells for row in layout.rows if row.fits(layout.width)]
    header = [cells.unguarded(name) for name in layout.header or [""] * layout.width]
    columns, markers = [], options.markers
    for position, name in enumerate(distinct_names(header)):
        sample: list[str | None] = [row[position] for row in rows]
        columns.append(SourceColumn(position, name, cells.content_of(cells.present(sample, markers)), "cell", sample))
    return columns
