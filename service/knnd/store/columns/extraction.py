"""Pulling one field out of the rows' JSON, as codes for its distinct values."""

from typing import NamedTuple

import numpy as np
import orjson

from knnd.kernels.columns import json_paths, masks
from knnd.model import limits
from knnd.model.arrays import Ints, Mask
from knnd.store.columns import normalization
from knnd.store.columns.append_only import AppendOnly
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
        accepted = self.values.test(condition, codes)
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
