"""Conditions on a categorical feature. Its value is in the vector, as a 1 in that value's column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from knnd.errors import ConflictError
from knnd.model.arrays import Ints, Mask
from knnd.model.settings import Settings
from knnd.store.features.columns import category_key
from knnd.store.filters.conditions import COMPARISONS, RowByRow, Source


@dataclass(frozen=True)
class HasCategory(RowByRow):
    """The feature's value is among the operands (`$in`), or compares with the only one as `operator` says."""

    feature: str
    operator: str
    operands: tuple[Any, ...]
    columns: tuple[int, ...]  # Of the values that match.

    @classmethod
    def of(cls, settings: Settings, feature: str, operator: str, *operands: Any) -> Self:
        keys = set(map(category_key, operands))

        def matches(value: Any) -> bool:
            if operator == "$in":
                return category_key(value) in keys
            is_alike = type(value) in ((str,) if isinstance(operands[0], str) else (int, float))
            return is_alike and COMPARISONS[operator](value, operands[0])

        numbered = enumerate(settings.categories or (), settings.number_count)
        columns = tuple(column for column, each in numbered if each.feature == feature and matches(each.value))
        return cls(feature, operator, operands, columns)

    def check(self, settings: Settings, id_kind: str | None) -> None:
        if self != self.of(settings, self.feature, self.operator, *self.operands):
            raise ConflictError(f"the values of {self.feature!r} have just changed; try again", "categories_changed")

    def test_piece(self, source: Source, rows: Ints) -> Mask:
        return np.asarray(source.vectors.filled[rows[:, None], list(self.columns)].any(axis=1))
