"""Raw feature values by column: what a file, a DataFrame or a list of records holds before it is encoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from knnd.model.arrays import Floats, Ints
from knnd.model.fields import Label
from knnd.store.columns.normalization import composed

CategoryKey = str | None

_LONGEST_DECIMAL = 15  # Characters. A longer float32 has been widened, as 0.1 is to 0.10000000149011612.


def category_key(value: Label) -> CategoryKey:
    """What tells categories apart: their text. So 4, 4.0 and " 4" are one, whether from a file or from JSON."""
    if value is None:
        return None
    if isinstance(value, str):
        return (value if value.isascii() else composed(value)).strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, float) or value.is_integer():
        return str(int(value))
    text = str(value)
    is_widened = len(text) > _LONGEST_DECIMAL and float(np.float32(value)) == value
    return str(float(str(np.float32(value)))) if is_widened else text


class Categories(NamedTuple):
    """A column of categories: row i has values[codes[i]]. The value None is a gap. Values may repeat, or be unused."""

    codes: Ints
    values: Sequence[Label]

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "Categories":
        distinct, codes = np.unique(numbers, return_inverse=True)
        return cls(codes, [int(value) if _is_whole(value) else value for value in listed(distinct)])

    def used(self) -> list[Label]:
        return [self.values[code] for code in np.bincount(self.codes).nonzero()[0].tolist()]

    def tolist(self) -> list[Label]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """The features of some points.

    `categories` holds each categorical feature under its position among the index's features. `numbers` is a matrix
    with a column for each of the others, in their order, and NaN for a gap.
    """

    numbers: Floats
    categories: Mapping[int, Categories] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.numbers.shape[1]) + len(self.categories)

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + sum(column.codes.nbytes for column in self.categories.values())

    def take(self, rows: Ints) -> "FeatureColumns":
        categories = {
            position: Categories(codes[rows], values) for position, (codes, values) in self.categories.items()
        }
        return FeatureColumns(self.numbers[rows], categories)

    @staticmethod
    def concatenate(parts: Sequence["FeatureColumns"]) -> "FeatureColumns":
        """Join at least one part. Each must have the same categorical features."""
        if len(parts) == 1:
            return parts[0]
        categories = {}
        for position in parts[0].categories:
            codes, values = [], list[Label]()
            for part in parts:
                codes.append(part.categories[position].codes + len(values))
                values += part.categories[position].values
            categories[position] = Categories(np.concatenate(codes), values)
        return FeatureColumns(np.concatenate([part.numbers for part in parts]), categories)

    def records(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """A record for each point, with None for a gap."""
        columns = [each.tolist() if isinstance(each, Categories) else listed(each) for each in self.in_order()]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def in_order(self) -> list[Floats | Categories]:
        """Each feature's column."""
        numbers = iter(self.numbers.T)
        return [self.categories[at] if at in self.categories else next(numbers) for at in range(self.width)]


def listed(numbers: Floats) -> list[Any]:
    """A column as Python floats, with None for a gap. A float32 becomes the shortest decimal that stands for it."""
    wide = numbers if numbers.dtype == np.float64 else numbers.astype(str).astype(np.float64)
    values: list[Any] = np.where(np.isnan(wide), np.array(None), wide).tolist()
    return values


def _is_whole(value: float | None) -> bool:
    return value is not None and value.is_integer() and abs(value) < 2**53
