"""Scores for every k and weighting at once. A scorer is fed the neighbour lists of one scale, a slice at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnd.learning import voting
from knnd.learning.classes import Classes
from knnd.model.arrays import Floats, Ints
from knnd.model.predictions import Confusion
from knnd.model.settings import Weights
from knnd.store.protocol import Found

CONFUSION_CLASSES = 1_000
_WORST_SCORE = 1e300  # In magnitude. JSON has no infinity.


class Grid(NamedTuple):
    """The settings that one search scores."""

    target: str
    weights: Sequence[Weights]
    ks: Ints  # Ascending.


class Accuracy:
    """Scores classification by the share of right answers."""

    def __init__(self, grid: Grid, classes: Classes, truth: Ints) -> None:
        self._grid, self._classes, self._truth = grid, classes, truth
        self._answers: list[tuple[Ints, list[Ints]]] = []

    def losses(self, found: Found, scored: Ints) -> Floats:
        """The wrong answers among these points, as [weighting, k]."""
        target, weightings, ks = self._grid
        numbers = self._classes.number_field(found.points.fields[target])
        count, truth = len(self._classes), self._truth[scored]
        narrow = np.min_scalar_type(-count)  # The winners are kept until the best setting is known.
        winners = [voting.elect(found, weights, numbers, count, ks).winners.astype(narrow) for weights in weightings]
        self._answers.append((truth, winners))
        return np.array([(table != truth[:, None]).sum(axis=0) for table in winners], float)

    def score(self, losses: Floats, scored: Ints) -> Floats:
        return (len(scored) - losses) / len(scored)

    def confusion(self, weighting: int, column: int) -> Confusion | None:
        truth = np.concatenate([truth for truth, _ in self._answers])
        predicted = np.concatenate([winners[weighting][:, column] for _, winners in self._answers])
        order = self._classes.sorted_numbers()
        shown = order[np.isin(order, truth) | np.isin(order, predicted)]
        size = len(shown)
        if size > CONFUSION_CLASSES:
            return None
        place = np.empty(len(order), np.int64)
        place[shown] = np.arange(size)
        matrix = np.bincount(place[truth] * size + place[predicted], minlength=size * size).reshape(size, size)
        labels = self._classes.labels
        return Confusion.model_construct(labels=[labels[number] for number in shown], matrix=matrix.tolist())


class RSquared:
    """Scores regression by the share of the variance that it explains."""

    def __init__(self, grid: Grid, truth: Floats, largest: float) -> None:
        self._unit = largest or 1.0  # In this unit no square overflows.
        self._grid, self._truth = grid, truth / self._unit

    def losses(self, found: Found, scored: Ints) -> Floats:
        """The squared errors of these points, as [weighting, k]."""
        target, weightings, ks = self._grid
        truth = self._truth[scored, None]
        errors = (voting.average(found, weights, target, ks) / self._unit - truth for weights in weightings)
        return np.array([np.einsum("ij,ij->j", error, error) for error in errors])

    def score(self, losses: Floats, scored: Ints) -> Floats:
        truth = self._truth[scored]
        spread = truth.var() * len(truth)
        if truth.min() == truth.max() or not spread:
            return np.isclose(losses, 0, atol=1e-24).astype(float)  # As in scikit-learn: 1 if perfect, else 0.
        return np.asarray(1 - losses / np.maximum(spread, losses / _WORST_SCORE))

    def confusion(self, weighting: int, column: int) -> None:
        return None
