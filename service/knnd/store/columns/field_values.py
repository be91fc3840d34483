"""The dictionary of a metadata field: its distinct values, numbered by codes, in the forms that conditions compare."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from knnd.model.arrays import Array, Bytes, Floats, Ints, Mask
from knnd.store.columns import normalization
from knnd.store.columns.append_only import AppendOnly
from knnd.store.columns.hash_index import HashIndex, previous_duplicates
from knnd.store.texts import Texts

# Both read as null. A null that was written has the next code.
MISSING = 0
BEHIND_A_LIST = 1  # The row has no value of its own, and what its list holds decides whether the field is missing.

_MOST_DECODED_BYTES = 16 << 10  # Of JSON and offsets: about a thousand class names.
_DECODED_VALUE_BYTES = 80
_ALL = slice(None)


class Values:
    """Values for a condition to test: those of a dictionary at `codes`. Each form is gathered only if it is read."""

    def __init__(self, known: "KnownValues", codes: Ints | slice = _ALL) -> None:
        self._known, self._codes = known, codes

    @cached_property
    def texts(self) -> Texts:
        """As JSON."""
        return self._known.texts if isinstance(self._codes, slice) else self._known.texts.take(self._codes)

    @property
    def numbers(self) -> Floats:
        return self._known.numbers[self._codes]

    @property
    def instants(self) -> Floats:
        """See `Instants.rounded`."""
        return self._known.instants[self._codes]

    @property
    def first_bytes(self) -> Bytes:
        return self.texts.data[self.texts.offsets[:-1]]

    def among(self, texts: Texts) -> Mask:
        """Which of the values are one of these JSON texts."""
        count = len(self._known.texts)
        mask, codes = np.zeros(count, np.bool_), self._known.keys.find(texts, count)
        mask[codes[codes >= 0]] = True
        return mask[self._codes]


class Condition(Protocol):
    """A test of one value."""

    @property
    def searches_lists(self) -> bool: ...

    @property
    def accepts_missing(self) -> bool: ...

    def accepts(self, values: Values) -> Mask: ...


class KnownValues(NamedTuple):
    """The values of a `ValueDictionary` at one moment."""

    texts: Texts
    numbers: Floats
    instants: Floats
    composed: Ints | None  # For each value the code of its composed form, unless that is always its own.
    keys: HashIndex
    decoded: Array | None  # See `Field.decoded`.

    def evaluate(self, condition: Condition, *in_use: Ints) -> Mask:
        """For each code, whether it is accepted. Only the answers for the codes `in_use` are sure to be right."""
        if self._are_few(sum(map(len, in_use))):  # Such as the new rows of a field with many values.
            used, accepted = np.concatenate(in_use), np.zeros(len(self.texts), np.bool_)
            accepted[used] = self.test(condition, used)
            return accepted
        accepted = condition.accepts(Values(self))
        accepted = accepted if self.composed is None else accepted[self.composed]
        accepted[MISSING], accepted[BEHIND_A_LIST] = condition.accepts_missing, False
        return accepted

    def test(self, condition: Condition, codes: Ints) -> Mask:
        """Whether each of these codes is accepted."""
        if not self._are_few(len(codes)):
            return self.evaluate(condition, codes).take(codes)
        accepted = condition.accepts(Values(self, codes if self.composed is None else self.composed[codes]))
        if (special := codes <= BEHIND_A_LIST).any():
            accepted[special] = condition.accepts_missing & (codes[special] == MISSING)
        return accepted

    def _are_few(self, codes: int) -> bool:
        return 16 * codes < len(self.texts)


class ValueDictionary:
    """Gives each distinct JSON value a code, in the order in which it first sees them. There is one writer.

    With `decodes`, it also keeps the values as Python objects while they are few.
    """

    def __init__(self, decodes: bool) -> None:
        self._keys, self._numbers, self._instants = (
            HashIndex(texts=True),
            AppendOnly(np.float64),
            AppendOnly(np.float64),
        )
        self._composed = AppendOnly(np.int32)
        self._all_composed = True
        self._decoded = AppendOnly(object) if decodes else None
        self._add(Texts.of([b"null"] * 3))

    @property
    def nbytes(self) -> int:
        decoded = _DECODED_VALUE_BYTES * len(self._decoded or ())
        return self._keys.nbytes + self._numbers.nbytes + self._instants.nbytes + self._composed.nbytes + decoded

    @property
    def known(self) -> KnownValues:
        texts, composed = self._keys.filled, None if self._all_composed else self._composed.filled
        assert isinstance(texts, Texts)
        decoded = None if self._decoded is None else self._decoded.filled
        return KnownValues(texts, self._numbers.filled, self._instants.filled, composed, self._keys, decoded)

    def encode(self, texts: Texts) -> Ints:
        """The code of each text, adding those that are new. A blank is a missing value."""
        codes = self._keys.find(texts, len(self._keys))
        codes[texts.offsets[1:] == texts.offsets[:-1]] = MISSING
        if len(unknown := np.flatnonzero(codes < 0)):
            new = texts.take(unknown)
            self._add(new.take(np.flatnonzero(previous_duplicates(new) < 0)))
            codes[unknown] = self._keys.find(new, len(self._keys))
        return codes

    def _add(self, texts: Texts) -> None:
        first_bytes = texts.data[texts.offsets[:-1]]
        numeric = np.flatnonzero((first_bytes >= ord("-")) & (first_bytes <= ord("9")))
        numbers = np.full(len(texts), np.nan)
        numbers[numeric] = texts.take(numeric).parsed()
        start, stop = len(self._keys), len(self._keys) + len(texts)
        self._numbers.extend(numbers)
        self._instants.extend(normalization.Instants.of(texts).rounded())
        self._composed.extend(np.arange(start, stop))
        self._keys.extend(texts)
        if self._decoded is None or self._keys.filled.nbytes > _MOST_DECODED_BYTES or has_containers(first_bytes):
            self._decoded = None  # Answers would share a list or an object, and a caller may change it.
        else:
            self._decoded.extend(np.array(texts.parsed(), object))
        if (composed := normalization.composed_json(texts)) is not texts and not np.array_equal(
            composed.data, texts.data
        ):
            codes = self.encode(composed)
            self._composed.filled[start:stop], self._all_composed = codes, False


def has_containers(first_bytes: Bytes) -> bool:
    """Whether any JSON text that starts with one of these bytes is a list or an object."""
    return bool(((first_bytes == ord("[")) | (first_bytes == ord("{"))).any())
