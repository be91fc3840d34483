"""JSON lines: one object to a line, whose keys are the columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.allowance import Allowance
from knnd.importing.source import (
    SAMPLE_CELLS,
    Projection,
    RowBlock,
    SourceColumn,
    SparseCells,
    distinct_names,
    refusal,
    sample_size,
)
from knnd.importing.step1_decode import json_array, line_sizes, scratch
from knnd.importing.step1_decode.text import LINE_BYTES
from knnd.importing.step2_parse.connection import Connection, connected, literal, read_csv_sql
from knnd.importing.step2_parse.sql_source import BLOCK_BYTES, SqlSource
from knnd.model.imports import ReadOptions

_MOST_KEYS = 5_000
_LINE_BYTES = 16 << 20
_BUFFER_BYTES = 2 << 20
_MOST_PICKED = 32  # Picking a key costs something in each line, even in one that lacks it.
_ONE_TO_A_LINE = "each line has to be one object, and `format=json` reads an array of them"
_ENTRIES = ["json_keys(json)", "json_extract(json, '$.*')::VARCHAR[]"]


@contextmanager
def opened(path: Path, options: ReadOptions, allowance: Allowance) -> Iterator["JsonLinesSource"]:
    with connected(path, "JSON lines", allowance) as connection:
        yield JsonLinesSource(connection, path, options)


class JsonLinesSource(SqlSource):
    """Every value is read as JSON, since DuckDB's own types would rewrite dates and blend numbers with text."""

    def __init__(self, connection: Connection, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        longest = line_sizes.longest_line(path)
        if longest > _LINE_BYTES:
            raise refusal(f"a line is longer than {_LINE_BYTES:,} bytes", _ONE_TO_A_LINE, "invalid_file")
        self._lines = _lines_sql(path, longest)
        self._names = self._keys(connection)
        commas = next(line for _, line in self._line_starts()).count(b",")
        size = sample_size(min(max(len(self._names), commas), SAMPLE_CELLS))
        size = min(size, max(1, 2 * BLOCK_BYTES // longest))
        head = connection.sql(f"SELECT {', '.join(_ENTRIES)} FROM (FROM {self._lines} LIMIT {size})").fetchall()
        objects = [dict(zip(keys[::-1], values[::-1], strict=True)) for keys, values in head]  # The first one counts.
        columns, markers = [], options.markers
        for position, (key, name) in enumerate(zip(self._names, distinct_names(self._names), strict=True)):
            sample = [None if (cell := each.get(key)) == "null" else cell for each in objects]
            unquoted = (cell for cell in sample if cell and cell.strip('"') not in markers)
            columns.append(SourceColumn(position, name, cells.content_of(list(unquoted)), "json", sample))
        super().__init__(connection, columns, options, longest)

    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        count = _MOST_PICKED + len(projection.categorical)
        picked, others = projection.kept[:count], projection.kept[count:]
        if not others:
            yield from super().blocks(projection)
            return
        wanted = pa.array([self._names[column.position] for column in others], pa.large_string())
        positions = np.array([column.position for column in others])
        for vectors, (*kept, keys, values), _ in self._blocks(projection._replace(kept=picked), _ENTRIES):
            found, texts = pc.index_in(keys.flatten(), wanted), values.flatten()
            used = found.is_valid()
            rows = pc.list_parent_indices(keys).filter(used).to_numpy()
            texts = pc.if_else(pc.equal(texts, "null"), None, texts).filter(used)
            yield RowBlock(vectors, kept, SparseCells(rows, positions[found.filter(used).to_numpy()], texts))

    def place(self, row: int) -> str:
        if self._options.format == "json":
            return json_array.place(row)
        return f"line {next((number for number, _ in islice(self._line_starts(), row, None)), row + 1)}"

    def _rows_sql(self, columns: list[SourceColumn]) -> str:
        keys = (self._names[column.position] for column in columns)
        pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
        picks = (f"nullif(found[{at}]::VARCHAR, 'null') AS c{column.position}" for at, column in enumerate(columns, 1))
        found = f"SELECT json, json_extract(json, [{pointers}]) AS found FROM {self._lines}"
        return f"(SELECT json, {', '.join(picks)} FROM ({found}))"

    def _line_starts(self) -> Iterator[tuple[int, bytes]]:
        """The number and the start of each line that is not blank. A whole line may be as large as the file."""
        number, seen = 1, False
        with self._path.open("rb") as file:
            for piece in scratch.cancellable(iter(partial(file.readline, LINE_BYTES), b"")):
                if not seen and piece.strip():
                    seen = True
                    yield number, piece
                if piece.endswith(b"\n"):
                    number, seen = number + 1, False

    def _keys(self, connection: Connection) -> list[str]:
        """Of every line, since a key that only the last line has is a column too. The first line sets the order."""
        keys_of_line = "CASE WHEN starts_with(json, '{') AND json_valid(json) THEN json_keys(json) ELSE [NULL] END"
        lines = f"(SELECT {keys_of_line} AS keys FROM {self._lines})"
        query = f"SELECT DISTINCT unnest(keys) FROM {lines} LIMIT {_MOST_KEYS + 1}"
        keys = [key for (key,) in connection.sql(query).fetchall()]
        if None in keys:
            numbered = f"(SELECT row_number() OVER () - 1 AS row, keys FROM {lines})"
            [(row,)] = connection.sql(f"SELECT row FROM {numbered} WHERE keys = [NULL] LIMIT 1").fetchall()
            advice = _ONE_TO_A_LINE if self._options.format == "jsonl" else "each item has to be, or a vector"
            raise refusal(f"{self.place(row)} is not one whole JSON object", advice, "invalid_file")
        if len(keys) > _MOST_KEYS:
            raise InvalidInputError(f"the objects have over {_MOST_KEYS:,} different keys", "invalid_file")
        if not keys:
            raise InvalidInputError("the file has no rows", "empty_file")
        [(first,)] = connection.sql(f"FROM {lines} LIMIT 1").fetchall()
        return list(dict.fromkeys([*first, *sorted(keys)]))


def _lines_sql(path: Path, longest: int) -> str:
    """The lines that are not blank. DuckDB's JSON reader would parse 32 MB at once, in ten times the memory.

    They are read as delimited text of one column, whose delimiter JSON cannot hold.
    """
    size, spaces = max(_BUFFER_BYTES, 2 * longest), literal(" \t\r\f\v")
    lines = read_csv_sql(path, ["line"], "\x01", "", max_line_size=size, buffer_size=size)
    trimmed = f"CASE WHEN starts_with(line, '{{') THEN line ELSE trim(line, {spaces}) END"
    return f"(FROM (SELECT {trimmed} AS json FROM {lines}) WHERE json <> '')"
