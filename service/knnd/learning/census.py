"""How many points each class has. A balanced vote divides by these counts."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning.classes import Classes, Label
from knnd.model.arrays import Floats
from knnd.resources import cancellation
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View

BALANCED_CLASSES = 10_000
_KEPT_PER_VIEW = 8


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

    def sizes_of(self, labels: Iterable[Label]) -> Floats:
        """The sizes of classes that were counted."""
        return self.sizes.take(self.classes.number(labels))


_kept: WeakKeyDictionary[View, dict[tuple[str, Filter | None], Census]] = WeakKeyDictionary()
_lock = threading.Lock()


def is_at_hand(view: View, target: str, where: Filter | None) -> bool:
    """Whether `for_balancing` would answer without reading the points."""
    return (target, where) in _kept.get(view, ())


def for_balancing(view: View, target: str, where: Filter | None) -> Census:
    """The census of the matching points. The latest few are kept for as long as the view is."""
    if census := _kept.get(view, {}).get((target, where)):
        return census
    census = Census.of(view, target, where, BALANCED_CLASSES)
    check_balanceable(len(census.classes))
    with _lock:
        others = list(_kept.get(view, {}).items())[1 - _KEPT_PER_VIEW :]
        _kept[view] = dict([*others, ((target, where), census)])
    return census


def check_balanceable(class_count: int) -> None:
    if class_count > BALANCED_CLASSES:
        raise InvalidInputError(f"class_weight balanced works for up to {BALANCED_CLASSES:,} classes; there are more")
