"""Tables that DuckDB reads: one query converts the features and hands the other columns over as they are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.database import Connection, interruptible, literal
from knnd.importing.table import BATCH_VALUES, Batch, Column, Selection, place_of
from knnd.model.arrays import Floats
from knnd.model.imports import ReadOptions

BATCH_BYTES = 8 << 20
_BATCH_ROWS = 16_384
_WIDE = 32  # Past this, planning an expression for each column costs more than it saves.


class QueriedTable(ABC):
    """`row_bytes` is the size of a large row, as far as it is known. It sets the number of rows in a batch."""

    has_names = True

    def __init__(self, connection: Connection, columns: list[Column], options: ReadOptions, row_bytes: int) -> None:
        self.columns = columns
        self._connection, self._options, self._row_bytes = connection, options, row_bytes

    @abstractmethod
    def place(self, row: int) -> str: ...

    @abstractmethod
    def _rows_sql(self, columns: list[Column]) -> str:
        """What can follow FROM. It has at least these columns, named by position: c0, c1 and so on."""

    def cell(self, row: int, column: Column) -> str | None:
        query = f"SELECT c{column.position}::VARCHAR FROM {self._rows_sql([column])} LIMIT 1 OFFSET {row}"
        with self._connection.cursor() as cursor, interruptible(cursor):  # The connection may be busy streaming.
            text: str | None = cursor.sql(query).fetchall()[0][0]
        return text

    def batches(self, selection: Selection) -> Iterator[Batch]:
        return self._batches(selection, [])

    def _batches(self, selection: Selection, extras: list[str]) -> Iterator[Batch]:
        """The values of the expressions in `extras` follow the kept columns."""
        outputs = [self._vector_sql(selection), *map(self._kept_sql, selection.kept), *extras]
        rows = self._rows_sql(list(dict.fromkeys([*selection.features, *selection.kept])))
        query = f"SELECT {', '.join(f'{sql} AS o{n}' for n, sql in enumerate(outputs))} FROM {rows}"
        first = 0
        for batch in _streamed(self._connection.sql(query), self._batch_rows(selection.dimension + len(outputs))):
            yield Batch(self._matrix(batch.column(0), first, selection), batch.columns[1:])
            first += len(batch)

    def _batch_rows(self, width: int) -> int:
        return max(1, min(_BATCH_ROWS, BATCH_VALUES // width, BATCH_BYTES // max(1, self._row_bytes)))

    def _kept_sql(self, column: Column) -> str:
        return f"c{column.position}"

    def _vector_sql(self, selection: Selection) -> str:
        element = "FLOAT" if selection.dtype == "float32" else "DOUBLE"
        features = selection.features
        if selection.is_vector:
            return self._list_sql(features[0], element)
        if len(features) > _WIDE and all(column.syntax != "typed" for column in features):
            texts = ", ".join(f"c{column.position}::VARCHAR" for column in features)
            return f"list_transform([{texts}], lambda cell: {self._number_sql('cell', selection)})"
        numbers = (
            f"coalesce(c{column.position}::{element}, 'nan')"
            if column.syntax == "typed" and column.content == "number"
            else self._number_sql(f"c{column.position}::VARCHAR", selection)
            for column in features
        )
        return f"[{', '.join(numbers)}]"

    def _list_sql(self, column: Column, element: str) -> str:
        text = f"c{column.position}::VARCHAR"
        split = rf"TRY_CAST(regexp_extract_all({text}, '[^\s,\[\](){{}}]+') AS DOUBLE[])"
        if any(cell and cell.startswith("[") and "," in cell for cell in column.sample):
            split = f"coalesce(TRY_CAST({text} AS DOUBLE[]), {split})"  # The same, several times as fast.
        return f"CASE WHEN strlen({text}) < 100 AND {self._is_missing_sql(text)} THEN NULL ELSE {split} END"

    def _number_sql(self, text: str, selection: Selection) -> str:
        mark = selection.decimal
        plain = text if mark == "." else f"CASE WHEN NOT contains({text}, '.') THEN replace({text}, ',', '.') END"
        readings = [plain, f"replace({plain}, '\u2212', '-')"]
        if self._options.format == "jsonl":
            readings.append(f"trim({plain}, '\"')")
        if self._options.decimal:
            grouped = f"regexp_full_match(trim({text}), {literal(cells.grouped_number(mark))})"
            digits = f"regexp_replace({text}, {literal(cells.group_mark(mark))}, '', 'g')"
            readings.append(f"CASE WHEN {grouped} THEN replace({digits}, ',', '.') END")
        casts = ", ".join(f"TRY_CAST({reading} AS DOUBLE)" for reading in readings)
        number = f"coalesce({casts}, CASE WHEN {self._is_missing_sql(text)} THEN 'nan' ELSE 'inf' END::DOUBLE)"
        if not selection.inferred:
            return number
        is_code = f"{text} >= '00' AND {text} < '0:' AND NOT contains({text}, '{mark}')"
        return f"CASE WHEN {is_code} THEN 'inf'::DOUBLE ELSE {number} END"

    def _is_missing_sql(self, text: str) -> str:
        markers = ", ".join(map(literal, sorted(self._options.markers)))
        around = literal(cells.SEPARATORS + '"')  # JSON text still has its quotes.
        return f"({text} IS NULL OR trim({text}, {around}) IN ({markers}))"

    def _matrix(self, lists: pa.Array, first: int, selection: Selection) -> Floats:
        """A cell without a vector becomes a row of NaN."""
        dimension = selection.dimension
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        if (wrong := (lengths != dimension) & (lengths > 0)).any():
            row, column = first + int(wrong.argmax()), selection.features[0]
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


def _streamed(relation: duckdb.DuckDBPyRelation, size: int) -> Iterator[pa.RecordBatch]:
    try:
        with relation.to_arrow_reader(size) as reader:
            yield from reader
    except OSError as error:  # How Arrow passes on an error of DuckDB.
        out_of_memory = str(error).startswith("Out of Memory Error")
        raise (duckdb.OutOfMemoryException if out_of_memory else duckdb.InvalidInputException)(str(error)) from None
