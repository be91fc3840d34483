"""Which points an evaluation scores, and which it hides from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Array, Floats, Ints
from knnd.store.filters.conditions import ExcludingAges, Filter
from knnd.store.points import Columns, Field, Ids, concatenate_ids
from knnd.store.protocol import View


class Population(NamedTuple):
    """The points that an evaluation learns from, oldest first, without their vectors."""

    ids: Ids
    ages: Ints
    targets: Field
    fingerprints: Array


class Fold(NamedTuple):
    """The points that are scored together, and those that they may see."""

    scored: Ints  # Positions in the population, or in the held-out set.
    visible: Filter | None = None


def read_population(view: View, target: str, where: Filter | None) -> Population:
    """At least one point matches `where`."""
    parts = [
        Population(points.ids, points.ages, points.fields[target], fingerprints(points.vectors))
        for points in view.chunks(Columns(ids=True, vectors=True, fields=(target,)), where)
    ]
    ids, ages, targets, prints = zip(*parts, strict=True)
    return Population(concatenate_ids(ids), np.concatenate(ages), Field.concatenate(targets), np.concatenate(prints))


def fingerprints(vectors: Floats) -> Array:
    """A 64-bit multilinear hash of each row, so that twins can be counted without holding every vector."""
    words = (vectors + 0.0).view(np.uint32)  # The sum turns -0.0 into 0.0.
    factors = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64)
    return np.asarray(words @ factors)


def count_twins(population: Population, folds: Sequence[Fold], held_out: Floats | None) -> int:
    """How many scored points are identical to another point of the population."""
    scored = np.concatenate([fold.scored for fold in folds])
    known = np.sort(population.fingerprints)
    if held_out is not None:
        return int(np.isin(fingerprints(held_out[scored]), known).sum())
    return int(np.isin(population.fingerprints[scored], known[1:][known[1:] == known[:-1]]).sum())


def one_fold(count: int, sample: int, seed: int) -> list[Fold]:
    """For leave-one-out and for a held-out set, where nothing more is hidden."""
    return [Fold(np.arange(count) if count <= sample else np.sort(_shuffled(count, seed)[:sample]))]


def k_folds(population: Population, folds: int, sample: int, seed: int) -> list[Fold]:
    """The folds of scikit-learn's `KFold(folds, shuffle=True, random_state=seed)`, each with its part of the sample."""
    parts = np.array_split(_shuffled(len(population.ages), seed), folds)
    quotas = [(sample + folds - 1 - number) // folds for number in range(folds)]
    return [
        Fold(np.sort(part[:quota]), ExcludingAges(population.ages[np.sort(part)]))
        for part, quota in zip(parts, quotas, strict=True)
    ]


def _shuffled(count: int, seed: int) -> Ints:
    return np.random.RandomState(seed).permutation(count)
