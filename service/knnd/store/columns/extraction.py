"""One metadata field of some rows, pulled out of their JSON into codes for its distinct values."""

from typing import NamedTuple

import numpy as np
import orjson

from knnd.kernels.columns import json_paths, masks
from knnd.model import limits
from knnd.model.arrays import Ints, Mask
from knnd.store.columns.append_only import AppendOnly
from knnd.store.columns.field_values import BEHIND_A_LIST, MISSING, Condition, KnownValues, ValueCodes
from knnd.store.filters import spellings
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
        accepted = self.values.judge(condition, codes, self.list_codes[offsets[0] : offsets[-1]])
        masks.look_up(accepted, codes, out)
        if first < last:
            masks.look_up_lists(accepted, self.list_rows[first:last], offsets, self.list_codes, start, out)


class Extraction:
    """One writer adds rows, and readers use `extracted`. Unless `whole`, no text of a list or an object is kept."""

    def __init__(self, path: str, whole: bool) -> None:
        self._path, self._whole = spellings.composed(path), whole
        self._values, self._codes = ValueCodes(), AppendOnly(np.int32)
        self._list_rows, self._list_offsets, self._list_codes = (
            AppendOnly(np.int64),
            AppendOnly(np.int64),
            AppendOnly(np.int32),
        )
        self._list_offsets.extend(np.zeros(1, np.int64))
        self._publish(is_abridged=False)

    @property
    def rows(self) -> int:
        return len(self.extracted.field.codes)

    def extend(self, metadata: Texts) -> None:
        """The work space is up to some fifty times the size of `metadata`."""
        found, owners, crosses = self._find(metadata)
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
        has_containers = bool(((first_bytes == ord("[")) | (first_bytes == ord("{"))).any())
        self._publish(self.extracted.is_abridged or (has_containers and not self._whole))

    def _publish(self, is_abridged: bool) -> None:
        values, lists = self._values.known, (self._list_rows, self._list_offsets, self._list_codes)
        field = Field(self._codes.filled, values.texts, values.numbers)
        self.nbytes = self._values.nbytes + self._codes.nbytes + sum(column.nbytes for column in lists)
        self.extracted = Extracted(field, values, lists[0].filled, lists[1].filled, lists[2].filled, is_abridged)

    def _find(self, metadata: Texts) -> tuple[Texts, Ints, Mask]:
        if not self._path.isascii():
            metadata = spellings.composed_json(metadata, only_keys=True)
        path = np.frombuffer(orjson.dumps(self._path)[1:-1], np.uint8)
        stack, crosses = np.empty((2 * limits.METADATA_LEVELS + 2, 4), np.int64), np.empty(len(metadata), np.bool_)
        room = len(metadata.data) // 2 + 1  # Enough, unless the path reaches the same values in several ways.
        while True:
            found = data, offsets, owners = (
                np.empty(4 * room, np.uint8),
                np.empty(room + 1, np.int64),
                np.empty(room, np.int64),
            )
            count = json_paths.find_path(metadata.data, metadata.offsets, path, self._whole, stack, found, crosses)
            if count >= 0:
                return Texts(data[: offsets[count]], offsets[: count + 1]), owners[:count], crosses
            room *= 2
