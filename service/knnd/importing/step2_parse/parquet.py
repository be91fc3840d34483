"""Parquet files, whose columns keep their types."""

from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import orjson

from knnd.importing import cells
from knnd.importing.allowance import Allowance
from knnd.importing.source import Projection, RowBlock, SourceColumn, Syntax, distinct_names, position_of, sample_size
from knnd.importing.step2_parse import parquet_checksums
from knnd.importing.step2_parse.connection import Connection, connected, file_literal
from knnd.importing.step2_parse.sql_source import BLOCK_BYTES, SqlSource
from knnd.importing.step2_parse.times import with_iso_times
from knnd.model import limits
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

_INTEGERS = {f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}
_NUMBERS = {*_INTEGERS, "FLOAT", "DOUBLE", "DECIMAL"}
_NESTED = ("STRUCT", "MAP", "JSON", "VARIANT")
_VECTOR_ROWS = 20
_CHUNK_ROWS = 2_048  # DuckDB works on this many at once.


@contextmanager
def opened(path: Path, options: ReadOptions, allowance: Allowance, preview: bool) -> Iterator["ParquetSource"]:
    with connected(path, "Parquet", allowance) as connection:
        yield ParquetSource(connection, path, options, allowance, preview)


class ParquetSource(SqlSource):
    """A Parquet file, read within the import's allowance.

    A small file can repeat a huge text. DuckDB counts lists and pages against its limit, but not copies of texts,
    so these are measured before any is made. Only a preview reads a dropped column.
    """

    def __init__(
        self, connection: Connection, path: Path, options: ReadOptions, allowance: Allowance, preview: bool
    ) -> None:
        source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        relation = connection.sql(f"FROM {source}")
        self._allowance, self._kinds = allowance, relation.types
        self._types = [str(kind) for kind in self._kinds]
        self._rows = f"{source} AS file({', '.join(f'c{position}' for position in range(len(self._types)))})"
        names = distinct_names(relation.columns)
        positions = {folded(name): position for position, name in enumerate(names)}
        unread = set() if preview else {position_of(reference, positions) for reference in options.drop}
        dropped = {name for position, name in enumerate(relation.columns) if position in unread}
        if not preview:
            parquet_checksums.verify(path, dropped, allowance)
        head = self._head(connection, unread)
        index = _pandas_index(connection, path)
        columns = [
            _column(position, name, self._types[position], [row[position] for row in head], options)
            for position, name in enumerate(names)
        ]
        columns = [replace(column, is_index=column.name in index) for column in columns]
        super().__init__(connection, columns, options, 0)

    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        kept, features = (
            self._text_bytes_sql(column.position for column in part) for part in (projection.kept, projection.features)
        )
        sizes = f"SELECT {kept} AS kept, {features} + kept AS size FROM {self._rows}"
        query = f"SELECT coalesce(sum(kept), 0), coalesce(sum(size), 0), coalesce(max(size), 0) FROM ({sizes})"
        [(stored, total, self._row_bytes)] = self._connection.sql(query).fetchall()
        if any(column.syntax == "json" for column in (*projection.kept, *projection.features)):
            self._row_bytes = max(self._row_bytes, BLOCK_BYTES // _CHUNK_ROWS)  # The limit holds for a chunk.
        self._allowance.admit(stored)
        self._allowance.decoding_bytes = 2 * min(total, self._allowance.threads * _CHUNK_ROWS * self._row_bytes)
        self._allowance.hold(0, reading=True)
        return super().blocks(projection)

    def _rows_sql(self, columns: list[SourceColumn]) -> str:
        return self._rows

    def _head(self, connection: Connection, unread: Collection[int | None]) -> list[tuple[str | None, ...]]:
        """The first rows as text: fewer of them if they are large."""
        read = [position for position in range(len(self._types)) if position not in unread]
        size = sample_size(len(self._types))
        size = _VECTOR_ROWS if any(self._types[position].endswith("]") for position in read) else size
        lengths = connection.sql(f"SELECT {self._text_bytes_sql(read)} FROM {self._rows} LIMIT {size}").fetchall()
        totals = list(accumulate(length for (length,) in lengths))
        size = max(1, bisect(totals, 2 * BLOCK_BYTES))
        self._allowance.hold(3 * max(totals[:size], default=0), reading=True)
        texts = ("NULL" if position in unread else self._sample_sql(position) for position in range(len(self._types)))
        return connection.sql(f"SELECT {', '.join(texts)} FROM (FROM {self._rows} LIMIT {size})").fetchall()

    def _sample_sql(self, position: int) -> str:
        element, levels = _element(self._types[position])
        if element in _NUMBERS and levels == 1:
            return f"c{position}[:{4 * limits.DIMENSION}]::VARCHAR"
        value = with_iso_times(f"c{position}", self._kinds[position])
        return f"to_json({value})::VARCHAR" if levels or element in _NESTED else f"({value})::VARCHAR"

    def _text_bytes_sql(self, positions: Iterable[int]) -> str:
        """The size of a row's texts. A blob's byte may take four characters."""
        sizes = {"VARCHAR": "strlen(c{})", "JSON": "strlen(c{})", "BLOB": "4 * octet_length(c{})"}
        terms = [sizes[self._types[at]].format(at) for at in positions if self._types[at] in sizes]
        listed = ", ".join([*terms, "0"])
        return f"list_sum([{listed}])" if len(terms) > 1 else f"coalesce({listed})"

    def _kept_sql(self, column: SourceColumn) -> str:
        name = with_iso_times(f"c{column.position}", self._kinds[column.position])
        kind = self._types[column.position]
        if kind.startswith("DECIMAL"):  # As a JSON number with all its digits, less the zeros that pad the fraction.
            padded = rf"regexp_replace({name}::VARCHAR, '^(-?)\.', '\10.')"
            return f"rtrim(rtrim({padded}, '0'), '.')" if not kind.endswith(",0)") else padded
        if column.syntax == "json":
            return f"to_json({name})::VARCHAR"
        if kind in _INTEGERS or kind in ("DOUBLE", "BOOLEAN"):
            return name
        if kind == "FLOAT":  # By way of text, so that 0.1 stays 0.1.
            return f"{name}::VARCHAR::DOUBLE"
        return f"left(({name})::VARCHAR, {limits.METADATA_BYTES})"  # Cut short, it is still refused as too long.

    def _list_sql(self, column: SourceColumn, element: str) -> str:
        if self._types[column.position].endswith("]"):
            return f"c{column.position}::{element}[]"
        return super()._list_sql(column, element)


def _pandas_index(connection: Connection, path: Path) -> list[object]:
    """The names of the columns in which pandas stored a frame's index."""
    query = f"SELECT value FROM parquet_kv_metadata({file_literal(path)}) WHERE key = 'pandas'"
    try:
        return [name for (text,) in connection.sql(query).fetchall() for name in orjson.loads(text)["index_columns"]]
    except (ValueError, LookupError, TypeError):
        return []


def _element(kind: str) -> tuple[str, int]:
    """The name of the innermost type, and the number of lists around it."""
    return kind.split("[")[0].split("(")[0], kind.count("[")


def _column(position: int, name: str, kind: str, sample: list[str | None], options: ReadOptions) -> SourceColumn:
    element, levels = _element(kind)
    nested = levels > 0 or element in _NESTED
    content: cells.Content = "other"
    if element in _NUMBERS and not nested:
        content = "number"
    elif kind == "BOOLEAN":
        content = "boolean"
    elif (element in _NUMBERS and levels == 1) or kind == "VARCHAR":
        holds_vectors = cells.content_of(cells.present(sample, options.markers)) == "vector"
        content = "vector" if holds_vectors else "other"
    syntax: Syntax = "json" if nested or element == "DECIMAL" else "typed"
    return SourceColumn(position, name, content, syntax, sample, float32=element == "FLOAT")
