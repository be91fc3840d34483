"""What a filter is made of, and which rows each part matches. All are hashable, so that masks can be cached."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import orjson

from knnd.arrays import Ints, Mask
from knnd.index.fields import FieldColumn, Values
from knnd.index.texts import Texts
from knnd.kernels import texts as text_kernels

COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_EXACT_INTEGERS = 2**53  # From here on, different integers can be the same float.


class Source(Protocol):
    def field(self, path: str) -> FieldColumn: ...

    def ages(self, rows: Ints) -> Ints: ...


class Filter(ABC):
    @abstractmethod
    def mask(self, source: Source, start: int, stop: int) -> Mask:
        """Which of rows start:stop match, as an array that the caller may change."""


@dataclass(frozen=True)
class _OnValues(Filter):
    path: str

    @abstractmethod
    def accepts(self, values: Values) -> Mask: ...

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return source.field(self.path).matching(self.accepts, start, stop)


@dataclass(frozen=True)
class Exists(_OnValues):
    def accepts(self, values: Values) -> Mask:
        return np.ones(len(values.texts), np.bool_)


@dataclass(frozen=True)
class OneOf(_OnValues):
    numbers: frozenset[float]
    others: frozenset[bytes]  # As JSON, which keeps true apart from 1.

    def accepts(self, values: Values) -> Mask:
        accepted = values.among(Texts.of(list(self.others)))
        if self.numbers:
            equal = np.isin(values.numbers, np.fromiter(self.numbers, np.float64))
            if max(map(abs, self.numbers)) >= _EXACT_INTEGERS:
                doubtful = np.flatnonzero(equal)
                equal[doubtful] = [value in self.numbers for value in values.texts.take(doubtful).parsed()]
            accepted |= equal
        return accepted


@dataclass(frozen=True)
class Compared(_OnValues):
    """Numbers compare with numbers, and strings with strings by code point."""

    comparison: str
    operand: float | str

    def accepts(self, values: Values) -> Mask:
        holds, texts = COMPARISONS[self.comparison], values.texts
        accepted = np.empty(len(texts), np.bool_)
        if isinstance(self.operand, str):
            signs = np.empty(len(texts), np.int8)
            text_kernels.compare_strings(
                texts.data, texts.offsets, np.frombuffer(self.operand.encode(), np.uint8), signs
            )
            accepted[:] = holds(signs, 0) & (np.abs(signs) <= 1)
            doubtful = np.flatnonzero(signs == text_kernels.ESCAPED)
        else:
            accepted[:] = holds(values.numbers, float(self.operand))
            if abs(self.operand) < _EXACT_INTEGERS:
                return accepted
            doubtful = np.flatnonzero(values.numbers == float(self.operand))
        accepted[doubtful] = [holds(value, self.operand) for value in texts.take(doubtful).parsed()]
        return accepted


@dataclass(frozen=True)
class HasValue(Filter):
    """The field itself is a string, a number or a boolean, so it can be a class."""

    path: str

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return source.field(self.path).matching(self._accepts, start, stop, inside_lists=False)

    def _accepts(self, values: Values) -> Mask:
        return ~np.isin(values.first_bytes, tuple(b"n[{"))


@dataclass(frozen=True)
class HasNumber(HasValue):
    def _accepts(self, values: Values) -> Mask:
        return ~np.isnan(values.numbers)


@dataclass(frozen=True, eq=False)
class ExcludingAges(Filter):
    ages: Ints

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return np.isin(source.ages(np.arange(start, stop)), self.ages, invert=True)


@dataclass(frozen=True)
class Not(Filter):
    part: Filter

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        return ~self.part.mask(source, start, stop)


@dataclass(frozen=True)
class AllOf(Filter):
    parts: tuple[Filter, ...]

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        mask = np.ones(stop - start, np.bool_)
        for part in self.parts:
            mask &= part.mask(source, start, stop)
        return mask


def one_of(path: str, values: list[float | str | bool | None]) -> OneOf:
    numbers = frozenset(value for value in values if isinstance(value, int | float) and not isinstance(value, bool))
    others = {value for value in values if value is None or isinstance(value, str | bool)}
    # The copy sheds the spare kilobytes that orjson leaves in each result.
    return OneOf(path, numbers, frozenset(bytes(memoryview(orjson.dumps(value))) for value in others))
