"""What a filter is made of, and which rows each part matches. All are hashable, so that masks can be cached."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from knnd.model.arrays import Ints, Mask
from knnd.model.settings import Metric, Settings
from knnd.resources import cancellation
from knnd.resources.memory_budget import Account
from knnd.store.columns.append_only import AppendOnly
from knnd.store.columns.field_column import FieldColumn
from knnd.store.columns.postings import distinct
from knnd.store.points import Ids
from knnd.store.texts import Texts

COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_PIECE_ROWS = 32_768

Shape = tuple[tuple[str, str], ...]  # The kind and the field of each condition, without its values.


class Source(Protocol):
    """The table that a filter is applied to."""

    account: Account
    metric: Metric
    vectors: AppendOnly

    @property
    def ids(self) -> Ids: ...

    @property
    def metadata(self) -> Texts: ...

    @property
    def gaps(self) -> Texts: ...

    def __len__(self) -> int: ...

    def field(self, path: str) -> FieldColumn: ...

    def ages(self, rows: Ints) -> Ints: ...

    def versions(self, ids: Ids, start: int, stop: int) -> Ints: ...


class FieldUse(NamedTuple):
    """A metadata field that a filter reads."""

    path: str
    lack_helps: bool  # Whether lacking it helps a point to match.
    present: "Filter"  # The points that have it.


class Filter(ABC):
    """A test that each row passes or fails. Its answer for a row never changes."""

    @abstractmethod
    def mask(self, source: Source, start: int, stop: int) -> Mask:
        """Which of rows start:stop match, as an array that the caller may change."""

    @abstractmethod
    def test(self, source: Source, rows: Ints) -> Mask:
        """The same for any rows, in any order and perhaps repeated."""

    def listed(self, source: Source, stop: int, most: int) -> Ints | None:
        """The matching rows below `stop`, ascending, if they can be found by looking at about `most` rows."""
        return None

    def check(self, settings: Settings, id_kind: str | None) -> None:  # noqa: B027
        """Refuse a filter that does not fit the index. Shards do not check, so this comes before any use."""

    def fields(self) -> Iterator[FieldUse]:
        return iter(())

    def shape(self) -> Shape:
        """What filters of about the same cost share. Empty unless columns decide all of it, and so cheaply."""
        return ()


class RowByRow(Filter):
    """A filter with no column to help it, which looks at the rows a piece at a time."""

    @abstractmethod
    def test_piece(self, source: Source, rows: Ints) -> Mask: ...

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return self._in_pieces(source, range(start, stop))

    def test(self, source: Source, rows: Ints) -> Mask:
        return self._in_pieces(source, rows)

    def _in_pieces(self, source: Source, rows: Ints | range) -> Mask:
        mask = np.empty(len(rows), np.bool_)
        for at in range(0, len(rows), _PIECE_ROWS):
            cancellation.check()
            piece = rows[at : at + _PIECE_ROWS]
            some = np.arange(piece.start, piece.stop) if isinstance(piece, range) else piece.astype(np.int64)
            mask[at : at + _PIECE_ROWS] = self.test_piece(source, some)
        return mask


@dataclass(frozen=True, eq=False)
class ExcludingAges(Filter):
    """Every point but those of these ages, such as the test points of a fold."""

    ages: Ints

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return self.test(source, np.arange(start, stop))

    def test(self, source: Source, rows: Ints) -> Mask:
        return np.isin(source.ages(rows), self.ages, invert=True)


@dataclass(frozen=True)
class Not(Filter):
    """The opposite of a filter."""

    part: Filter

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return ~self.part.mask(source, start, stop)

    def test(self, source: Source, rows: Ints) -> Mask:
        return ~self.part.test(source, rows)

    def listed(self, source: Source, stop: int, most: int) -> Ints | None:
        """`$or` is written as "not all of the opposites", and is listed if each of its parts is."""
        opposites = self.part.parts if isinstance(self.part, AllOf) else (self.part,)
        found = []
        for opposite in opposites:
            cancellation.check()
            if not isinstance(opposite, Not) or (rows := opposite.part.listed(source, stop, most)) is None:
                return None
            found.append(rows)
            most -= len(rows)
        return distinct(np.concatenate(found))

    def check(self, settings: Settings, id_kind: str | None) -> None:
        self.part.check(settings, id_kind)

    def fields(self) -> Iterator[FieldUse]:
        return (use._replace(lack_helps=not use.lack_helps) for use in self.part.fields())

    def shape(self) -> Shape:
        return tuple((f"not {kind}", path) for kind, path in self.part.shape())


@dataclass(frozen=True)
class AllOf(Filter):
    """Every one of some filters holds."""

    parts: tuple[Filter, ...]

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        mask = np.ones(stop - start, np.bool_)
        for part in self.parts:
            cancellation.check()
            mask &= part.mask(source, start, stop)
        return mask

    def test(self, source: Source, rows: Ints) -> Mask:
        mask = self.parts[0].test(source, rows) if self.parts else np.ones(len(rows), np.bool_)
        for part in self.parts[1:]:
            cancellation.check()
            mask[mask] = part.test(source, rows[mask])
        return mask

    def listed(self, source: Source, stop: int, most: int) -> Ints | None:
        """The rows of the part that has the fewest, tested against the others."""
        fewest = leader = None
        for part in self.parts:
            cancellation.check()
            if (rows := part.listed(source, stop, most)) is not None:
                fewest, leader, most = rows, part, len(rows)
        if fewest is None:
            return None
        return fewest[AllOf(tuple(part for part in self.parts if part is not leader)).test(source, fewest)]

    def check(self, settings: Settings, id_kind: str | None) -> None:
        for part in self.parts:
            part.check(settings, id_kind)

    def fields(self) -> Iterator[FieldUse]:
        return (use for part in self.parts for use in part.fields())

    def shape(self) -> Shape:
        shapes = [part.shape() for part in self.parts]
        return sum(shapes, ()) if all(shapes) else ()
