"""Labels as class numbers. 1 and 1.0 are one class; true and "1" are two others."""

from collections.abc import Hashable, Iterable

import numpy as np
import orjson

from knnd.model.arrays import Ints
from knnd.store.points import Field
from knnd.store.texts import Texts

Label = str | int | float | bool


class Classes:
    """Numbers labels in the order in which they are first seen."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.labels: list[Label] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, labels: Iterable[Label]) -> Ints:
        numbers, found = self._numbers, []
        for label in labels:
            key = (label,) if type(label) is bool else label  # In a dict, true would equal 1.
            if (number := numbers.get(key)) is None:
                number = numbers[key] = len(numbers)
                self.labels.append(label)
            found.append(number)
        return np.array(found, np.int64)

    def number_field(self, field: Field) -> Ints:
        """Each point's class. Only the values that occur become classes."""
        field = field.compact()
        used = np.flatnonzero(np.bincount(field.codes))
        class_of_value = np.empty(len(field.values), np.int64)
        class_of_value[used] = self.number(field.values.take(used).parsed())
        return class_of_value.take(field.codes)

    def sorted_numbers(self) -> Ints:
        """The class numbers by label: booleans, then numbers, then strings."""
        keys = [(type(label) is not bool, isinstance(label, str), label) for label in self.labels]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)

    def field(self, numbers: Ints) -> Field:
        """The labels of these classes, with null for -1."""
        values = Texts.of([b"null", *map(orjson.dumps, self.labels)])
        return Field(numbers + 1, values, np.full(len(values), np.nan))
