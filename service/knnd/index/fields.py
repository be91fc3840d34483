"""One metadata field of a table, pulled out of the JSON into a column of codes for its distinct values."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson

from knnd import limits
from knnd.arrays import Bytes, Floats, Ints, Mask
from knnd.index.growing import Growing, GrowingTexts
from knnd.index.keys import Keys, earlier_twins
from knnd.index.points import Field
from knnd.index.texts import Texts
from knnd.kernels import json_paths, masks

_MISSING = 0  # This code reads as null, but no condition accepts it. A null that was written has the next code.
_CHUNK_ROWS = 32_768


class Values(NamedTuple):
    """Distinct values for a condition to judge."""

    texts: Texts  # As JSON.
    numbers: Floats
    among: Callable[[Texts], Mask]  # Which of the values are one of these JSON texts.

    @property
    def first_bytes(self) -> Bytes:
        return self.texts.data[self.texts.offsets[:-1]]


class _Extracted(NamedTuple):
    field: Field
    listed_rows: Ints  # Ascending: the rows of the values that sit inside lists.
    listed_codes: Ints


class FieldColumn:
    """Catches up with the table when it is read, so writes never pay for it."""

    def __init__(self, metadata: GrowingTexts, path: str) -> None:
        self._metadata = metadata
        self._path = np.frombuffer(orjson.dumps(path)[1:-1], np.uint8)
        self._lock = threading.Lock()
        self._values, self._numbers = Keys(texts=True), Growing(np.float64)
        self._codes, self._listed_rows, self._listed_codes = Growing(np.int32), Growing(np.int64), Growing(np.int32)
        self._add_values(Texts.of([b"null", b"null"]))
        self._publish()

    def __len__(self) -> int:
        return len(self._extracted.field.codes)

    @property
    def nbytes(self) -> int:
        columns = (self._values, self._numbers, self._codes, self._listed_rows, self._listed_codes)
        return sum(column.nbytes for column in columns)

    def through(self, rows: int) -> Field:
        """The field of at least the first `rows` rows."""
        while len(self) < rows:
            with self._lock:
                if (start := len(self)) < rows:
                    self._extract(start, min(rows, start + _CHUNK_ROWS))
        return self._extracted.field

    def matching(self, accepts: Callable[[Values], Mask], start: int, stop: int, inside_lists: bool = True) -> Mask:
        """Which of these rows have an accepted value, or a list that holds one."""
        self.through(stop)
        field, listed_rows, listed_codes = self._extracted
        listed = slice(*listed_rows.searchsorted((start, stop if inside_lists else start)))
        codes = field.codes[start:stop]
        accepted = self._judge(accepts, field, codes, listed_codes[listed])
        mask = np.empty(stop - start, np.bool_)
        masks.look_up(accepted, codes, mask)
        mask[listed_rows[listed][accepted[listed_codes[listed]]] - start] = True
        return mask

    def _judge(self, accepts: Callable[[Values], Mask], field: Field, *in_use: Ints) -> Mask:
        count = len(field.values)

        def among(texts: Texts) -> Mask:
            mask, codes = np.zeros(count, np.bool_), self._values.find(texts, count)
            mask[codes[codes >= 0]] = True
            return mask

        if 16 * sum(map(len, in_use)) >= count:
            accepted = accepts(Values(field.values, field.numbers, among))
        else:  # A few new rows of a field with many values.
            used, accepted = np.concatenate(in_use), np.zeros(count, np.bool_)
            accepted[used] = accepts(Values(field.values.take(used), field.numbers[used], lambda of: among(of)[used]))
        accepted[_MISSING] = False
        return accepted

    def _extract(self, start: int, stop: int) -> None:
        found, owners = _find_path(self._metadata.slice(start, stop), self._path)
        found_codes, codes = self._encode(found), np.full(stop - start, _MISSING, np.int32)
        direct = owners >= 0
        codes[owners[direct]] = found_codes[direct]
        # A path reaches two values if one key is "a.b" and another is "a"; a filter must see both.
        listed = ~direct
        listed[direct] = codes[owners[direct]] != found_codes[direct]
        if listed.any():
            self._listed_rows.extend(np.where(direct, owners, ~owners)[listed] + start)
            self._listed_codes.extend(found_codes[listed])
        self._codes.extend(codes)
        self._publish()

    def _encode(self, texts: Texts) -> Ints:
        codes = self._values.find(texts, len(self._values))
        if len(unknown := np.flatnonzero(codes < 0)):
            new = texts.take(unknown)
            self._add_values(new.take(np.flatnonzero(earlier_twins(new) < 0)))
            codes[unknown] = self._values.find(new, len(self._values))
        return codes

    def _add_values(self, texts: Texts) -> None:
        first_bytes = texts.data[texts.offsets[:-1]]
        numeric = np.flatnonzero((first_bytes >= ord("-")) & (first_bytes <= ord("9")))
        numbers = np.full(len(texts), np.nan)
        numbers[numeric] = texts.take(numeric).parsed()
        self._numbers.extend(numbers)
        self._values.extend(texts)

    def _publish(self) -> None:
        values = self._values.filled
        assert isinstance(values, Texts)
        field = Field(self._codes.filled, values, self._numbers.filled)
        self._extracted = _Extracted(field, self._listed_rows.filled, self._listed_codes.filled)


def _find_path(metadata: Texts, path: Bytes) -> tuple[Texts, Ints]:
    stack = np.empty((limits.METADATA_LEVELS + 1, 2), np.int64)
    byte_room, value_room = len(metadata.data), len(metadata)
    while True:
        data, owners = np.empty(byte_room, np.uint8), np.empty(value_room, np.int64)
        offsets = np.empty(len(owners) + 1, np.int64)
        count = json_paths.find_path(metadata.data, metadata.offsets, path, stack, data, offsets, owners)
        if count >= 0:
            return Texts(data[: offsets[count]], offsets[: count + 1]), owners[:count]
        # Lists hold many values, and a value is copied once for each list around it.
        byte_room, value_room = (
            min(2 * byte_room, len(stack) * len(metadata.data)),
            min(4 * value_room, len(metadata.data)),
        )
