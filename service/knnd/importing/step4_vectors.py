"""Reading a whole file: every row is kept, or counted as skipped, or named in an error."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.allowance import Allowance
from knnd.importing.source import Projection, Source, SourceColumn, SparseCells, place_of, refusal
from knnd.model.arrays import Floats, Ints, Mask
from knnd.model.imports import ReadOptions

_TOTAL = re.compile(r"\W*((grand|sub) ?)?(totals?|totale|sum|summe|gesamt)\W*", re.IGNORECASE)
_SEPARATED_DIGITS = re.compile(r"[-+]?[0-9]+([.,'\s][0-9]+)+")


class Dataset(NamedTuple):
    """A file that has been read: the matrix of its features, and the other columns as they were."""

    source: Source
    vectors: Floats
    kept: dict[SourceColumn, pa.ChunkedArray]
    skipped: Ints  # Ascending.
    holders: dict[SourceColumn, Ints]  # For a kept column that has cells for some points only, those points, ascending.

    def row_of(self, point: int) -> int:
        """The row of the file that a point came from."""
        return point + int(np.searchsorted(self.skipped - np.arange(len(self.skipped)), point, side="right"))


def read(source: Source, projection: Projection, options: ReadOptions, allowance: Allowance) -> Dataset:
    """Read every row. Under `missing=impute` a gap stays in the matrix, as NaN."""
    values, skipped = bytearray(), [np.empty(0, np.int64)]
    parts: list[list[pa.Array]] = []
    scattered: list[SparseCells] = []
    row = points = kept_bytes = other_bytes = 0
    for vectors, kept, entries in source.blocks(projection):
        count, whole = len(vectors), np.ones(len(vectors), bool)
        if any(options.na):
            vectors = _with_marked_gaps(vectors, projection, options.na)
        if projection.categorical:
            vectors = _with_category_gaps(vectors, kept, projection, options)
        if not np.isfinite(vectors).all():
            whole = _whole_rows(source, projection, options, vectors, row)
            skipped.append(np.flatnonzero(~whole) + row)
            other_bytes += 2 * skipped[-1].nbytes
            vectors, kept = vectors[whole], [array.filter(whole) for array in kept]
        if entries:
            stays, point_of = whole[entries.rows], points + np.cumsum(whole) - 1
            scattered.append(
                SparseCells(point_of[entries.rows[stays]], entries.positions[stays], entries.values.filter(stays))
            )
            other_bytes += 3 * (entries.values.nbytes + 2 * entries.rows.nbytes)  # Sorting them takes two copies.
        parts.append(kept)
        row, points, kept_bytes = row + count, points + len(vectors), kept_bytes + sum(array.nbytes for array in kept)
        size = len(values) + vectors.nbytes + kept_bytes
        allowance.admit(size)
        allowance.hold(size + other_bytes, reading=True)
        values += np.ascontiguousarray(vectors, projection.dtype).data  # Grows in place, so nothing is held twice.
    if not values:
        raise InvalidInputError(
            f"each of the {row} rows lacks a feature" if row else "the file has no rows", "empty_file"
        )
    columns = dict(zip(projection.kept, map(pa.chunked_array, zip(*parts, strict=True)), strict=False))
    holders = {}
    for column, its_points, its_cells in _by_column(scattered, projection.kept[len(columns) :], points):
        holders[column], columns[column] = its_points, its_cells
    matrix = np.frombuffer(values, projection.dtype).reshape(-1, projection.dimension)
    rows = Dataset(source, matrix, columns, np.concatenate(skipped), holders)
    _refuse_totals(rows)
    return rows


def _by_column(
    parts: list[SparseCells], columns: list[SourceColumn], points: int
) -> Iterator[tuple[SourceColumn, Ints, pa.ChunkedArray]]:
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


def _with_category_gaps(vectors: Floats, kept: list[pa.Array], projection: Projection, options: ReadOptions) -> Floats:
    """The matrix with 0 for each category, or NaN where it is missing. The category itself is in a kept column."""
    vectors = vectors.copy()
    for column in projection.categorical:
        texts = kept[projection.kept.index(column)]
        gaps = texts.is_null(nan_is_null=True)
        if column.syntax != "typed":
            markers = pa.array(options.markers if column.syntax == "cell" else ["NaN"], texts.type)
            gaps = pc.or_(gaps, pc.is_in(pc.utf8_trim_whitespace(texts), markers))
        vectors[:, projection.features.index(column)] = np.where(gaps, np.nan, 0)
    return vectors


def _with_marked_gaps(vectors: Floats, projection: Projection, markers: list[str]) -> Floats:
    """The matrix with NaN for each number that is a marker, however the file spells it."""
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker.replace(projection.decimal, ".")))
    # In a column of text, infinity stands for a cell that could not be read.
    is_typed = [(column.syntax, column.content) == ("typed", "number") for column in projection.features]
    is_marked = np.isin(vectors, np.array(numbers, vectors.dtype)) & (np.isfinite(vectors) | is_typed)
    return np.where(is_marked, np.nan, vectors)


def _whole_rows(source: Source, projection: Projection, options: ReadOptions, vectors: Floats, first: int) -> Mask:
    refused = np.isinf(vectors) if options.missing in ("skip", "impute") else ~np.isfinite(vectors)
    if not refused.any():
        return np.asarray(~np.isnan(vectors).any(axis=1) | (options.missing == "impute"))
    row, axis = divmod(int(refused.argmax()), projection.dimension)
    column = projection.features[0 if projection.is_vector else axis]
    cell = (source.cell(first + row, column) or "").strip().strip('"')
    place = place_of(source, first + row, column)
    if np.isnan(vectors[row, axis]):
        shown = f" ({cells.quoted(cell)})" if cell else ""
        advice = (
            "`missing=skip` leaves such rows out, `missing=impute` fills the gaps, and `exclude` leaves the column out"
        )
        raise refusal(f"{place}: a value is missing{shown}", advice, "missing_value")
    fault, advice = _fault(cell, projection, first + row)
    raise refusal(f"{place}: {cells.quoted(cell)} {fault}", advice, "invalid_number")


def _fault(cell: str, projection: Projection, row: int) -> tuple[str, str]:
    """What is wrong with a cell, and the advice."""
    if projection.is_vector:
        return "is not a list of finite numbers", "write a vector in full, as [0.1, 0.2]"
    if cells.is_code(cell):
        return (
            "has a leading zero, as codes do",
            "`exclude` keeps the column as text, and `features` reads it as numbers",
        )
    if _SEPARATED_DIGITS.fullmatch(cell):
        advice = "name the decimal mark with `decimal=.` or `decimal=,` to allow thousands separators"
        return "is not a plain number", advice
    may_be_title = row == 0 and projection.features[0].syntax == "cell"
    above = ", `skip_lines` passes over titles above the header" if may_be_title else ""
    roles = "`categorical` reads the column as categories, and `exclude` makes it metadata"
    return "is not a finite number", f"`na` names what marks a missing value{above}, {roles}"


def _refuse_totals(rows: Dataset) -> None:
    last = [array[-1].as_py() for column, array in rows.kept.items() if column.syntax == "cell"]
    if len(rows.vectors) > 2 and any(_TOTAL.fullmatch(cell) for cell in last if cell):
        others = rows.vectors[:-1]
        if (np.isclose(others.sum(axis=0), rows.vectors[-1], rtol=1e-3) & (others != 0).any(axis=0)).any():
            place = rows.source.place(rows.row_of(len(others)))
            raise InvalidInputError(f"{place} holds the totals of the rows above it; remove it", "invalid_file")
