"""Sources that DuckDB reads: one query converts the features and hands the other columns over as they are."""

from abc import abstractmethod
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.source import BLOCK_VALUES, Projection, RowBlock, Source, SourceColumn, place_of
from knnd.importing.step2_parse.connection import Connection, interruptible, literal
from knnd.model.arrays import Floats
from knnd.model.imports import ReadOptions

BLOCK_BYTES = 8 << 20
_BLOCK_ROWS = 16_384
_WIDE = 32  # Past this, planning an expression for each column costs more than it saves.


class SqlSource(Source):
    """A file that SQL can select from. `row_bytes`, the size of a large row, sets the number of rows in a block."""

    def __init__(
        self, connection: Connection, columns: list[SourceColumn], options: ReadOptions, row_bytes: int
    ) -> None:
        self.columns = columns
        self._connection, self._options, self._row_bytes = connection, options, row_bytes

    @abstractmethod
    def _rows_sql(self, columns: list[SourceColumn]) -> str:
        """What can follow FROM. It has at least these columns, named by position: c0, c1 and so on."""

    def cell(self, row: int, column: SourceColumn) -> str | None:
        query = f"SELECT c{column.position}::VARCHAR FROM {self._rows_sql([column])} LIMIT 1 OFFSET {row}"
        with self._connection.cursor() as cursor, interruptible(cursor):  # The connection may be busy streaming.
            text: str | None = cursor.sql(query).fetchall()[0][0]
        return text

    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        return self._blocks(projection, [])

    def _blocks(self, projection: Projection, extras: list[str]) -> Iterator[RowBlock]:
        """The values of the expressions in `extras` follow the kept columns."""
        outputs = [self._vector_sql(projection), *map(self._kept_sql, projection.kept), *extras]
        rows = self._rows_sql(list(dict.fromkeys([*projection.features, *projection.kept])))
        query = f"SELECT {', '.join(f'{sql} AS o{n}' for n, sql in enumerate(outputs))} FROM {rows}"
        first = 0
        for batch in _streamed(self._connection.sql(query), self._block_rows(projection.dimension + len(outputs))):
            yield RowBlock(self._matrix(batch.column(0), first, projection), batch.columns[1:])
            first += len(batch)

    def _block_rows(self, width: int) -> int:
        return max(1, min(_BLOCK_ROWS, BLOCK_VALUES // width, BLOCK_BYTES // max(1, self._row_bytes)))

    def _kept_sql(self, column: SourceColumn) -> str:
        return f"c{column.position}"

    def _vector_sql(self, projection: Projection) -> str:
        element = "FLOAT" if projection.dtype == "float32" else "DOUBLE"
        features = projection.features
        if projection.is_vector:
            return self._list_sql(features[0], element)
        if len(features) > _WIDE and all(column.syntax != "typed" for column in features):
            texts = ", ".join(f"c{column.position}::VARCHAR" for column in features)
            return f"list_transform([{texts}], lambda cell: {self._number_sql('cell', projection)})"
        numbers = (
            f"coalesce(c{column.position}::{element}, 'nan')"
            if column.syntax == "typed" and column.content == "number"
            else self._number_sql(f"c{column.position}::VARCHAR", projection)
            for column in features
        )
        return f"[{', '.join(numbers)}]"

    def _list_sql(self, column: SourceColumn, element: str) -> str:
        text = f"c{column.position}::VARCHAR"
        is_wrapped = any(cell and cells.is_wrapped(cell) for cell in column.sample)
        bare = f"regexp_replace({text}, {literal(cells.VECTOR_WRAPPING)}, '', 'g')" if is_wrapped else text
        split = rf"TRY_CAST(regexp_extract_all({_without_underscores(bare)}, '[^\s,\[\](){{}}]+') AS DOUBLE[])"
        if not is_wrapped and any(cell and cell.startswith("[") and "," in cell for cell in column.sample):
            # The same, several times as fast.
            split = f"coalesce(TRY_CAST({_without_underscores(text)} AS DOUBLE[]), {split})"
        return f"CASE WHEN strlen({text}) < 100 AND {self._is_missing_sql(text)} THEN NULL ELSE {split} END"

    def _number_sql(self, text: str, projection: Projection) -> str:
        """A cell as a number: NaN if it is missing, and infinity if it cannot be read."""
        mark = projection.decimal
        plain = text if mark == "." else f"CASE WHEN NOT contains({text}, '.') THEN replace({text}, ',', '.') END"
        readings = [plain, f"replace({plain}, '\u2212', '-')"]
        if any(column.content == "boolean" for column in projection.features):
            readings.append(f"CASE lower(trim({text}, ' \"')) WHEN 'true' THEN '1' WHEN 'false' THEN '0' END")
        if self._options.is_json:
            readings.append(f"trim({plain}, '\"')")
        if self._options.decimal:
            grouped = f"regexp_full_match(trim({text}), {literal(cells.grouped_number(mark))})"
            digits = f"regexp_replace({text}, {literal(cells.group_mark(mark))}, '', 'g')"
            readings.append(f"CASE WHEN {grouped} THEN replace({digits}, ',', '.') END")
        casts = ", ".join(f"TRY_CAST({reading} AS DOUBLE)" for reading in readings)
        is_missing = self._is_missing_sql(text)
        no_number = f"CASE WHEN {is_missing} THEN 'nan' ELSE 'inf' END::DOUBLE"
        cases = [f"WHEN contains({text}, '_') THEN {no_number}"]  # DuckDB would read 1_5 as 15.
        if any(map(cells.is_number_like, self._options.na)):
            cases.append(f"WHEN {is_missing} THEN 'nan'::DOUBLE")
        if projection.inferred:
            is_code = f"{text} >= '00' AND {text} < '0:' AND NOT contains({text}, '{mark}')"
            cases.append(f"WHEN {is_code} THEN 'inf'::DOUBLE")
        return f"CASE {' '.join(cases)} ELSE coalesce({casts}, {no_number}) END"

    def _is_missing_sql(self, text: str) -> str:
        markers = ", ".join(map(literal, sorted(self._options.markers)))
        around = literal(cells.SEPARATORS + '"')  # JSON text still has its quotes.
        return f"({text} IS NULL OR trim({text}, {around}) IN ({markers}))"

    def _matrix(self, lists: pa.Array, first: int, projection: Projection) -> Floats:
        """A cell without a vector becomes a row of NaN."""
        dimension = projection.dimension
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        if (wrong := (lengths != dimension) & (lengths > 0)).any():
            row, column = first + int(wrong.argmax()), projection.features[0]
            found = f"{place_of(self, row, column)} has {lengths[row - first]} values"
            shown = cells.quoted(self.cell(row, column) or "")
            raise InvalidInputError(f"{found} ({shown}); the vectors have {dimension}", "wrong_dimension")
        flat = lists.flatten()
        values: Floats = (flat.fill_null(np.inf) if flat.null_count else flat).to_numpy().reshape(-1, dimension)
        if len(values) == len(lists):
            return values
        matrix = np.full((len(lists), dimension), np.nan, values.dtype)
        matrix[lengths > 0] = values
        return matrix


def _without_underscores(text: str) -> str:
    """DuckDB would read 1_5 as 15."""
    return f"replace({text}, '_', '?')"


def _streamed(relation: duckdb.DuckDBPyRelation, size: int) -> Iterator[pa.RecordBatch]:
    try:
        with relation.to_arrow_reader(size) as reader:
            yield from reader
    except OSError as error:  # How Arrow passes on an error of DuckDB.
        out_of_memory = str(error).startswith("Out of Memory Error")
        raise (duckdb.OutOfMemoryException if out_of_memory else duckdb.InvalidInputException)(str(error)) from None
