"""Scores for every k and way of voting at once. A scorer is given the neighbour lists of one scale, fold by fold."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from knnd.learning import metrics, voting
from knnd.learning.splits import Fold
from knnd.learning.truth import KnownClasses, KnownValues
from knnd.model.arrays import Floats, Ints
from knnd.model.predictions import ClassScore, Confusion, Scoring, TargetScore
from knnd.model.settings import ClassWeight, Weights
from knnd.store.protocol import Found

CONFUSION_CLASSES = 1_000

# A fold's scored points in their order, a few at a time, with their neighbours.
Slices = Generator[tuple[Ints, Found], None, None]


class Grid(NamedTuple):
    """The settings that one search scores. Scores come as [way, k]."""

    targets: tuple[str, ...]
    scoring: Scoring
    ways: Sequence[tuple[ClassWeight | None, Weights]]
    ks: Ints  # Ascending.


class Details(NamedTuple):
    """More about one setting than its score."""

    baseline: float
    confusion: Confusion | None = None
    per_class: list[ClassScore] | None = None
    per_target: list[TargetScore] | None = None


class ClassScorer:
    """Scores classification."""

    def __init__(self, grid: Grid, known: KnownClasses) -> None:
        self._grid, self._known, self._count = grid, known, len(known.classes)
        self._sizes = np.bincount(known.stored, minlength=self._count)
        self._folds: list[tuple[Ints, Ints]] = []  # The truth, and winners[way, point, k].

    def score(self, fold: Fold, slices: Slices) -> Floats:
        [target], scoring, ways, ks = self._grid
        count, truth, done = self._count, self._known.truth[fold.scored], 0
        visible = np.maximum(self._sizes - np.bincount(self._known.stored[fold.hidden], minlength=count), 1.0)
        # The winners are kept until the best setting is known.
        winners = np.empty((len(ways), len(truth), len(ks)), np.min_scalar_type(-count))
        shares = np.empty((*winners.shape, count if scoring == "roc_auc" else 0))
        for scored, found in slices:
            numbers = self._known.classes.number_field(found.points.fields[target])
            rows, done = slice(done, done + len(scored)), done + len(scored)
            for way, (class_weight, weights) in enumerate(ways):
                sizes = visible if class_weight == "balanced" else None
                winners[way, rows] = voting.elect(found, weights, numbers, count, ks, sizes).winners
                if scoring == "roc_auc":
                    shares[way, rows] = voting.tally_by_k(found, weights, numbers, count, ks, sizes)
        self._folds.append((truth, winners))
        if scoring == "roc_auc":
            return np.array([metrics.roc_auc(truth, table) for table in shares])
        return np.array([metrics.of_winners(scoring, truth, table, count) for table in winners])

    def details(self, way: int, column: int) -> Details:
        truth = np.concatenate([truth for truth, _ in self._folds])
        predicted = np.concatenate([winners[way, :, column] for _, winners in self._folds])
        order = self._known.classes.sorted_numbers()
        baseline = self._baseline(order[self._sizes[order].argmax()])
        shown = order[np.isin(order, truth) | np.isin(order, predicted)]
        size = len(shown)
        if size > CONFUSION_CLASSES:
            return Details(baseline)
        place = np.empty(len(order), np.int64)
        place[shown] = np.arange(size)
        matrix = np.bincount(place[truth] * size + place[predicted], minlength=size * size).reshape(size, size)
        every_label = self._known.classes.labels
        labels = [every_label[number] for number in shown]
        counts = zip(labels, matrix.diagonal().tolist(), matrix.sum(1).tolist(), matrix.sum(0).tolist(), strict=True)
        per_class = [
            ClassScore(label=label, count=actual, precision=hits / max(claimed, 1), recall=hits / max(actual, 1))
            for label, hits, actual, claimed in counts
        ]
        return Details(baseline, Confusion.model_construct(labels=labels, matrix=matrix.tolist()), per_class)

    def _baseline(self, commonest: int) -> float:
        if (scoring := self._grid.scoring) == "roc_auc":
            return 0.5
        guesses = ((truth, np.full((len(truth), 1), commonest)) for truth, _ in self._folds)
        return float(np.mean([metrics.of_winners(scoring, truth, guess, self._count) for truth, guess in guesses]))


class ValueScorer:
    """Scores regression. The score of several targets is the mean of theirs."""

    def __init__(self, grid: Grid, known: list[KnownValues]) -> None:
        self._grid, self._known = grid, known
        self._scores: list[Floats] = []  # For each fold, [target, way, k].
        self._baselines: list[Floats] = []  # For each fold, [target].

    def score(self, fold: Fold, slices: Slices) -> Floats:
        targets, scoring, ways, ks = self._grid
        losses = np.zeros((len(targets), len(ways), len(ks)))
        for scored, found in slices:
            for target, known, table in zip(targets, self._known, losses, strict=True):
                for way, (_, weights) in enumerate(ways):
                    means = voting.average(found, weights, target, ks)
                    table[way] += metrics.loss(scoring, means / known.unit - known.truth[scored, None])
        scores, baselines = [], []
        for known, table in zip(self._known, losses, strict=True):
            truth = known.truth[fold.scored]
            scores.append(metrics.of_loss(scoring, table, truth, known.unit))
            guessed = metrics.loss(scoring, known.stored.mean() - truth[:, None])
            baselines.append(metrics.of_loss(scoring, guessed, truth, known.unit)[0])
        self._scores.append(np.array(scores))
        self._baselines.append(np.array(baselines))
        return np.asarray(np.mean(scores, axis=0))

    def details(self, way: int, column: int) -> Details:
        scores, baselines = np.mean(self._scores, axis=0)[:, way, column], np.mean(self._baselines, axis=0)
        if self._grid.scoring == "r2":
            baselines[np.abs(baselines) < 1e-12] = 0  # It is 0 but for rounding, and would be shown as -0.
        per_target = [
            TargetScore(target=target, score=score, baseline=baseline)
            for target, score, baseline in zip(self._grid.targets, scores.tolist(), baselines.tolist(), strict=True)
        ]
        return Details(float(baselines.mean()), per_target=per_target if len(per_target) > 1 else None)
