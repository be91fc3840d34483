"""A file of any format, as the rest of the importer sees it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple, Protocol

import pyarrow as pa

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.model import limits
from knnd.model.arrays import Floats, Ints
from knnd.model.imports import DecimalMark
from knnd.model.names import folded

# Text that has no type until it is read; JSON text; or values of an Arrow type.
Syntax = Literal["cell", "json", "typed"]

BATCH_VALUES = 1 << 20
SAMPLE_ROWS = 1_000
SAMPLE_CELLS = 50_000
_MOST_COLUMNS = limits.DIMENSION + 1_000


@dataclass(frozen=True, eq=False)
class Column:
    position: int
    name: str
    content: cells.Content
    syntax: Syntax
    sample: list[str | None]  # The first rows, as text.
    float32: bool = False


class Selection(NamedTuple):
    """What to read: either one column of vectors or any number of others as features, and the columns to keep."""

    features: list[Column]
    dimension: int
    kept: list[Column]
    decimal: DecimalMark
    inferred: bool  # Nobody named the features, so a code such as 007 is not taken for a number.

    @property
    def is_vector(self) -> bool:
        return self.features[0].content == "vector"

    @property
    def dtype(self) -> Literal["float32", "float64"]:
        return "float32" if all(column.float32 for column in self.features) else "float64"


class Entries(NamedTuple):
    """The cells that some columns have, in any order. The columns may lack most of theirs."""

    rows: Ints
    positions: Ints  # Of each cell's column.
    values: pa.Array


class Batch(NamedTuple):
    vectors: Floats  # NaN for a missing value, and infinity for one that is no finite number.
    kept: list[pa.Array]  # The first of the kept columns, or all.
    entries: Entries | None = None  # The rest of them.


class Table(Protocol):
    """Rows are numbered from 0, without the header and empty rows."""

    columns: list[Column]
    has_names: bool

    def batches(self, selection: Selection) -> Iterator[Batch]:
        """Every row, or an error."""

    def cell(self, row: int, column: Column) -> str | None: ...

    def place(self, row: int) -> str:
        """Where a person finds the row, such as "line 7"."""


def place_of(table: Table, row: int, column: Column) -> str:
    return f"{table.place(row)}, column {cells.quoted(column.name)}"


def position_of(reference: str, positions: Mapping[str, int]) -> int | None:
    """The column that an option names. `positions` has every column, by its folded name."""
    if (position := positions.get(folded(reference))) is not None:
        return position
    width = len(positions)
    is_position = re.fullmatch(r"-?[0-9]{1,9}", reference.strip()) and -width <= int(reference) < width
    return int(reference) % width if is_position else None


def sample_size(width: int) -> int:
    if width > _MOST_COLUMNS:
        raise InvalidInputError(f"the file has {width:,} columns; an index has at most {limits.DIMENSION:,} dimensions")
    return max(10, min(SAMPLE_ROWS, SAMPLE_CELLS // max(width, 1)))


def distinct_names(names: Iterable[str]) -> list[str]:
    """A blank name becomes column7, and a repeated one name_2."""
    taken: dict[str, str] = {}
    suffixes: dict[str, Iterator[int]] = {}
    for position, given in enumerate(names):
        name = base = f"column{position}" if cells.is_blank(given) else given.strip() or f"column{position}"
        while folded(name) in taken:
            name = f"{base}_{next(suffixes.setdefault(base, count(2)))}"
        taken[folded(name)] = name
    return list(taken.values())
