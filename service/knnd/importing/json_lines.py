"""JSON lines: one object to a line, whose keys are the columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from knnd.errors import InvalidInputError
from knnd.importing import cells, database, text_file
from knnd.importing.database import Connection, literal
from knnd.importing.options import ReadOptions
from knnd.importing.queries import QueriedTable
from knnd.importing.table import SAMPLE_CELLS, Column, distinct_names, sample_size

_MOST_KEYS = 5_000


@contextmanager
def opened(path: Path, options: ReadOptions, scratch: Path | None) -> Iterator["JsonLinesTable"]:
    with (
        text_file.normalized(path, options.encoding, scratch) as text,
        database.connected(text, "JSON lines") as connection,
    ):
        yield JsonLinesTable(connection, text, options)


class JsonLinesTable(QueriedTable):
    """Every value is read as JSON, since DuckDB's own types would rewrite dates and blend numbers with text."""

    def __init__(self, connection: Connection, path: Path, options: ReadOptions) -> None:
        self._path = path
        file = f"{database.file_literal(path)}, compression = 'uncompressed', hive_partitioning = false"
        keys = self._keys(connection, file)
        pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
        picks = ", ".join(f"nullif(found[{at + 1}]::VARCHAR, 'null') AS c{at}" for at in range(len(keys)))
        rows = (
            f"(SELECT {picks} FROM (SELECT json_extract(json, [{pointers}]) AS found FROM read_ndjson_objects({file})))"
        )
        with path.open("rb") as lines:
            commas = next(line for line in lines if line.strip()).count(b",")
        size = sample_size(min(max(len(keys), commas), SAMPLE_CELLS))
        head = connection.sql(f"FROM {rows} LIMIT {size}").fetchall()
        columns = []
        for position, name in enumerate(distinct_names(keys)):
            sample = [row[position] for row in head]
            unquoted = (cell for cell in sample if cell and cell.strip('"') not in options.markers)
            columns.append(Column(position, name, cells.content_of(list(unquoted)), "json", sample))
        super().__init__(connection, rows, columns, options)

    def place(self, row: int) -> str:
        with self._path.open("rb") as lines:
            numbers = (number for number, line in enumerate(lines, 1) if line.strip())
            return f"line {next(islice(numbers, row, None), row + 1)}"

    def _keys(self, connection: Connection, file: str) -> list[str]:
        """Of every line, since a key that only the last line has is a column too. The first line sets the order."""
        keys_of_line = "CASE WHEN starts_with(json, '{') THEN json_keys(json) ELSE [NULL] END"
        lines = f"(SELECT {keys_of_line} AS keys FROM read_ndjson_objects({file}, ignore_errors = true))"
        query = f"SELECT DISTINCT unnest(keys) FROM (SELECT DISTINCT keys FROM {lines}) LIMIT {_MOST_KEYS + 1}"
        keys = [key for (key,) in connection.sql(query).fetchall()]
        if None in keys:
            numbered = f"(SELECT row_number() OVER () - 1 AS row, keys FROM {lines})"
            [(row,)] = connection.sql(f"SELECT row FROM {numbered} WHERE keys = [NULL] LIMIT 1").fetchall()
            raise InvalidInputError(
                f"{self.place(row)} is not one whole JSON object; each line has to be", "invalid_file"
            )
        if len(keys) > _MOST_KEYS:
            raise InvalidInputError(f"the objects have over {_MOST_KEYS:,} different keys", "invalid_file")
        if not keys:
            raise InvalidInputError("the file has no rows", "empty_file")
        [(first,)] = connection.sql(f"FROM {lines} LIMIT 1").fetchall()
        return list(dict.fromkeys([*first, *sorted(keys)]))
