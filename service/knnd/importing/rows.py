"""Reading a whole file: every row is kept, or counted as skipped, or named in an error."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing import cells, delimited, json_lines, npy, parquet, roles
from knnd.importing.allowance import Allowance
from knnd.importing.roles import Roles, Target
from knnd.importing.table import Column, Entries, Selection, Table, place_of
from knnd.model.arrays import Floats, Ints, Mask
from knnd.model.imports import ReadOptions

_TOTAL = re.compile(r"\W*((grand|sub) ?)?(totals?|totale|sum|summe|gesamt)\W*", re.IGNORECASE)
_SEPARATED_DIGITS = re.compile(r"[-+]?[0-9]+([.,'\s][0-9]+)+")


class Rows(NamedTuple):
    table: Table
    vectors: Floats
    kept: dict[Column, pa.ChunkedArray]
    skipped: Ints  # Ascending.
    holders: dict[Column, Ints]  # For a kept column that has cells for some points only, those points, ascending.

    def row_of(self, point: int) -> int:
        """The row of the table that a point came from."""
        return point + int(np.searchsorted(self.skipped - np.arange(len(self.skipped)), point, side="right"))


@contextmanager
def opened(
    path: Path,
    options: ReadOptions,
    target: Target | None,
    allowance: Allowance,
    scratch: Path | None = None,
    preview: bool = False,
) -> Iterator[tuple[Table, Roles]]:
    """`scratch` is a folder for temporary files."""
    path = path.absolute()
    opening: AbstractContextManager[Table]
    if options.format == "csv":
        opening = delimited.opened(path, options, scratch, roles.expected_names(options, target), allowance)
    elif options.format == "jsonl":
        opening = json_lines.opened(path, options, scratch, allowance)
    elif options.format == "parquet":
        opening = parquet.opened(path, options, allowance, preview)
    else:
        opening = nullcontext(npy.ArrayTable(path))
    with opening as table:
        yield table, roles.assign(table, options, target)


def read(table: Table, selection: Selection, options: ReadOptions, allowance: Allowance) -> Rows:
    values, skipped = bytearray(), [np.empty(0, np.int64)]
    parts: list[list[pa.Array]] = []
    scattered: list[Entries] = []
    missing_numbers = _numbers_among(options.na)
    row = points = kept_bytes = other_bytes = 0
    for vectors, kept, entries in table.batches(selection):
        count, whole = len(vectors), np.ones(len(vectors), bool)
        if missing_numbers:
            vectors = np.where(np.isin(vectors, np.array(missing_numbers, vectors.dtype)), np.nan, vectors)
        if not np.isfinite(vectors).all():
            whole = _whole_rows(table, selection, options, vectors, row)
            skipped.append(np.flatnonzero(~whole) + row)
            other_bytes += 2 * skipped[-1].nbytes
            vectors, kept = vectors[whole], [array.filter(whole) for array in kept]
        if entries:
            stays, point_of = whole[entries.rows], points + np.cumsum(whole) - 1
            scattered.append(
                Entries(point_of[entries.rows[stays]], entries.positions[stays], entries.values.filter(stays))
            )
            other_bytes += 3 * (entries.values.nbytes + 2 * entries.rows.nbytes)  # Sorting them takes two copies.
        parts.append(kept)
        row, points, kept_bytes = row + count, points + len(vectors), kept_bytes + sum(array.nbytes for array in kept)
        size = len(values) + vectors.nbytes + kept_bytes
        allowance.admit(size)
        allowance.hold(size + other_bytes, reading=True)
        values += np.ascontiguousarray(vectors, selection.dtype).data  # Grows in place, so nothing is held twice.
    if not values:
        raise InvalidInputError(
            f"each of the {row} rows lacks a feature" if row else "the file has no rows", "empty_file"
        )
    columns = dict(zip(selection.kept, map(pa.chunked_array, zip(*parts, strict=True)), strict=False))
    holders = {}
    for column, its_points, its_cells in _by_column(scattered, selection.kept[len(columns) :], points):
        holders[column], columns[column] = its_points, its_cells
    matrix = np.frombuffer(values, selection.dtype).reshape(-1, selection.dimension)
    rows = Rows(table, matrix, columns, np.concatenate(skipped), holders)
    _refuse_totals(rows)
    return rows


def _by_column(
    parts: list[Entries], columns: list[Column], points: int
) -> Iterator[tuple[Column, Ints, pa.ChunkedArray]]:
    """Each column's points and cells. Of two cells for one place, the first counts."""
    if not columns:
        return
    places, order = np.unique(
        np.concatenate([part.positions * points + part.rows for part in parts]), return_index=True
    )
    values = pa.chunked_array([part.values for part in parts]).take(order)
    for column in columns:
        first = column.position * points
        start, stop = np.searchsorted(places, (first, first + points)).tolist()
        yield column, places[start:stop] - first, values[start:stop]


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
