"""A file of any format, as the rest of the importer sees it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

import pyarrow as pa

from knnd.errors import InvalidInputError, Option
from knnd.importing import cells
from knnd.model import limits
from knnd.model.arrays import Floats, Ints
from knnd.model.imports import DecimalMark
from knnd.model.names import folded

# Text that has no type until it is read; JSON text; or values of an Arrow type.
Syntax = Literal["cell", "json", "typed"]

BLOCK_VALUES = 1 << 20
SAMPLE_ROWS = 1_000
SAMPLE_CELLS = 50_000
_MOST_COLUMNS = limits.DIMENSION + 1_000


@dataclass(frozen=True, eq=False)
class SourceColumn:
    """A column of the file, and what its first rows show."""

    position: int
    name: str
    content: cells.Content
    syntax: Syntax
    sample: list[str | None]  # The first rows, as text.
    float32: bool = False
    is_index: bool = False  # The file says that it only names the rows, as pandas does of its index.


class Projection(NamedTuple):
    """What to read: either one column of vectors or any number of others as features, and the columns to keep."""

    features: list[SourceColumn]
    dimension: int
    kept: list[SourceColumn]
    decimal: DecimalMark
    inferred: bool  # Nobody named the features, so a code such as 007 is not taken for a number.
    categorical: Sequence[SourceColumn] = ()  # Features that are kept too, since their cells are no numbers.

    @property
    def is_vector(self) -> bool:
        return self.features[0].content == "vector"

    @property
    def dtype(self) -> Literal["float32", "float64"]:
        return "float32" if all(column.float32 for column in self.features) else "float64"


class SparseCells(NamedTuple):
    """The cells that some columns have, in any order. The columns may lack most of theirs."""

    rows: Ints
    positions: Ints  # Of each cell's column.
    values: pa.Array


class RowBlock(NamedTuple):
    """Some rows of the file, read together."""

    vectors: Floats  # NaN for a missing value, and infinity for one that is no finite number.
    kept: list[pa.Array]  # The first of the kept columns, or all.
    entries: SparseCells | None = None  # The rest of them.


class Source(ABC):
    """An open file. Its rows are numbered from 0, without the header and empty rows."""

    columns: list[SourceColumn]
    has_names = True
    notes: Sequence[str] = ()

    @abstractmethod
    def blocks(self, projection: Projection) -> Iterator[RowBlock]:
        """Every row, or an error."""

    @abstractmethod
    def cell(self, row: int, column: SourceColumn) -> str | None:
        """One cell as text, for a message."""

    def place(self, row: int) -> str:
        """Where a person finds the row, such as "line 7"."""
        return f"row {row} (counted from 0)"

    def later_cells(self, columns: list[SourceColumn]) -> Iterator[tuple[int, SourceColumn, str]]:
        """These columns' cells with their rows, beyond the sample too, unless the file has no decimal comma."""
        return iter(())


def refusal(problem: str, advice: str, code: str) -> InvalidInputError:
    """An error with advice, whose options stand in backticks. Only `problem` may quote the file."""
    parts = (Option.parse(part) if at % 2 else part for at, part in enumerate(advice.split("`")))
    return InvalidInputError([f"{problem}; ", *parts], code)


def listed(columns: Sequence[SourceColumn]) -> str:
    return cells.listed([column.name for column in columns])


def place_of(source: Source, row: int, column: SourceColumn) -> str:
    return f"{source.place(row)}, column {cells.quoted(column.name)}"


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
        name = base = f"column{position}" if cells.is_blank(given.strip()) else given.strip()
        while folded(name) in taken:
            name = f"{base}_{next(suffixes.setdefault(base, count(2)))}"
        taken[folded(name)] = name
    return list(taken.values())
