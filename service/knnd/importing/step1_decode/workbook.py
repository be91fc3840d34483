"""One sheet of an .xlsx workbook as delimited text. openpyxl reads it a row at a time."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from knnd.errors import InvalidInputError, KnndError, Option
from knnd.importing import cells
from knnd.importing.allowance import Allowance, CrowdedError, check_unpacked
from knnd.importing.source import position_of
from knnd.importing.step1_decode import scratch
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

_BYTES_PER_TAG = 300  # Of what openpyxl makes of it.
_BYTES_PER_ROW = 400  # What stays behind of a row that has been read.

# These tell of what would be lost if the workbook were saved again, such as its charts.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


@contextmanager
def as_csv(
    path: Path, options: ReadOptions, folder: Path | None, allowance: Allowance
) -> Iterator[tuple[Path, list[str]]]:
    """The sheet's values, as last calculated, and a note if there are other sheets."""
    notes: list[str] = []
    width = 0

    def measured() -> Iterator[list[str]]:
        nonlocal width
        for row in _rows(path, options, allowance, notes):
            width = max(width, len(row))
            yield row

    # A sheet leaves out the empty cells at the end of a row, and only the last row settles how many they are.
    with scratch.written(_lines(measured()), folder) as ragged, ragged.open(encoding="utf-8") as text:
        padded = (row + [""] * (width - len(row)) if row else row for row in csv.reader(text))
        with scratch.written(_lines(padded), folder) as whole:
            yield whole, notes


def _rows(path: Path, options: ReadOptions, allowance: Allowance, notes: list[str]) -> Iterator[list[str]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            _claim_memory(file, allowance)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _chosen(book.worksheets, options.sheet, notes)
            sheet.reset_dimensions()  # Some programs state them wrongly.
            for values in sheet.iter_rows(values_only=True):
                row = [_as_text(value, options.decimal or ".") for value in values]
                while row and not row[-1]:
                    row.pop()
                yield row
    except (KnndError, MemoryError, CrowdedError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InvalidInputError(f"the file cannot be read as .xlsx: {str(error)[:200]}", "invalid_file") from None


def _claim_memory(file: IO[bytes], allowance: Allowance) -> None:
    """openpyxl holds the shared texts and the styles whole, and a sheet up to the end of a row."""
    held = largest_row = 0
    with zipfile.ZipFile(file) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()))
        for part in archive.infolist():
            if "/media/" in part.filename:
                continue
            unfinished = 0
            with archive.open(part) as content:
                for block in iter(partial(content.read, scratch.BLOCK), b""):
                    rows = block.count(b"row>") if "/worksheets/" in part.filename else 0
                    unfinished = (0 if rows else unfinished) + 4 * len(block) + _BYTES_PER_TAG * block.count(b"<")
                    held, largest_row = held + _BYTES_PER_ROW * rows, max(largest_row, unfinished)
                    allowance.hold(held + largest_row)
            held += unfinished
    allowance.hold(held + largest_row)


def _chosen(sheets: list[Any], wanted: str | None, notes: list[str]) -> Any:
    names = cells.listed([sheet.title for sheet in sheets])
    if wanted is None:
        first, *others = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        if others:
            notes.append(f"Of the sheets {names}, only {cells.quoted(first.title)} was read; `sheet` picks another.")
        return first
    position = position_of(wanted, {folded(sheet.title): at for at, sheet in enumerate(sheets)})
    if position is None:
        problem = f": the workbook has no sheet {cells.quoted(wanted)}; its sheets are {names}"
        raise InvalidInputError((Option("sheet"), problem), "unknown_sheet")
    return sheets[position]


def _as_text(value: object, decimal_mark: str) -> str:
    if isinstance(value, float):
        return str(value).replace(".", decimal_mark)
    if isinstance(value, datetime.datetime | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")  # A workbook keeps a date as its midnight.
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")


def _lines(rows: Iterable[list[str]]) -> Iterator[bytes]:
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\n")
    for row in rows:
        line.seek(0)
        line.truncate()
        writer.writerow(row)
        yield line.getvalue().encode()
