"""NumPy's .npy files: one matrix of numbers, whose columns go by position."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing.source import BLOCK_VALUES, Projection, RowBlock, Source, SourceColumn, distinct_names, sample_size

_SAMPLE_ROWS = 10


class ArraySource(Source):
    """A matrix that is mapped into memory, a block at a time."""

    has_names = False

    def __init__(self, path: Path) -> None:
        try:
            mapped = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise InvalidInputError(f"the file cannot be read as .npy: {str(error)[:200]}", "invalid_file") from None
        matrix = np.asarray(mapped)
        if mapped.offset + matrix.nbytes < path.stat().st_size:
            raise InvalidInputError("the file goes on after its first array; save them as one matrix", "invalid_file")
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
            found = f"the file holds an array of {matrix.dtype.name} with shape {matrix.shape}"
            raise InvalidInputError(f"{found}; it has to be a matrix of numbers, with a row for each point")
        self._path, self._matrix = path, matrix
        head = matrix[: min(_SAMPLE_ROWS, sample_size(matrix.shape[1]))].T.astype(str).tolist()
        float32 = matrix.dtype.kind == "f" and matrix.itemsize <= 4
        self.columns = [
            SourceColumn(position, name, "number", "typed", head[position], float32)
            for position, name in enumerate(distinct_names([""] * matrix.shape[1]))
        ]

    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        positions = [column.position for column in projection.features]
        every_column = positions == list(range(len(self.columns)))
        kept_type = np.float64 if self._matrix.dtype.kind == "f" else self._matrix.dtype.newbyteorder("=")
        step = max(1, BLOCK_VALUES // len(self.columns))
        for start in range(0, len(self._matrix), step):
            # Mapped anew each time, or every page that was read would stay in memory.
            rows = np.asarray(np.lib.format.open_memmap(self._path, mode="r"))[start : start + step]
            vectors = np.asarray(rows if every_column else rows.take(positions, axis=1), projection.dtype)
            yield RowBlock(
                vectors, [pa.array(rows[:, column.position].astype(kept_type)) for column in projection.kept]
            )

    def cell(self, row: int, column: SourceColumn) -> str:
        return str(self._matrix[row, column.position])
