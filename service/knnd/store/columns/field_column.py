"""The metadata fields of a table as dictionary-encoded columns, extracted from the rows' JSON when first read.

The columns are caches: where memory has no space for one, the JSON is read again a piece at a time.
"""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import orjson

from knnd.kernels.columns import json_paths, masks
from knnd.model import limits
from knnd.model.arrays import Ints, Mask
from knnd.resources import cancellation
from knnd.resources.memory_budget import Account
from knnd.store.columns import normalization
from knnd.store.columns.append_only import AppendOnly, AppendOnlyTexts
from knnd.store.columns.field_values import (
    BEHIND_A_LIST,
    MISSING,
    Condition,
    KnownValues,
    ValueDictionary,
    has_containers,
)
from knnd.store.columns.postings import Postings, positions_within
from knnd.store.points import Field
from knnd.store.texts import Texts

PIECE_BYTES = 256 << 10
_PIECE_ROWS = 32_768
_KEPT_FIELDS = 32
_RARE = 1 / 16  # Posting lists are made for a condition that accepts at most this share of the values.
_RETRY_SECONDS = 60.0  # After a column did not fit. Each try pushes other caches out.


class Extracted(NamedTuple):
    """What an `Extraction` held at one moment. Besides its own value, a row may have others, from inside lists."""

    field: Field
    values: KnownValues
    list_rows: Ints  # Ascending. Row list_rows[i] has list_codes[list_offsets[i]:list_offsets[i + 1]].
    list_offsets: Ints
    list_codes: Ints
    is_abridged: bool  # Some row's own value is a list or an object that reads as an empty one.

    def mark(self, condition: Condition, start: int, inside_lists: bool, out: Mask) -> None:
        """Say for the rows from `start` on whether they have an accepted value."""
        first, last = self.list_rows.searchsorted((start, start + len(out) if inside_lists else start))
        codes, offsets = self.field.codes[start : start + len(out)], self.list_offsets[first : last + 1]
        accepted = self.values.evaluate(condition, codes, self.list_codes[offsets[0] : offsets[-1]])
        masks.look_up(accepted, codes, out)
        if first < last:
            masks.look_up_lists(accepted, self.list_rows[first:last], offsets, self.list_codes, start, out)

    def test(self, condition: Condition, rows: Ints) -> Mask:
        """Which of these rows have an accepted value."""
        codes, owners = self.field.codes.take(rows), None
        if condition.searches_lists and len(self.list_rows):
            first = self.list_rows.searchsorted(rows)
            starts, stops = self.list_offsets[first], self.list_offsets[self.list_rows.searchsorted(rows, "right")]
            codes = np.concatenate([codes, self.list_codes[positions_within(starts, stops)]])
            owners = np.repeat(np.arange(len(rows)), stops - starts)
        accepted = self.values.evaluate(condition, codes).take(codes)
        if owners is not None:
            accepted[owners[accepted[len(rows) :]]] = True
        return accepted[: len(rows)]

    def posted(self, postings: Postings) -> Postings:
        """These posting lists, with the rows that they lack."""
        start, stop = postings.rows, len(self.field.codes)
        offsets = self.list_offsets[(first := self.list_rows.searchsorted(start)) :]
        codes = np.concatenate([self.field.codes[start:], self.list_codes[offsets[0] :]])
        rows = np.concatenate([np.arange(start, stop), np.repeat(self.list_rows[first:], np.diff(offsets))])
        return postings.extended(codes, rows, stop)


class Extraction:
    """One field of some rows, pulled out of their JSON. One writer adds rows, and readers use `extracted`.

    Unless `whole`, no text of a list or an object is kept.
    """

    def __init__(self, path: str, whole: bool) -> None:
        self._path, self._whole = path, whole
        self._values, self._codes = ValueDictionary(decodes=whole), AppendOnly(np.int32)
        self._list_rows, self._list_offsets = AppendOnly(np.int64), AppendOnly(np.int64)
        self._list_codes = AppendOnly(np.int32)
        self._list_offsets.extend(np.zeros(1, np.int64))
        self.postings = Postings()
        self._publish(is_abridged=False)

    @property
    def rows(self) -> int:
        return len(self.extracted.field.codes)

    def extend(self, metadata: Texts) -> None:
        """Add the field of more rows. For a while this takes up to some fifty times the size of `metadata`."""
        found, owners, crosses = find_path(metadata, self._path, json_paths.WHOLE if self._whole else json_paths.HOLLOW)
        found_codes, direct = self._values.encode(found), owners >= 0
        codes = np.where(crosses, BEHIND_A_LIST, MISSING)
        codes[owners[direct]] = found_codes[direct]
        # A path reaches two values if one key is "a.b" and another is "a"; a filter must see both.
        listed = ~direct
        listed[direct] = codes[owners[direct]] != found_codes[direct]
        if listed.any():
            counts = np.bincount(np.where(direct, owners, ~owners)[listed])
            rows = np.flatnonzero(counts)
            self._list_rows.extend(rows + len(self._codes))
            self._list_offsets.extend(counts[rows].cumsum() + len(self._list_codes))
            self._list_codes.extend(found_codes[listed])
        self._codes.extend(codes)
        first_bytes = found.data[found.offsets[:-1][direct]]
        self._publish(self.extracted.is_abridged or (not self._whole and has_containers(first_bytes)))

    def _publish(self, is_abridged: bool) -> None:
        values, lists = self._values.known, (self._list_rows, self._list_offsets, self._list_codes)
        field = Field(self._codes.filled, values.texts, values.numbers, values.decoded)
        self.nbytes = self._values.nbytes + self._codes.nbytes + sum(column.nbytes for column in lists)
        self.extracted = Extracted(field, values, lists[0].filled, lists[1].filled, lists[2].filled, is_abridged)


def find_path(metadata: Texts, path: str, copies: int) -> tuple[Texts, Ints, Mask]:
    """The values at a path, the row of each (inverted inside a list), and the rows where it crosses a list."""
    if not path.isascii():
        metadata = normalization.composed_json(metadata, only_keys=True)
    steps = np.frombuffer(orjson.dumps(normalization.composed(path))[1:-1], np.uint8)
    stack, crosses = np.empty((2 * limits.METADATA_LEVELS + 2, 4), np.int64), np.empty(len(metadata), np.bool_)
    capacity = len(metadata.data) // 2 + 1  # Enough, unless the path reaches the same values in several ways.
    while True:
        found = data, offsets, owners = (
            np.empty(4 * capacity, np.uint8),
            np.empty(capacity + 1, np.int64),
            np.empty(capacity, np.int64),
        )
        count = json_paths.find_path(metadata.data, metadata.offsets, steps, copies, stack, found, crosses)
        if count >= 0:
            return Texts(data[: offsets[count]], offsets[: count + 1]), owners[:count], crosses
        capacity *= 2


def values_at(metadata: Texts, path: str) -> Texts:
    """Each row's own value of a field as JSON, or a blank if it has none. Lists and objects come back empty."""
    found, owners, _ = find_path(metadata, path, json_paths.HOLLOW)
    if owners.tobytes() == np.arange(len(metadata)).tobytes():
        return found
    rows, positions = np.unique(owners, return_index=True)
    return found.take(positions[rows >= 0]).spread(rows[rows >= 0], len(metadata))


class FieldColumn:
    """One metadata field of a table. It catches up with the table when it is read, so writes never pay for it."""

    def __init__(self, metadata: AppendOnlyTexts, path: str, account: Account) -> None:
        self._metadata, self._path, self._account = metadata, path, account
        self._lock = threading.Lock()
        self._kept: Extraction | None = None
        self._retry_at = 0.0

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
        if (extracted := self.catch_up(known_rows)) and not extracted.is_abridged:
            return extracted.field.take(rows)
        distinct, positions = np.unique(rows, return_inverse=True)
        some, metadata = Extraction(self._path, whole=True), self._metadata.filled
        for run in metadata.split(distinct, PIECE_BYTES):
            cancellation.check()
            some.extend(metadata.take(run))
        return some.extracted.field.take(positions)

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
