"""Whether a file writes 1.5 or 1,5."""

import re
from itertools import chain

from knnd.importing import cells
from knnd.importing.source import Source, SourceColumn, place_of, refusal
from knnd.model.imports import DecimalMark

_MARKS: tuple[tuple[DecimalMark, DecimalMark], ...] = (".", ","), (",", ".")


def decimal_mark(source: Source, features: list[SourceColumn], label: SourceColumn | None) -> DecimalMark:
    """The first mark in the features, or else the label, that cannot separate thousands."""
    columns = [
        column for column in (*features, label) if column and (column.content, column.syntax) == ("number", "cell")
    ]
    if not columns:
        return "."
    sampled = ((row, column, cell) for column in columns for row, cell in enumerate(column.sample))
    doubtful: dict[DecimalMark, tuple[int, SourceColumn, str]] = {}
    for row, column, cell in chain(sampled, source.later_cells(columns)):
        for mark, other in _MARKS:
            if cell and mark in cell and cells.is_number(cell):
                if not re.fullmatch(cells.grouped_number(other), cell.strip()):
                    return mark
                doubtful.setdefault(mark, (row, column, cell))
    if "," in doubtful and doubtful[","][1] is not label:
        row, column, cell = doubtful[","]
        raise refusal(
            f"{place_of(source, row, column)}: the comma in {cells.quoted(cell)} may mark decimals or thousands",
            "give `decimal=,` for the first or `decimal=.` for the second",
            "ambiguous_file",
        )
    return "."
