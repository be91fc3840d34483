"""Conditions on a numeric feature, by its name. A point's own metadata field of that name comes first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from knnd.errors import ConflictError
from knnd.model.arrays import Ints, Mask
from knnd.model.settings import Settings
from knnd.store.filters.conditions import COMPARISONS, AllOf, FieldUse, Filter, RowByRow, Source
from knnd.store.filters.on_values import Exists


@dataclass(frozen=True)
class FeatureValue(RowByRow):
    """The feature's value is among the operands (`$in`), or compares with the only one. A gap is null."""

    feature: str
    operator: str
    operands: tuple[float | None, ...]
    position: int  # Among the features, and so among a point's gaps.
    column: int  # In the vector.

    @classmethod
    def of(cls, settings: Settings, feature: str, operator: str, *operands: Any) -> Self:
        """Booleans are stored as 0 and 1, and no string equals a number."""
        numbers = tuple(each if each is None else float(each) for each in operands if not isinstance(each, str))
        return cls(feature, operator, numbers, *_places(settings, feature))

    def check(self, settings: Settings, id_kind: str | None) -> None:
        if (self.position, self.column) != _places(settings, self.feature):
            raise ConflictError(f"the feature {self.feature!r} has just changed; try again", "categories_changed")

    def test_piece(self, source: Source, rows: Ints) -> Mask:
        vectors = source.vectors.filled
        if not self.operands or self.column >= vectors.shape[1]:  # The dimension may have changed since the check.
            return np.zeros(len(rows), np.bool_)
        with np.errstate(over="ignore"):  # Rounded as the vectors were, so a value equals itself as it was written.
            numbers = np.array([each for each in self.operands if each is not None], vectors.dtype)
        values = vectors[rows, self.column]
        mask: Mask = np.isin(values, numbers) if self.operator == "$in" else COMPARISONS[self.operator](values, numbers)
        if len((gaps := source.gaps).data):
            with_gaps = np.flatnonzero(gaps.offsets[rows + 1] > gaps.offsets[rows])
            bits = gaps.data[gaps.offsets[rows[with_gaps]] + self.position // 8] & (128 >> self.position % 8)
            mask[with_gaps[bits > 0]] = None in self.operands
        return mask


@dataclass(frozen=True)
class FieldOrFeature(Filter):
    """A condition on a metadata field for the points that have it, and on the feature of that name for the others."""

    on_field: Filter
    on_feature: FeatureValue

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        mask = self.on_field.mask(source, start, stop)
        lacking = np.flatnonzero(~Exists(self.on_feature.feature).mask(source, start, stop))
        mask[lacking] = self.on_feature.test(source, lacking + start)
        return mask

    def test(self, source: Source, rows: Ints) -> Mask:
        has_field = Exists(self.on_feature.feature).test(source, rows)
        return np.where(has_field, self.on_field.test(source, rows), self.on_feature.test(source, rows))

    def check(self, settings: Settings, id_kind: str | None) -> None:
        self.on_feature.check(settings, id_kind)

    def fields(self) -> Iterator[FieldUse]:
        """The field's column is read, which takes time. The name is no misspelling, as every point has the feature."""
        yield FieldUse(self.on_feature.feature, False, present=AllOf(()))


def _places(settings: Settings, feature: str) -> tuple[int, int]:
    """Where a numeric feature is among all features, and among the numbers. Both are -1 if there is none."""
    features = settings.features or []
    if feature not in features or feature in settings.categorical:
        return -1, -1
    position = features.index(feature)
    return position, position - len(set(settings.categorical).intersection(features[:position]))
