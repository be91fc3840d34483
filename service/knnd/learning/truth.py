"""The right answers of an evaluation, from the stored targets or from a held-out set's labels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.learning.classes import Classes
from knnd.model.arrays import Floats, Ints
from knnd.store.points import Field

_KINDS = {bool: "boolean", int: "number", float: "number", str: "string"}


class KnownClasses(NamedTuple):
    """The class of each stored point, and of each point that may be scored."""

    classes: Classes
    stored: Ints
    truth: Ints


class KnownValues(NamedTuple):
    """One target's value at each stored point, and at each point that may be scored."""

    stored: Floats
    truth: Floats
    unit: float  # Both are divided by it, so that no square overflows.


def known_classes(stored: Field, held_out: Sequence[Any]) -> KnownClasses:
    classes = Classes()
    numbers = classes.number_field(stored)
    if not held_out:
        return KnownClasses(classes, numbers, numbers)
    kinds = {_KINDS[type(label)] for label in classes.labels}
    for position, label in enumerate(held_out):
        if (kind := _kind(label, position)) not in kinds:
            held = " and ".join(f"{each}s" for each in sorted(kinds))
            problem = f" is a {kind}, and the stored labels are {held}, so it could never be predicted"
            raise InvalidInputError((Place("labels", position), problem))
    return KnownClasses(classes, numbers, classes.number(held_out))


def known_values(stored: Sequence[Field], held_out: Sequence[Any]) -> list[KnownValues]:
    """A held-out label is a list with a number for each target. For one target, the number itself will do."""
    rows = [label if isinstance(label, list | tuple) else [label] for label in held_out]
    for position, row in enumerate(rows):
        if len(row) != len(stored):
            raise InvalidInputError((Place("labels", position), f" needs a number for each of {len(stored)} targets"))
        if any(_kind(value, position) != "number" for value in row):
            raise InvalidInputError((Place("labels", position), " is not a number, and the task is regress"))
    given, known = np.array(rows, float), []
    for column, field in enumerate(stored):
        values = field.numbers.take(field.codes)
        truth = given[:, column] if rows else values
        unit = float(max(np.abs(values).max(), np.abs(truth).max())) or 1.0
        known.append(KnownValues(values / unit, truth / unit, unit))
    return known


def _kind(label: Any, position: int) -> str:
    if label is None or (isinstance(label, int) and not -(2**63) <= label < 2**64):
        raise InvalidInputError((Place("labels", position), " is null, or an integer beyond 64 bits"))
    if type(label) not in _KINDS or (isinstance(label, float) and not math.isfinite(label)):
        raise InvalidInputError((Place("labels", position), " must be a string, a finite number or a boolean"))
    return _KINDS[type(label)]
