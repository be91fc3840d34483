"""Reading a whole file: every row is kept, or counted as skipped, or named in an error."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knnd.arrays import Floats, Ints, Mask
from knnd.errors import InvalidInputError
from knnd.importing import cells, delimited, json_lines, npy, parquet, roles
from knnd.importing.options import ReadOptions
from knnd.importing.roles import Roles, Target
from knnd.importing.table import Column, Selection, Table, place_of

_TOTAL = re.compile(r"\W*((grand|sub) ?)?(totals?|totale|sum|summe|gesamt)\W*", re.IGNORECASE)
_SEPARATED_DIGITS = re.compile(r"[-+]?[0-9]+([.,'\s][0-9]+)+")


class Rows(NamedTuple):
    table: Table
    vectors: Floats
    kept: dict[Column, pa.ChunkedArray]
    skipped: Ints  # Ascending.

    def row_of(self, point: int) -> int:
        """The row of the table that a point came from."""
        return point + int(np.searchsorted(self.skipped - np.arange(len(self.skipped)), point, side="right"))


@contextmanager
def opened(
    path: Path, options: ReadOptions, target: Target | None, scratch: Path | None = None
) -> Iterator[tuple[Table, Roles]]:
    """`scratch` is a folder for temporary files."""
    path = path.absolute()
    opening: AbstractContextManager[Table]
    if options.format == "csv":
        opening = delimited.opened(path, options, scratch, roles.expected_names(options, target))
    elif options.format == "jsonl":
        opening = json_lines.opened(path, options, scratch)
    elif options.format == "parquet":
        opening = parquet.opened(path, options)
    else:
        opening = nullcontext(npy.ArrayTable(path))
    with opening as table:
        yield table, roles.assign(table, options, target)


def read(table: Table, selection: Selection, options: ReadOptions, admit: Callable[[int], object] = int) -> Rows:
    """`admit` is told how many bytes have been read so far, and may refuse."""
    values, skipped = bytearray(), [np.empty(0, np.int64)]
    parts: list[list[pa.Array]] = []
    missing_numbers = _numbers_among(options.na)
    row = kept_bytes = 0
    for vectors, kept in table.batches(selection):
        count = len(vectors)
        if missing_numbers:
            vectors = np.where(np.isin(vectors, np.array(missing_numbers, vectors.dtype)), np.nan, vectors)
        if not np.isfinite(vectors).all():
            whole = _whole_rows(table, selection, options, vectors, row)
            skipped.append(np.flatnonzero(~whole) + row)
            vectors, kept = vectors[whole], [array.filter(whole) for array in kept]
        values += np.ascontiguousarray(vectors, selection.dtype).data  # Grows in place, so nothing is held twice.
        parts.append(kept)
        row, kept_bytes = row + count, kept_bytes + sum(array.nbytes for array in kept)
        admit(len(values) + kept_bytes)
    if not values:
        raise InvalidInputError(
            f"each of the {row} rows lacks a feature" if row else "the file has no rows", "empty_file"
        )
    columns = dict(zip(selection.kept, map(pa.chunked_array, zip(*parts, strict=True)), strict=True))
    matrix = np.frombuffer(values, selection.dtype).reshape(-1, selection.dimension)
    rows = Rows(table, matrix, columns, np.concatenate(skipped))
    _refuse_totals(rows)
    return rows


def _numbers_among(markers: list[str]) -> list[float]:
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker.replace(",", ".")))
    return numbers


def _whole_rows(table: Table, selection: Selection, options: ReadOptions, vectors: Floats, first: int) -> Mask:
    refused = np.isinf(vectors) if options.missing == "skip" else ~np.isfinite(vectors)
    if not refused.any():
        return np.asarray(~np.isnan(vectors).any(axis=1))
    row, axis = divmod(int(refused.argmax()), selection.dimension)
    column = selection.features[0 if selection.is_vector else axis]
    cell = (table.cell(first + row, column) or "").strip().strip('"')
    place = place_of(table, first + row, column)
    if np.isnan(vectors[row, axis]):
        shown = f" ({cells.quoted(cell)})" if cell else ""
        advice = "missing=skip leaves such rows out, and exclude keeps the column out of the features"
        raise InvalidInputError(f"{place}: a value is missing{shown}; {advice}", "missing_value")
    raise InvalidInputError(f"{place}: {cells.quoted(cell)} {_fault(cell, selection, first + row)}", "invalid_number")


def _fault(cell: str, selection: Selection, row: int) -> str:
    if selection.is_vector:
        return "is not a list of finite numbers"
    if cells.is_code(cell):
        return "has a leading zero, as codes do; exclude keeps the column as text, and features reads it as numbers"
    if _SEPARATED_DIGITS.fullmatch(cell):
        return "is not a plain number; name the decimal mark with decimal=. or decimal=, to allow thousands separators"
    above = (
        ", skip_lines passes over titles above the header"
        if row == 0 and selection.features[0].syntax == "cell"
        else ""
    )
    return f"is not a finite number; na names what marks a missing value{above}, and exclude makes the column metadata"


def _refuse_totals(rows: Rows) -> None:
    last = [array[-1].as_py() for column, array in rows.kept.items() if column.syntax == "cell"]
    if len(rows.vectors) > 2 and any(_TOTAL.fullmatch(cell) for cell in last if cell):
        others = rows.vectors[:-1]
        if (np.isclose(others.sum(axis=0), rows.vectors[-1], rtol=1e-3) & (others != 0).any(axis=0)).any():
            place = rows.table.place(rows.row_of(len(others)))
            raise InvalidInputError(f"{place} holds the totals of the rows above it; remove it", "invalid_file")
