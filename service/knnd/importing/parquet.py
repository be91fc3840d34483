"""Parquet files, whose columns keep their types."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knnd import limits
from knnd.importing import cells, database
from knnd.importing.database import Connection
from knnd.importing.options import ReadOptions
from knnd.importing.queries import QueriedTable
from knnd.importing.table import Column, distinct_names, sample_size

_INTEGERS = {f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}
_NUMBERS = {*_INTEGERS, "FLOAT", "DOUBLE", "DECIMAL"}
_NESTED = ("STRUCT", "MAP", "JSON", "VARIANT")
_VECTOR_ROWS = 20


@contextmanager
def opened(path: Path, options: ReadOptions) -> Iterator["ParquetTable"]:
    with database.connected(path, "Parquet") as connection:
        yield ParquetTable(connection, path, options)


class ParquetTable(QueriedTable):
    def __init__(self, connection: Connection, path: Path, options: ReadOptions) -> None:
        source = f"read_parquet({database.file_literal(path)}, hive_partitioning = false)"
        relation = connection.sql(f"FROM {source}")
        self._types = [str(kind) for kind in relation.types]
        rows = f"{source} AS file({', '.join(f'c{position}' for position in range(len(self._types)))})"
        size = sample_size(len(self._types))
        size = _VECTOR_ROWS if any(kind.endswith("]") for kind in self._types) else size
        head = connection.sql(f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {rows} LIMIT {size})").fetchall()
        columns = [
            _column(position, name, self._types[position], [row[position] for row in head], options)
            for position, name in enumerate(distinct_names(relation.columns))
        ]
        super().__init__(connection, rows, columns, options)

    def place(self, row: int) -> str:
        return f"row {row} (counted from 0)"

    def _kept_sql(self, column: Column) -> str:
        name, kind = f"c{column.position}", self._types[column.position]
        if column.syntax == "json":
            return f"to_json({name})::VARCHAR"
        if kind in _INTEGERS or kind in ("DOUBLE", "BOOLEAN"):
            return name
        if column.content == "number":  # By way of text, so that a float32 0.1 stays 0.1, and whole numbers stay whole.
            return f"{name}::VARCHAR::DOUBLE" if not kind.endswith(",0)") else f"{name}::BIGINT"
        # A small file can repeat a huge string. Cut short like this, it is still refused as too long.
        return f"left({name}::VARCHAR, {limits.METADATA_BYTES})"

    def _list_sql(self, column: Column, element: str) -> str:
        if self._types[column.position].endswith("]"):
            return f"c{column.position}::{element}[]"
        return super()._list_sql(column, element)


def _column(position: int, name: str, kind: str, sample: list[str | None], options: ReadOptions) -> Column:
    element, levels = kind.split("[")[0].split("(")[0], kind.count("[")
    nested = levels > 0 or element in _NESTED
    content: cells.Content = "other"
    if element in _NUMBERS and not nested:
        content = "number"
    elif (element in _NUMBERS and levels == 1) or kind == "VARCHAR":
        holds_vectors = cells.content_of(cells.present(sample, options.markers)) == "vector"
        content = "vector" if holds_vectors else "other"
    return Column(position, name, content, "json" if nested else "typed", sample, float32=element == "FLOAT")
