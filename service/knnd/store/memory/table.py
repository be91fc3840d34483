"""The points of an index, in the order in which they were written."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from knnd.model.arrays import Ints
from knnd.resources import threads
from knnd.resources.memory_budget import Account
from knnd.search.space import Space
from knnd.store import lifetimes
from knnd.store.columns.append_only import AppendOnly, AppendOnlyTexts
from knnd.store.columns.field_column import FieldColumn, FieldColumns
from knnd.store.columns.hash_index import HashIndex
from knnd.store.points import Columns, Field, Ids, Points, gather
from knnd.store.texts import Texts

_NOTHING = Points()
_CHUNK_BYTES = 8 << 20
_WORTH_TWO_THREADS = 100_000  # Points in one write.
_HASH_BYTES_PER_ROW = 12
_PREPARED_FIELDS = 8
_LONGEST_PREPARED_STRING = 64  # Longer strings are prose, which nobody filters on.


class Table:
    """The columns of an index's points. Any change to a point marks its row as dead and adds another.

    There is one writer. A reader passes the number of rows that it knows, and needs no lock.
    A row's number is its age unless the table keeps the ages that it is given, as a shard's does.
    """

    def __init__(self, space: Space, keeps_ages: bool = False, account: Account | None = None) -> None:
        self.account = account or Account()
        self.metric = space.metric  # The rest of the space is the view's, as the scale can change while a table stays.
        self.nbytes = self.dead_bytes = 0  # Without the caches.
        self.vectors = AppendOnly(space.dtype, space.dimension)
        self.died = AppendOnly(np.int64)
        self.lifetimes = AppendOnly(np.float64, 2)  # Empty until some point has one.
        self.keeps_ages = keeps_ages
        self.prepared_rows = 0
        self._ids: HashIndex | None = None
        self._ids_are_rows = True  # So far each id is the number of its row, as generated ids are.
        self._metadata = AppendOnlyTexts()
        self._gaps = AppendOnlyTexts()
        self._ages = AppendOnly(np.int64)
        self.fields = FieldColumns(self._metadata, self.account)

    def __len__(self) -> int:
        return len(self.died.filled)

    @property
    def ids(self) -> Ids:
        return _NOTHING.ids if self._ids is None else self._ids.filled

    @property
    def metadata(self) -> Texts:
        return self._metadata.filled

    @property
    def gaps(self) -> Texts:
        return self._gaps.filled

    @property
    def has_metadata(self) -> bool:
        return self._metadata.nbytes > 0

    @property
    def chunk_rows(self) -> int:
        """How many rows make a few megabytes."""
        size = self.vectors.nbytes + self._metadata.nbytes + self.ids.nbytes
        return max(1, _CHUNK_BYTES * len(self) // max(1, size))

    def split(self, rows: Ints) -> Iterator[Ints]:
        """These rows in runs of a few megabytes, however uneven their metadata is."""
        step = self.chunk_rows
        for start in range(0, len(rows), step):
            run = rows[start : start + step]
            yield from self._metadata.filled.split(run, 2 * _CHUNK_BYTES) if self.has_metadata else [run]

    def append(self, points: Points, expected: int = 0) -> Ints:
        """Add rows, and return those that held the same ids before. The table will grow to `expected` rows."""
        ids, start, count = points.ids, len(self), len(points.ids)
        if self._ids is None:
            self._ids = HashIndex(isinstance(ids, Texts))
        if expected > start + count:
            for column in (self.vectors, self.died, self._ids, self._metadata):
                column.reserve(expected - start)
        self._ids_are_rows = self._ids_are_rows and _count_up_from(ids, start)
        if count < _WORTH_TWO_THREADS:
            self._append_all_but_ids(points)
            earlier = self._ids.extend(ids)
        else:
            tasks: list[Callable[[], Any]] = [partial(self._append_all_but_ids, points), partial(self._ids.extend, ids)]
            earlier = threads.run(lambda task: task(), tasks)[1]
        self.died.extend(np.zeros(count, np.int64))
        self.nbytes = (
            self.vectors.nbytes + self.died.nbytes + self._metadata.nbytes + self._ages.nbytes + self._ids.nbytes
        ) + (self._gaps.nbytes + self.lifetimes.nbytes)
        return earlier[:0] if self._ids_are_rows else earlier[earlier >= 0]

    def _append_all_but_ids(self, points: Points) -> None:
        self.vectors.extend(points.vectors)
        self._metadata.extend_by(len(points.vectors), points.metadata)
        self._gaps.extend_by(len(points.vectors), points.gaps)
        if self.keeps_ages:
            self._ages.extend(points.ages)
        if len(points.lifetimes) or len(self.lifetimes):
            if missing := len(self) - len(self.lifetimes):
                self.lifetimes.extend(lifetimes.endless(missing))
            self.lifetimes.extend(points.lifetimes if len(points.lifetimes) else lifetimes.endless(len(points)))

    def kill(self, rows: Ints, sequence: int) -> int:
        """Mark these distinct rows as dead from `sequence` on, and return how many of them were alive."""
        rows, died = np.asarray(rows, np.int64), self.died.filled  # Narrower indices are converted at each use.
        alive = rows[died[rows] == 0]
        died[alive] = sequence
        if self._ids is not None:
            columns = (self.vectors, self.died, self._metadata, self._gaps, self._ages, self.lifetimes, self._ids)
            self.dead_bytes += sum([column.bytes_of(alive) for column in columns]) + _HASH_BYTES_PER_ROW * len(alive)
        return len(alive)

    def find(self, ids: Ids, rows: int) -> Ints:
        """The newest row of each id, dead or alive, or -1."""
        if self._ids is None or isinstance(ids, Texts) != isinstance(self.ids, Texts):
            return np.full(len(ids), -1)
        return self._ids.find(ids, rows)

    def versions(self, ids: Ids, start: int, stop: int) -> Ints:
        """Every row among start:stop, dead or alive, of these distinct ids."""
        if self._ids is None or isinstance(ids, Texts) != isinstance(self.ids, Texts):
            return np.empty(0, np.int64)
        return self._ids.find_all(ids, start, stop)

    def ages(self, rows: Ints) -> Ints:
        """For each row, a number that orders it among all points of the index: lower is older."""
        return self._ages.filled.take(rows) if self.keeps_ages else rows

    def take(self, rows: Ints, columns: Columns, known_rows: int) -> Points:
        """The wanted columns of these rows. The ids and the ages may be `rows` itself, so do not reuse that array."""
        fields = {}
        for path in columns.fields:
            is_blank = not self._metadata.nbytes
            fields[path] = Field.missing(len(rows)) if is_blank else self.fields.of(path).take(rows, known_rows)
        return Points(
            self._take_ids(rows) if columns.ids else _NOTHING.ids,
            self.vectors.filled.take(rows, axis=0) if columns.vectors else _NOTHING.vectors,
            self._metadata.take(rows) if columns.metadata else _NOTHING.metadata,
            self.ages(rows),
            fields,
            self.lifetimes.filled.take(rows, axis=0) if columns.lifetimes and len(self.lifetimes) else lifetimes.NONE,
            gaps=self._gaps.take(rows) if columns.vectors and self._gaps.nbytes else _NOTHING.gaps,
        )

    def _take_ids(self, rows: Ints) -> Ids:
        if self._ids_are_rows:
            return np.asarray(rows, np.int64)
        ids = self.ids
        return ids.take(rows) if isinstance(ids, Texts) else gather(ids, rows)

    def field(self, path: str) -> FieldColumn:
        return self.fields.of(path)

    def prepare_fields(self, rows: int, like: "Table") -> None:
        """Extract the fields in use on `like`, and those likely to be, so that no query has to wait for that."""
        # A copy takes only what the original has found space for.
        for path in dict.fromkeys([*like.fields.paths, *(self._likely_paths(rows) if like is self else ())]):
            self.field(path).catch_up(rows)
        self.prepared_rows = rows if like is self or like.prepared_rows else 0

    def _likely_paths(self, rows: int) -> list[str]:
        """The fields that filters are likely to name: the commonest short ones in a sample of the rows."""
        sample = self._metadata.take(np.arange(0, rows, max(1, rows // 32))).parsed()
        seen = Counter(key for item in sample for key in item)
        for key, value in (entry for item in sample for entry in item.items()):
            if isinstance(value, dict) or (isinstance(value, str | list) and len(value) > _LONGEST_PREPARED_STRING):
                del seen[key]
        return ["label", *(key for key, _ in seen.most_common(_PREPARED_FIELDS))] if self.has_metadata else []


def _count_up_from(ids: Ids, first: int) -> bool:
    if isinstance(ids, Texts):
        return False
    return bool(ids[0] == first) if len(ids) == 1 else np.array_equal(ids, np.arange(first, first + len(ids)))
