"""Conditions on the value of a metadata field, which its column decides."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import orjson

from knnd.kernels.columns import texts as text_kernels
from knnd.model.arrays import Ints, Mask
from knnd.store.columns.field_values import Values
from knnd.store.columns.normalization import Instants, composed
from knnd.store.filters.conditions import COMPARISONS, FieldUse, Filter, Shape, Source
from knnd.store.texts import Texts

_EXACT_INTEGERS = 2**53  # From here on, different integers can be the same float.
_PARSED_BYTES = 1 << 20


@dataclass(frozen=True)
class _OnValues(Filter):
    """A condition on one metadata field. It is decided once for each distinct value, not for each row."""

    path: str
    searches_lists: ClassVar[bool] = True

    @property
    def accepts_missing(self) -> bool:
        return False

    @abstractmethod
    def accepts(self, values: Values) -> Mask: ...

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return source.field(self.path).matching(self, start, stop)

    def test(self, source: Source, rows: Ints) -> Mask:
        return source.field(self.path).test(self, rows)

    def fields(self) -> Iterator[FieldUse]:
        yield FieldUse(self.path, self.accepts_missing, Exists(self.path))

    def shape(self) -> Shape:
        return ((type(self).__name__, self.path),)


@dataclass(frozen=True)
class Exists(_OnValues):
    """The field is there, even as null."""

    def accepts(self, values: Values) -> Mask:
        return np.ones(len(values.texts), np.bool_)


@dataclass(frozen=True)
class OneOf(_OnValues):
    """The field equals one of some values. Make it with `one_of`."""

    numbers: frozenset[float]
    others: frozenset[bytes]  # As JSON, which keeps true apart from 1.

    @property
    def accepts_missing(self) -> bool:
        return b"null" in self.others

    def listed(self, source: Source, stop: int, most: int) -> Ints | None:
        is_short = len(self.numbers) + len(self.others) <= most
        return source.field(self.path).listed(self, stop, most) if is_short else None

    def accepts(self, values: Values) -> Mask:
        accepted = values.among(others := Texts.of(list(self.others)))
        if any(text[1:5].isdigit() for text in self.others):  # Only these can start with a year.
            instants = Instants.of(others)
            close, wanted = np.flatnonzero(np.isin(values.instants, instants.rounded())), set(instants.exact())
            accepted[close] = [instant in wanted for instant in Instants.of(values.texts.take(close)).exact()]
        if self.numbers:
            equal = np.isin(values.numbers, np.fromiter(self.numbers, np.float64))
            if max(map(abs, self.numbers)) >= _EXACT_INTEGERS:
                doubtful = np.flatnonzero(equal)
                equal[doubtful] = [value in self.numbers for value in values.texts.take(doubtful).parsed()]
            accepted |= equal
        return accepted


@dataclass(frozen=True)
class ItselfOneOf(OneOf):
    """The field itself, and not an element of it, equals one of some values."""

    searches_lists = False


@dataclass(frozen=True)
class Compared(_OnValues):
    """The field is above or below an operand.

    Numbers compare with numbers, instants with instants, and other pairs of strings by code point.
    """

    comparison: str
    operand: float | str  # Composed.

    def accepts(self, values: Values) -> Mask:
        if not isinstance(self.operand, str):
            return self._as_numbers(values, self.operand)
        holds, operand = COMPARISONS[self.comparison], Instants.of(Texts.of([orjson.dumps(self.operand)]))
        if np.isnan(rounded := operand.rounded()[0]):
            return self._as_strings(values.texts, self.operand)
        accepted: Mask = holds(values.instants, rounded)
        close, (exact,) = np.flatnonzero(values.instants == rounded), operand.exact()
        accepted[close] = [holds(instant, exact) for instant in Instants.of(values.texts.take(close)).exact()]
        others = np.flatnonzero(np.isnan(values.instants))
        accepted[others] = self._as_strings(values.texts.take(others), self.operand)
        return accepted

    def _as_numbers(self, values: Values, operand: float) -> Mask:
        accepted: Mask = COMPARISONS[self.comparison](values.numbers, float(operand))
        if abs(operand) >= _EXACT_INTEGERS:
            self._settle(accepted, values.texts, np.flatnonzero(values.numbers == float(operand)))
        return accepted

    def _as_strings(self, texts: Texts, operand: str) -> Mask:
        signs = np.empty(len(texts), np.int8)
        text_kernels.compare_strings(texts.data, texts.offsets, np.frombuffer(operand.encode(), np.uint8), signs)
        accepted: Mask = COMPARISONS[self.comparison](signs, 0) & (np.abs(signs) <= 1)
        self._settle(accepted, texts, np.flatnonzero(signs == text_kernels.ESCAPED))
        return accepted

    def _settle(self, accepted: Mask, texts: Texts, doubtful: Ints) -> None:
        """Compare the `doubtful` values as Python objects, where floats or raw bytes cannot tell."""
        for run in texts.split(doubtful, _PARSED_BYTES):
            accepted[run] = [COMPARISONS[self.comparison](value, self.operand) for value in texts.take(run).parsed()]


@dataclass(frozen=True)
class HasValue(_OnValues):
    """The field itself is a string, a number or a boolean, so it can be a class."""

    searches_lists = False

    def accepts(self, values: Values) -> Mask:
        return ~np.isin(values.first_bytes, tuple(b"n[{"))


@dataclass(frozen=True)
class HasNumber(HasValue):
    """The field itself is a number, so it can be a regression target."""

    def accepts(self, values: Values) -> Mask:
        return ~np.isnan(values.numbers)


def one_of(path: str, values: list[float | str | bool | None], kind: type[OneOf] = OneOf) -> OneOf:
    """The condition that a field equals one of `values`."""
    numbers = frozenset(value for value in values if isinstance(value, int | float) and not isinstance(value, bool))
    strings = {composed(value) for value in values if isinstance(value, str)}
    others = strings | {value for value in values if value is None or isinstance(value, bool)}
    # The copy sheds the spare kilobytes that orjson leaves in each result.
    return kind(path, numbers, frozenset(bytes(memoryview(orjson.dumps(value))) for value in others))
