"""The metadata fields of a table as dictionary-encoded columns, extracted from the rows' JSON when first read.

The columns are caches: where memory has no space for one, the JSON is read again a piece at a time.
"""

import threading
import time
from collections import OrderedDict

import numpy as np

from knnd.model.arrays import Ints, Mask
from knnd.resources import cancellation
from knnd.resources.memory_budget import Account
from knnd.store.columns.append_only import AppendOnlyTexts
from knnd.store.columns.extraction import Extracted, Extraction
from knnd.store.columns.field_values import (
    Condition,
)
from knnd.store.columns.postings import Postings
from knnd.store.points import Field
from knnd.store.texts import Texts

PIECE_BYTES = 256 << 10
_PIECE_ROWS = 32_768
_LAG_BYTES = 32 << 10  # So much metadata may stay unread for as long as no answer needs it.
_KEPT_FIELDS = 32
_RARE = 1 / 16  # Posting lists are made for a condition that accepts at most this share of the values.
_RETRY_SECONDS = 60.0  # After a column did not fit. Each try pushes other caches out.


class FieldColumn:
    """One metadata field of a table. It catches up with the table when it is read, so writes never pay for it."""

    def __init__(self, metadata: AppendOnlyTexts, path: str, account: Account) -> None:
        self._metadata, self._path, self._account = metadata, path, account
        self._lock = threading.Lock()
        self._kept: Extraction | None = None
        self._retry_at = 0.0
        self._read_bytes = 0  # Of the metadata.

    @property
    def nbytes(self) -> int:
        return kept.nbytes + kept.postings.nbytes if (kept := self._kept) else 0

    @property
    def rows(self) -> int:
        return kept.rows if (kept := self._kept) else 0

    def drop(self) -> None:
        self._kept = None

    def catch_up(self, rows: int) -> Extracted | None:
        """The field of at least the first `rows` rows, or None if memory has no space for it."""
        kept = self._kept
        while kept is None or kept.rows < rows:
            cancellation.check()
            with self._lock:
                if kept is not None and (kept is not self._kept or self._is_too_large):
                    self.drop()
                    self._retry_at = time.monotonic() + _RETRY_SECONDS
                if time.monotonic() < self._retry_at:
                    return None
                # Answers carry the label, whatever it is. Other fields are read for their strings and numbers.
                kept = self._kept = self._kept or Extraction(self._path, whole=self._path == "label")
                before = kept.nbytes
                if kept.rows < rows:
                    try:
                        kept.extend(self._piece(kept.rows, rows))
                    except BaseException:
                        self.drop()  # Its columns may be out of step.
                        raise
                    self._read_bytes = self._metadata.bytes_before(kept.rows)
            self._account.cache_grew(kept.nbytes - before)
        return kept.extracted

    def matching(self, condition: Condition, start: int, stop: int) -> Mask:
        """Which of these rows have an accepted value, or a list that holds one."""
        mask = np.empty(stop - start, np.bool_)
        if extracted := self.catch_up(stop):
            extracted.mark(condition, start, condition.searches_lists, mask)
            return mask
        done = 0
        while done < len(mask):
            cancellation.check()
            piece = Extraction(self._path, whole=False)
            piece.extend(self._piece(start + done, stop))
            piece.extracted.mark(condition, 0, condition.searches_lists, mask[done : done + piece.rows])
            done += piece.rows
        return mask

    def test(self, condition: Condition, rows: Ints) -> Mask:
        """As `matching`, for any rows."""
        if extracted := self.catch_up(int(rows.max(initial=-1)) + 1):
            return extracted.test(condition, rows)
        parts, metadata = [np.empty(0, np.bool_)], self._metadata.filled
        for run in metadata.split(rows, PIECE_BYTES):
            cancellation.check()
            piece = Extraction(self._path, whole=False)
            piece.extend(metadata.take(run))
            parts.append(piece.extracted.test(condition, np.arange(len(run))))
        return np.concatenate(parts)

    def listed(self, condition: Condition, stop: int, most: int) -> Ints | None:
        """The matching rows below `stop`, from posting lists. None if they are over `most`, or there is no column."""
        if not (extracted := self.catch_up(stop)):
            return None
        codes = extracted.values.evaluate(condition, extracted.field.codes).nonzero()[0]
        if not len(codes):
            return codes
        if len(codes) > min(most, _RARE * len(extracted.values.texts)) or not (postings := self._posted(extracted)):
            return None
        rows = postings.rows_with(codes, stop, most)
        return rows if rows is None or condition.searches_lists else rows[extracted.test(condition, rows)]

    def _posted(self, extracted: Extracted) -> Postings | None:
        """The posting lists of at least those rows. None if the column was dropped, or they would crowd it out."""
        rows, limit, grown = len(extracted.field.codes), self._account.budget.limit, 0
        with self._lock:
            if (kept := self._kept) is None or kept.extracted.values.keys is not extracted.values.keys:
                return None
            if (before := kept.postings).rows < rows:
                if limit is not None and 8 * (rows + len(extracted.list_codes)) > limit // 32:
                    return None
                kept.postings = extracted.posted(before)
                grown = kept.postings.nbytes - before.nbytes
        if grown:
            self._account.cache_grew(grown)
        return kept.postings

    def take(self, rows: Ints, known_rows: int) -> Field:
        """The field of these rows, from the column if it has their whole values, and otherwise from their JSON."""
        if (field := self._take_as_it_is(rows)) is not None:
            return field
        if (extracted := self.catch_up(known_rows)) and not extracted.is_abridged:
            return extracted.field.take(rows)
        distinct, positions = np.unique(rows, return_inverse=True)
        some, metadata = Extraction(self._path, whole=True), self._metadata.filled
        for run in metadata.split(distinct, PIECE_BYTES):
            cancellation.check()
            some.extend(metadata.take(run))
        return some.extracted.field.take(positions)

    def _take_as_it_is(self, rows: Ints) -> Field | None:
        """Spare a query the catching up after each write, since its answer seldom has one of the newest rows."""
        kept = self._kept
        if kept is None or self._metadata.nbytes - self._read_bytes > _LAG_BYTES or len(rows) > _PIECE_ROWS:
            return None
        try:
            return None if (extracted := kept.extracted).is_abridged else extracted.field.take(rows)
        except IndexError:  # A row is newer than the column. Past `threads.WORTH_SPLITTING` rows, `take` would clip.
            return None

    @property
    def _is_too_large(self) -> bool:
        """Whether the column must drop itself. The budget cannot once the index has moved to another table."""
        return (limit := self._account.budget.limit) is not None and self.nbytes > limit // 2

    def _piece(self, start: int, stop: int) -> Texts:
        if self._metadata.nbytes:
            stop = min(stop, self._metadata.filled.end_within(start, PIECE_BYTES))
        return self._metadata.slice(start, min(stop, start + _PIECE_ROWS))


class FieldColumns:
    """The most recently used fields of one table."""

    def __init__(self, metadata: AppendOnlyTexts, account: Account) -> None:
        self._metadata, self._account = metadata, account
        self._columns: OrderedDict[str, FieldColumn] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(column.nbytes for column in self._columns.values())

    @property
    def paths(self) -> list[str]:
        """Those that hold something."""
        with self._lock:
            return [path for path, column in self._columns.items() if column.rows]

    def drop(self) -> None:
        with self._lock:
            for column in self._columns.values():
                column.drop()

    def of(self, path: str) -> FieldColumn:
        with self._lock:
            if (column := self._columns.get(path)) is not None:
                self._columns.move_to_end(path)
                return column
            if len(self._columns) == _KEPT_FIELDS:
                self._columns.popitem(last=False)[1].drop()
            column = self._columns[path] = FieldColumn(self._metadata, path, self._account)
            return column

    def unread_bytes(self, path: str, rows: int) -> int:
        """Roughly how much would be read to bring a field up to `rows` rows. This itself reads nothing."""
        column = self._columns.get(path)
        if (done := column.rows if column else 0) >= rows:
            return 0
        return rows - done + (self._metadata.filled.bytes_between(done, rows) if self._metadata.nbytes else 0)
