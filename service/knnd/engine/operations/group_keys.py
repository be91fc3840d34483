"""Telling groups apart: two values have one key if a filter finds them equal."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knnd.kernels.columns.instants import NO_INSTANT
from knnd.resources import reservation
from knnd.store.columns.normalization import Instants, all_composed, composed
from knnd.store.filters.conditions import Filter
from knnd.store.filters.on_values import ItselfOneOf, one_of
from knnd.store.points import Field

_PARSED_GROWTH = 4


@dataclass(frozen=True, slots=True)
class _Key:
    """The key of a value that cannot be its own: a boolean, which Python takes for a number, or an instant."""

    meaning: Hashable
    value: Any = field(compare=False)


def keys_of(values: Field) -> list[Hashable]:
    """Each point's key, or None if it is in no group."""
    numbers = values.numbers.take(values.codes)
    if np.abs(numbers).max(initial=0) < 2**53:  # All are numbers, and floats tell them apart.
        return list(numbers.tolist())
    codes = values.codes.tolist()
    used = list(set(codes))
    texts = values.values.take(np.array(used, np.int64))
    with reservation.temporary():
        reservation.hold(_PARSED_GROWTH * texts.nbytes)
        keys = texts.parsed()
    if not (all_composed(texts) and {int, float, str}.issuperset(map(type, keys))):
        keys = list(map(_key, keys))
    instants = Instants.of(texts)
    for at in (instants.fractions != NO_INSTANT).nonzero()[0].tolist():
        keys[at] = _Key((int(instants.seconds[at]), int(instants.fractions[at])), keys[at])
    return list(map(dict(zip(used, keys, strict=True)).__getitem__, codes))


def in_one_of(path: str, keys: Iterable[Any]) -> Filter:
    """The points of the groups with these keys."""
    return one_of(path, [key.value if isinstance(key, _Key) else key for key in keys], ItselfOneOf)


def _key(value: Any) -> Hashable:
    if isinstance(value, bool):
        return _Key(value, value)
    return composed(value) if isinstance(value, str) else value if isinstance(value, int | float) else None
