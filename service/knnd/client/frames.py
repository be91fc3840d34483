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
                table = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=is_named)
            else:
                table = pa.table(frame)
            pq.write_table(table, file, compression="none")
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            reason = "; ".join(map(str, error.args))[:300]
            raise InvalidInputError((Place("frame"), f" is no table with one type to a column: {reason}")) from None
        file.seek(0)
        yield file
