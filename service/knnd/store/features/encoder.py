"""Turns raw features into vectors under an index's settings, and stored points back into raw features.

A vector holds the numbers in the order of the features, then a column of 0 or 1 for each of `settings.categories`,
then spare columns of zeros for categories to come. A gap among the numbers holds the median. The point's `gaps` say
which these are, with a bit for each feature, so that nothing is lost when the encoding is fitted again.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.model.arrays import Floats, Mask
from knnd.model.fields import Label
from knnd.model.settings import Settings
from knnd.store.features.columns import Categories, CategoryKey, FeatureColumns, category_key
from knnd.store.points import Points
from knnd.store.texts import Texts

_MOST_CACHED = 1_024
_cache: dict[int, "Encoder"] = {}  # By the id of the settings, which the encoder keeps alive.


class Encoder:
    """The fitted encoding of one index. It chooses nothing: all that was fitted is in the settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        positions = {name: position for position, name in enumerate(settings.features or ())}
        self.categorical = [positions[name] for name in settings.categorical]
        self.numeric = sorted(set(range(settings.feature_count)) - set(self.categorical))
        self.slots: list[tuple[int, Label]] = [(positions[c.feature], c.value) for c in settings.categories or ()]
        self.column_of: dict[int, dict[CategoryKey, int]] = {position: {} for position in self.categorical}
        for column, (position, value) in enumerate(self.slots, len(self.numeric)):
            self.column_of[position][category_key(value)] = column
        medians = settings.medians or [None] * settings.feature_count
        self.fills = [medians[position] or 0.0 for position in self.numeric]

    @staticmethod
    def of(settings: Settings) -> "Encoder":
        if (encoder := _cache.get(id(settings))) is None:
            if len(_cache) >= _MOST_CACHED:
                _cache.clear()
            encoder = _cache[id(settings)] = Encoder(settings)
        return encoder

    def name(self, position: int) -> str:
        """A feature, as an error names it."""
        return repr(self.settings.features[position]) if self.settings.features else f"feature {position}"

    def vectors(self, columns: FeatureColumns) -> Floats:
        """The vectors of columns that are `aligned`. A value without a column is all zeros, so equally far from all."""
        numbers, gaps = columns.numbers, np.isnan(columns.numbers)
        has_gaps = gaps.any()
        if not self.categorical and not has_gaps:
            return numbers
        vectors = np.zeros((len(columns), self.settings.dimension), self.settings.dtype)
        with np.errstate(over="ignore"):  # The space refuses what has become infinite.
            vectors[:, : len(self.numeric)] = numbers
            if has_gaps:
                np.copyto(vectors[:, : len(self.numeric)], self.fills, "same_kind", gaps)
        for position, (codes, values) in columns.categories.items():
            column_of = self.column_of[position]
            ones = np.array([column_of.get(category_key(value), -1) for value in values], np.int32).take(codes)
            rows = np.flatnonzero(ones >= 0)
            vectors[rows, ones[rows]] = 1
        return vectors

    def gaps(self, columns: FeatureColumns) -> Texts:
        """What points keep beside their vectors: a bit for each feature, or a blank where no number is missing."""
        missing = np.isnan(columns.numbers)
        has_gap = missing.any(axis=1)
        if not has_gap.any():
            return Texts.blank(0)
        bits = np.zeros((int(has_gap.sum()), columns.width), np.bool_)
        bits[:, self.numeric] = missing[has_gap]
        packed = np.packbits(bits, axis=1)
        return Texts(packed.ravel(), np.concatenate([[0], has_gap.cumsum() * packed.shape[1]]))

    def decoded(self, points: Points) -> FeatureColumns:
        """The raw features of points that were stored under these settings."""
        vectors, gaps = points.vectors, points.gaps
        numbers = vectors[:, : len(self.numeric)]
        if len(gaps.data):
            rows, width = np.flatnonzero(np.diff(gaps.offsets)), self.settings.feature_count
            bits = np.unpackbits(gaps.data.reshape(len(rows), -1), axis=1, count=width)
            numbers = numbers.copy()
            numbers[rows] = np.where(bits[:, self.numeric], np.nan, numbers[rows])
        categories = {}
        for position, column_of in self.column_of.items():
            ones = list(column_of.values())
            codes = vectors[:, ones].argmax(axis=1) if ones else np.zeros(0, np.int64)
            categories[position] = Categories(codes, [self.slots[one - len(self.numeric)][1] for one in ones])
        return FeatureColumns(numbers, categories)

    def records(self, points: Points) -> list[dict[str, Any]]:
        """Stored points as records, with null where a value was missing."""
        return self.decoded(points).records(self.settings.features or ())

    def aligned(self, columns: FeatureColumns) -> FeatureColumns:
        """The same values, with just those features as categories that these settings name."""
        if columns.width != self.settings.feature_count:
            problem = f"the input has {columns.width} features; this index has {self.settings.feature_count}"
            raise InvalidInputError(problem, "wrong_dimension")
        if columns.categories.keys() == self.column_of.keys():
            return columns
        numbers, categories = np.empty((len(columns), len(self.numeric)), self.settings.dtype), {}
        for position, column in enumerate(columns.in_order()):
            if position in self.column_of:
                categories[position] = column if isinstance(column, Categories) else Categories.of_numbers(column)
            else:
                numbers[:, position - len(categories)] = self._as_numbers(position, column)
        return FeatureColumns(numbers, categories)

    def recoded(self, points: Points, old: "Encoder") -> Points:
        """Points that were stored under `old`, as they are stored now."""
        if not len(points.vectors) or self.keeps_vectors_of(old):
            return points
        columns = self.aligned(old.decoded(points))
        vectors = np.ascontiguousarray(self.vectors(columns), self.settings.dtype)
        return replace(points, vectors=vectors, gaps=self.gaps(columns))

    def keeps_vectors_of(self, old: "Encoder") -> bool:
        """Whether every point that `old` encoded has the same vector now."""
        return old is self or (
            (self.settings.dimension, self.categorical) == (old.settings.dimension, old.categorical)
            and (self.fills == old.fills or old.settings.medians is None)
            and all(known.items() <= self.column_of[position].items() for position, known in old.column_of.items())
        )

    def check_complete(self, columns: FeatureColumns, field: str) -> None:
        """Refuse the first gap, unless the index imputes. `field` names the rows."""
        if self.settings.imputes:
            return
        for position, column in enumerate(columns.in_order()):
            if (missing := _missing(column)).any():
                problem = f" has no value for {self.name(position)}; give one, or set missing=impute on the index"
                raise InvalidInputError((Place(field, int(missing.argmax())), problem), "missing_value")

    def check_one_hot(self, vectors: Floats) -> None:
        """Refuse the first vector that stands for no record, since it could not be encoded afresh."""
        ones = vectors[:, len(self.numeric) :]
        is_bad = np.count_nonzero(ones, axis=1) != len(self.categorical)
        for column_of in self.column_of.values():
            is_bad |= np.count_nonzero(vectors[:, list(column_of.values())] == 1, axis=1) != 1
        if is_bad.any():
            problem = " does not have a single 1 for each categorical feature; write records to this index"
            raise InvalidInputError((Place("vectors", int(is_bad.argmax())), problem), "invalid_vector")

    def _as_numbers(self, position: int, column: Floats | Categories) -> Floats:
        if not isinstance(column, Categories):
            return column
        for value in column.used():
            if isinstance(value, str) or (value is None and not self.settings.imputes):
                problem = f"{self.name(position)} holds {value!r}, which is no number, so it must stay categorical"
                raise InvalidInputError(problem, "invalid_settings")
        return np.array([None if isinstance(value, str) else value for value in column.values], float)[column.codes]


def _missing(column: Floats | Categories) -> Mask:
    if isinstance(column, Categories):
        return np.array([value is None for value in column.values], np.bool_).take(column.codes)
    return np.isnan(column)
