"""NumPy's .npy files: one matrix of numbers, whose columns go by position."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing.table import BATCH_VALUES, Batch, Column, Selection, distinct_names, sample_size

_SAMPLE_ROWS = 10


class ArrayTable:
    has_names = False

    def __init__(self, path: Path) -> None:
        try:
            matrix = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise InvalidInputError(f"the file cannot be read as .npy: {str(error)[:200]}", "invalid_file") from None
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
            found = f"the file holds an array of {matrix.dtype.name} with shape {matrix.shape}"
            raise InvalidInputError(f"{found}; it has to be a matrix of numbers, with a row for each point")
        self._path, self._matrix = path, matrix
        head = matrix[: min(_SAMPLE_ROWS, sample_size(matrix.shape[1]))].T.astype(str).tolist()
        float32 = matrix.dtype.kind == "f" and matrix.itemsize <= 4
        self.columns = [
            Column(position, name, "number", "typed", head[position], float32)
            for position, name in enumerate(distinct_names([""] * matrix.shape[1]))
        ]

    def batches(self, selection: Selection) -> Iterator[Batch]:
        positions = [column.position for column in selection.features]
        every_column = positions == list(range(len(self.columns)))
        kept_type = np.float64 if self._matrix.dtype.kind == "f" else self._matrix.dtype.newbyteorder("=")
        step = max(1, BATCH_VALUES // len(self.columns))
        for start in range(0, len(self._matrix), step):
            # Mapped anew each time, or every page that was read would stay in memory.
            rows = np.asarray(np.lib.format.open_memmap(self._path, mode="r"))[start : start + step]
            vectors = np.asarray(rows if every_column else rows.take(positions, axis=1), selection.dtype)
            yield Batch(vectors, [pa.array(rows[:, column.position].astype(kept_type)) for column in selection.kept])

    def cell(self, row: int, column: Column) -> str:
        return str(self._matrix[row, column.position])

    def place(self, row: int) -> str:
        return f"row {row} (counted from 0)"
