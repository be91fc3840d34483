"""Which points an evaluation scores, and which it hides from them. Points are positions in the population."""

from typing import NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model.arrays import Ints
from knnd.resources import cancellation

_NOBODY = np.empty(0, np.int64)
# Hiding a group costs as much as finding so many neighbours, and one more for every so many points.
_HIDING_NEIGHBORS, _POINTS_PER_NEIGHBOR = 2_000, 16


class Search(NamedTuple):
    """Points whose neighbours are found together."""

    scored: Ints  # Positions in the population, or in the held-out set.
    hidden: Ints = _NOBODY  # Ascending.
    spare: int = 0  # At most so many neighbours are of the query's own group, and have to be dropped.


class Fold(NamedTuple):
    """The points that get one score."""

    searches: list[Search]
    hidden: Ints = _NOBODY  # From all of them.

    @property
    def scored(self) -> Ints:
        return np.concatenate([search.scored for search in self.searches])


def one_fold(count: int, sample: int, seed: int) -> Fold:
    """For leave-one-out and for a held-out set, where nothing more is hidden."""
    return Fold([Search(np.arange(count) if count <= sample else np.sort(_shuffled(count, seed)[:sample]))])


def leave_groups_out(groups: Ints, sample: int, seed: int) -> Fold:
    """Each point sees all but its own group.

    Hiding a group costs a pass over the points, so only large ones are hidden. The others are searched past.
    """
    scored, sizes = one_fold(len(groups), sample, seed).scored, np.bincount(groups)
    if len(sizes) < 2:
        raise InvalidInputError("all points are of one group; this evaluation needs at least 2")
    own, searches = groups[scored], []
    is_large = sizes * np.bincount(own, minlength=len(sizes)) > _HIDING_NEIGHBORS + len(groups) / _POINTS_PER_NEIGHBOR
    for group in np.unique(own[is_large[own]]):
        searches.append(Search(scored[own == group], np.flatnonzero(groups == group)))
    scored = scored[~is_large[own]]
    others = sizes[groups[scored]] - 1
    magnitudes = np.frexp(others)[1]
    for magnitude in np.unique(magnitudes):
        alike = magnitudes == magnitude
        searches.append(Search(scored[alike], spare=int(others[alike].max())))
    return Fold(searches)


def k_folds(count: int, folds: int, groups: Ints | None, classes: Ints | None, sample: int, seed: int) -> list[Fold]:
    """Shuffled folds that keep `groups` whole and the shares of `classes`, each with its part of the sample."""
    if groups is not None and (group_count := int(groups.max()) + 1) < folds:
        raise InvalidInputError(f"there are {group_count} groups; {folds} folds need at least {folds}")
    if classes is None:
        fold_of = _plain(count, folds, seed) if groups is None else _plain(group_count, folds, seed)[groups]
    else:
        fold_of = _stratified(classes, folds, seed) if groups is None else _balanced(groups, classes, folds, seed)
    order, made = _shuffled(count, seed), []
    for number in range(folds):
        part = order[fold_of[order] == number]
        quota = count if count <= sample else (sample + folds - 1 - number) // folds
        hidden = np.sort(part)
        made.append(Fold([Search(np.sort(part[:quota]), hidden)], hidden))
    return made


def _plain(count: int, folds: int, seed: int) -> Ints:
    """The fold of each point under scikit-learn's `KFold`, or of each group under its `GroupKFold`."""
    fold_of = np.empty(count, np.int64)
    for number, part in enumerate(np.array_split(_shuffled(count, seed), folds)):
        fold_of[part] = number
    return fold_of


def _stratified(classes: Ints, folds: int, seed: int) -> Ints:
    """The fold of each point under scikit-learn's `StratifiedKFold`: class after class is dealt out like cards."""
    random, fold_of, dealt = np.random.RandomState(seed), np.empty(len(classes), np.int64), 0
    for members in sorted(_members(classes), key=lambda members: int(members[0])):
        fold_of[members] = random.permutation(np.sort(np.arange(dealt, dealt + len(members)) % folds))
        dealt += len(members)
    return fold_of


def _balanced(groups: Ints, classes: Ints, folds: int, seed: int) -> Ints:
    """The fold of each point, when each group, the largest first, joins the fold that has least of its classes."""
    shares, members = 1 / np.bincount(classes)[classes], _members(groups)
    loads, sizes = np.zeros((classes.max() + 1, folds)), np.zeros(folds)
    fold_of = np.empty(len(groups), np.int64)
    for points in sorted((members[group] for group in _shuffled(len(members), seed)), key=len, reverse=True):
        cancellation.check()
        fold_of[points] = fold = np.lexsort((sizes, shares[points] @ loads[classes[points]]))[0]
        np.add.at(loads[:, fold], classes[points], shares[points])
        sizes[fold] += len(points)
    return fold_of


def _members(numbers: Ints) -> list[Ints]:
    """For each number that occurs, its positions, ascending."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _shuffled(count: int, seed: int) -> Ints:
    return np.random.RandomState(seed).permutation(count)
