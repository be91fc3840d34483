"""Reads a MongoDB-style filter document into a `Filter`."""

import math
import re
import sys
from functools import partial
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.names import is_same
from knnd.model.settings import Settings
from knnd.store.columns.normalization import composed
from knnd.store.filters.conditions import COMPARISONS, AllOf, Filter, Not
from knnd.store.filters.on_categories import HasCategory
from knnd.store.filters.on_lists import ELEMENT, HasElement, HasSize
from knnd.store.filters.on_numbers import FeatureValue, FieldOrFeature
from knnd.store.filters.on_points import IdAmong, IdCompared, InBox
from knnd.store.filters.on_values import Compared, Exists, one_of

_ID_OPERATORS = ("$eq", "$ne", *COMPARISONS, "$in", "$nin", "$not")
_FIELD_OPERATORS = (*_ID_OPERATORS, "$exists", "$all", "$elemMatch", "$size")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_filter(document: dict[str, Any] | None, settings: Settings | None = None) -> Filter | None:
    """The filter that a document describes, or None for an empty one. `settings` name the label and the features."""
    return _Parser(settings).document(document, "filter", 1) if document else None


def all_of(*filters: Filter | None) -> Filter | None:
    """The filter that needs each of these to hold, or None if none is given."""
    parts = [part for part in filters if part is not None]
    return _all(parts) if parts else None


def _all(parts: list[Filter]) -> Filter:
    return parts[0] if len(parts) == 1 else AllOf(tuple(parts))


def _opposite(where: Filter) -> Filter:
    return where.part if isinstance(where, Not) else Not(where)


def _refusal(place: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{place} {problem}", "invalid_filter")


class _Parser:
    """Reads one filter document. It counts what it reads, so that an oversized filter is refused early."""

    def __init__(self, settings: Settings | None) -> None:
        self._settings = settings
        self._label_name = settings.label_column if settings else None
        self._conditions = self._values = 0
        self._is_in_element = False

    def document(self, document: Any, place: str, level: int) -> Filter:
        entries = self._entries(document, place, level)
        return _all([self._entry(key, value, f"{place}.{key[:100]}", level) for key, value in entries.items()])

    def _entries(self, document: Any, place: str, level: int) -> dict[str, Any]:
        # An empty part would match everything, which on a delete is never what was meant.
        if not isinstance(document, dict) or not document:
            raise _refusal(place, "must be an object with at least one condition")
        if level > limits.FILTER_LEVELS:
            raise _refusal("filter", f"is nested more than {limits.FILTER_LEVELS} levels deep")
        if not all(map(_is_text, document)):
            raise _refusal(place, "has a key that is not a string of valid Unicode")
        return document

    def _entry(self, key: str, value: Any, place: str, level: int) -> Filter:
        if key == "$not":
            return Not(self.document(value, place, level + 1))
        if key in ("$and", "$or"):
            if not isinstance(value, list | tuple) or not value:
                raise _refusal(place, "must be a list of at least one filter")
            parts = [self.document(part, f"{place}[{i}]", level + 1) for i, part in enumerate(value)]
            return _all(parts) if key == "$and" else Not(_all([Not(part) for part in parts]))
        if key in ("$id", "$box") and self._is_in_element:
            raise _refusal(place, "is about a whole point, so it cannot stand inside $elemMatch")
        if key == "$box":
            self._count_condition()
            return self._box(value, place)
        if key.startswith("$") and key != "$id":
            raise _refusal(place, "is not known; a filter holds field names, $id, $box, $and, $or and $not")
        key = "label" if is_same(key, self._label_name) and not self._is_in_element else key
        path = None if key == "$id" else key
        if isinstance(value, dict):
            return self._operators(path, value, place, level)
        return self._condition(path, "$eq", value, place, level)

    def _operators(self, path: str | None, document: Any, place: str, level: int) -> Filter:
        entries = self._entries(document, place, level).items()
        return _all([self._condition(path, name, operand, f"{place}.{name[:100]}", level) for name, operand in entries])

    def _condition(self, path: str | None, name: str, operand: Any, place: str, level: int) -> Filter:
        """One operator on a field or, with no path, on the id."""
        if path is None and name not in _ID_OPERATORS:
            raise _refusal(place, f"is not an operator for ids ({' '.join(_ID_OPERATORS)})")
        if name not in _FIELD_OPERATORS:
            known = " ".join(_FIELD_OPERATORS)
            raise _refusal(place, f"is not an operator ({known}); reach a nested field with a dotted path")
        if name == "$not":
            return Not(self._operators(path, operand, place, level + 1))
        operand = _plain(operand)
        self._count_condition()
        if path is None:
            return self._on_id(name, operand, place)
        if name in ("$all", "$elemMatch", "$size"):
            return self._on_list(path, name, operand, place, level)
        if name == "$exists":
            if not isinstance(operand, bool):
                raise _refusal(place, "must be true or false")
            lacks = self._on_value(path, Not(Exists(path)), "$in", None)
            return _opposite(lacks) if operand else lacks
        if name in COMPARISONS:
            if not (_is_text(operand) or _is_number(operand)):
                raise _refusal(place, "must be a finite number or a string")
            operand = composed(operand) if isinstance(operand, str) else operand
            return self._on_value(path, Compared(path, name, operand), name, operand)
        values = self._listed(operand, place) if name in ("$in", "$nin") else [_scalar(operand, place)]
        matches = self._on_value(path, one_of(path, values), "$in", *values)
        return matches if name in ("$eq", "$in") else Not(matches)

    def _on_value(self, path: str, on_field: Filter, operator: str, *operands: Any) -> Filter:
        """`on_field`, or the same condition on a feature if `path` names one."""
        settings = self._settings
        if settings is None or self._is_in_element or path not in (settings.features or ()):
            return on_field
        if path in settings.categorical:
            return HasCategory.of(settings, path, operator, *operands)
        return FieldOrFeature(on_field, FeatureValue.of(settings, path, operator, *operands))

    def _count_condition(self) -> None:
        self._conditions += 1
        if self._conditions > limits.FILTER_CONDITIONS:
            raise _refusal("filter", f"has more than {limits.FILTER_CONDITIONS} conditions")

    def _on_id(self, name: str, operand: Any, place: str) -> Filter:
        ids = self._listed(operand, place) if name in ("$in", "$nin") else [_scalar(operand, place)]
        if not (all(isinstance(each, str) for each in ids) or all(map(_is_integer, ids))):
            raise _refusal(place, "takes ids, which are either all 64-bit integers or all strings")
        if name in COMPARISONS:
            return IdCompared(name, ids[0])
        return IdAmong(frozenset(ids)) if name in ("$eq", "$in") else Not(IdAmong(frozenset(ids)))

    def _on_list(self, path: str, name: str, operand: Any, place: str, level: int) -> Filter:
        if name == "$size":
            if not (_is_number(operand) and 0 <= operand < 2**63 and operand == int(operand)):
                raise _refusal(place, "must be a whole number, at least 0")
            return HasSize(path, int(operand))
        if name == "$elemMatch":
            is_on_values = any(key in _FIELD_OPERATORS for key in self._entries(operand, place, level + 1))
            was_in_element, self._is_in_element = self._is_in_element, True
            read = partial(self._operators, ELEMENT) if is_on_values else self.document
            where, self._is_in_element = read(operand, place, level + 1), was_in_element
            return HasElement(path, where, is_on_values)
        if not isinstance(operand, list | tuple):
            raise _refusal(place, "must be a list")
        parts = []
        for i, each in enumerate(operand):
            is_match = isinstance(each, dict) and list(each) == ["$elemMatch"]
            parts.append(self._operators(path, each if is_match else {"$eq": each}, f"{place}[{i}]", level))
        return _all(parts) if parts else one_of(path, [])

    def _box(self, box: Any, place: str) -> Filter:
        if not isinstance(box, dict) or box.keys() != {"min", "max"}:
            raise _refusal(place, "must be an object of min and max")
        low, high = (self._listed(_plain(box[side]), f"{place}.{side}") for side in ("min", "max"))
        if len(low) != len(high) or not all(bound is None or _is_number(bound) for bound in low + high):
            raise _refusal(place, "must have a number or null for each dimension, in both min and max")
        return InBox(
            tuple(-math.inf if bound is None else float(bound) for bound in low),
            tuple(math.inf if bound is None else float(bound) for bound in high),
        )

    def _listed(self, operand: Any, place: str) -> list[Any]:
        if not isinstance(operand, list | tuple):
            raise _refusal(place, "must be a list")
        self._values += len(operand)
        if self._values > limits.FILTER_VALUES:
            raise _refusal("filter", f"lists more than {limits.FILTER_VALUES} values")
        return [_scalar(_plain(value), f"each value of {place}") for value in operand]


def _plain(value: Any) -> Any:
    """A NumPy scalar or array as Python values, which is how it would have come over HTTP."""
    is_plain_kind = isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO"
    return value.tolist() if is_plain_kind else value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_integer(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _scalar(value: Any, place: str) -> Any:
    if value is None or isinstance(value, bool) or _is_text(value) or _is_number(value):
        return value
    raise _refusal(place, "must be a string, a finite number, a boolean or null; for one of several values use $in")
