"""A DataFrame or an Arrow table as a Parquet file, so that it is imported by the same rules as any other."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from knnd.errors import InvalidInputError, Place


@contextmanager
def as_parquet(frame: Any) -> Iterator[IO[bytes]]:
    """A temporary file. A pandas index is a column of it only if it has a name."""
    with tempfile.TemporaryFile() as file:
        try:
            if hasattr(type(frame), "iloc") and frame.ndim == 2:
                is_named = any(name is not None for name in frame.index.names)
                table = pa.Table.from_pandas(_plain(frame.rename(columns=str)), preserve_index=is_named)
            else:
                table = pa.table(frame)
            pq.write_table(_without_views(table), file, compression="none")
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            reason = "; ".join(map(str, error.args))[:300]
            raise InvalidInputError((Place("frame"), f" is no table with one type to a column: {reason}")) from None
        file.seek(0)
        yield file


def _plain(frame: Any) -> Any:
    """Change the columns that only pandas has: sparse ones to dense, and intervals and periods to their text."""
    for position, dtype in enumerate(frame.dtypes):
        name = getattr(getattr(dtype, "categories", None), "dtype", dtype).name
        if name.startswith("Sparse"):
            frame.isetitem(position, frame.iloc[:, position].sparse.to_dense())
        elif name.startswith(("interval", "period")):
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(str, na_action="ignore"))
    return frame


def _without_views(table: pa.Table) -> pa.Table:
    """Parquet cannot take a dictionary of string views, which is how Polars hands over its categories."""
    for position, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
            texts = [chunk.dictionary.cast(pa.large_string()).take(chunk.indices) for chunk in table[position].chunks]
            table = table.set_column(position, field.name, pa.chunked_array(texts, pa.large_string()))
    return table
