"""How many points each class has. A balanced vote divides by these counts."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning.classes import Classes, Label
from knnd.model.arrays import Floats
from knnd.resources import cancellation
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View

BALANCED_CLASSES = 10_000
_CLASS_BYTES = 100  # Without its label.


@dataclass(frozen=True, eq=False)
class Census:
    """The classes of some points, and the size of each."""

    classes: Classes
    sizes: Floats

    @classmethod
    def of(cls, view: View, target: str, where: Filter | None, most: int) -> Self:
        """Count the matching points, which all have the target. Past `most` classes the count stops unfinished."""
        classes, sizes = Classes(), np.zeros(0)
        for points in view.chunks(Columns(fields=(target,)), where):
            cancellation.check()
            numbers = classes.number_field(points.fields[target])
            sizes = np.pad(sizes, (0, len(classes) - len(sizes))) + np.bincount(numbers, minlength=len(classes))
            if len(classes) > most:
                break
        return cls(classes, sizes)

    @cached_property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, self.classes.labels)) + _CLASS_BYTES * len(self.classes)

    def sizes_of(self, labels: Iterable[Label]) -> Floats:
        """The sizes of classes that were counted."""
        return self.sizes.take(self.classes.number(labels))


def is_at_hand(view: View, target: str, where: Filter | None) -> bool:
    """Whether `for_balancing` would answer without reading the points."""
    return view.remembers((Census, target, where))


def for_balancing(view: View, target: str, where: Filter | None) -> Census:
    """The census of the matching points, which is kept until they change."""

    def counted() -> Census:
        census = Census.of(view, target, where, BALANCED_CLASSES)
        check_balanceable(len(census.classes))
        return census

    return view.remembered((Census, target, where), counted)


def check_balanceable(class_count: int) -> None:
    if class_count > BALANCED_CLASSES:
        raise InvalidInputError(f"class_weight balanced works for up to {BALANCED_CLASSES:,} classes; there are more")
