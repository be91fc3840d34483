"""The points that an evaluation learns from."""

from typing import NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning.classes import Classes
from knnd.model.arrays import Array, Floats, Ints
from knnd.resources import cancellation
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Field, Ids, concatenate_ids
from knnd.store.protocol import View


class Population(NamedTuple):
    """The points that an evaluation learns from, oldest first, without their vectors."""

    ids: Ids
    ages: Ints
    targets: list[Field]
    fingerprints: Array
    groups: Ints | None  # Numbered from 0 in the order of their values; then one for each point that has none.
    ungrouped: int

    def count_twins(self, scored: Ints, held_out: Floats | None) -> int:
        """How many scored points are identical to a point that may predict them."""
        if held_out is not None:
            return int(np.isin(_fingerprints(held_out[scored]), self.fingerprints).sum())
        known = self.fingerprints
        if self.groups is not None:  # Twins within a group count as one point.
            known = np.unique(np.c_[known, self.groups.astype(np.uint64)], axis=0)[:, 0]
        known = np.sort(known)
        return int(np.isin(self.fingerprints[scored], known[1:][known[1:] == known[:-1]]).sum())


def read_population(view: View, targets: tuple[str, ...], group: str | None, where: Filter | None) -> Population:
    """Read the matching points, of which there is at least one."""
    paths, parts = (*targets, group) if group else targets, []
    for points in view.chunks(Columns(ids=True, vectors=True, fields=paths), where):
        cancellation.check()
        parts.append((points.ids, points.ages, points.fields, _fingerprints(points.vectors)))
    ids, ages, chunks, prints = zip(*parts, strict=True)
    fields = [Field.concatenate([chunk[path] for chunk in chunks]) for path in paths]
    groups = _numbered_groups(fields.pop(), group) if group else (None, 0)
    return Population(concatenate_ids(ids), np.concatenate(ages), fields, np.concatenate(prints), *groups)


def _numbered_groups(field: Field, path: str) -> tuple[Ints, int]:
    """Each point's group, and how many points have none."""
    first_bytes = field.values.data[field.values.offsets[:-1]].take(field.codes)
    if np.isin(first_bytes, tuple(b"[{")).any():
        raise InvalidInputError(f'group "{path}" holds a list or an object; it needs a string, number or boolean')
    named = first_bytes != ord("n")
    if not named.any():
        raise InvalidInputError(f'no point that is evaluated has the metadata field "{path}", given as group')
    values, groups = Classes(), np.empty(len(named), np.int64)
    numbers = values.number_field(field.take(np.flatnonzero(named)))
    groups[named] = np.argsort(values.sorted_numbers())[numbers]
    ungrouped = int((~named).sum())
    groups[~named] = len(values) + np.arange(ungrouped)
    return groups, ungrouped


def _fingerprints(vectors: Floats) -> Array:
    """A 64-bit multilinear hash of each row, so that twins can be counted without holding every vector."""
    words = (vectors + 0.0).view(np.uint32)  # The sum turns -0.0 into 0.0.
    factors = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64)
    return np.asarray(words @ factors)
