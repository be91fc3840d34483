"""Choosing the settings of predictions: one search for each scale, at the largest k, scores all the rest."""

from contextlib import closing
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning import census, metrics, notes, splits
from knnd.learning.experiment import Experiment, Scale
from knnd.learning.population import Population, read_population
from knnd.learning.prediction import CLASSIFY, REGRESS
from knnd.learning.scoring import ClassScorer, Grid, Slices, ValueScorer
from knnd.learning.splits import Fold
from knnd.learning.tasks import suited_task
from knnd.learning.truth import KnownClasses, KnownValues, known_classes, known_values
from knnd.model.arrays import Floats, Ints
from knnd.model.predictions import Evaluation, Score, TaskName
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.store import reads, scaling
from knnd.store.filters.conditions import ExcludingAges, Filter
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns
from knnd.store.protocol import Found, View

DEFAULT_LARGEST_K = 30
PREDICTIONS_PER_SCALE = 200_000_000
_NEIGHBORS_PER_SEARCH = 500_000


class _Trial(NamedTuple):
    """What stays the same from one scale to the next."""

    grid: Grid
    folds: list[Fold]
    population: Population
    known: KnownClasses | list[KnownValues]
    eligible: Filter | None
    held_out: Floats | None
    visible: int  # The fewest points that any scored point sees.

    def scorer(self) -> ClassScorer | ValueScorer:
        known = self.known
        return ClassScorer(self.grid, known) if isinstance(known, KnownClasses) else ValueScorer(self.grid, known)

    def neighbors(self, view: View, fold: Fold) -> Slices:
        ages, k = self.population.ages, int(self.grid.ks[-1])
        for points, hidden, spare in fold.searches:
            where = all_of(self.eligible, ExcludingAges(ages[hidden]) if len(hidden) else None)
            step = max(1, _NEIGHBORS_PER_SEARCH // (k + spare))
            for scored in np.split(points, range(step, len(points), step)):
                cancellation.check()
                with reservation.temporary():
                    found = reads.neighbors(
                        view,
                        vectors=None if self.held_out is None else self.held_out[scored],
                        ids=self.population.ids.take(scored) if self.held_out is None else None,
                        request=SearchParams(k=min(k + spare, len(ages)), exact=True),
                        where=where,
                        columns=Columns(fields=self.grid.targets),
                    )
                    yield scored, self._of_other_groups(found, scored) if spare else found

    def _of_other_groups(self, found: Found, scored: Ints) -> Found:
        groups = self.population.groups
        assert groups is not None
        own = np.repeat(groups[scored], np.diff(found.offsets))
        kept = np.flatnonzero(groups[self.population.ages.searchsorted(found.points.ages)] != own)
        return found.take(kept.searchsorted(found.offsets), kept)


def evaluate(view: View, experiment: Experiment) -> Evaluation:
    """Score every combination. Of equal scores the first is best: the order is by scale, way of voting and k."""
    scales = experiment.scales(view.state.settings)
    task = experiment.stated_task() or suited_task(view, experiment.targets[0], experiment.where)
    trial = _prepare(view, experiment, task)
    grid, merit = trial.grid, metrics.merit(trial.grid.scoring)
    results: list[Score] = []
    best, details = None, None
    for scale in scales:
        cancellation.check()
        scorer, rescaled = trial.scorer(), _rescaled(view, scale)
        scores = np.mean([_score(scorer, trial, rescaled, fold) for fold in trial.folds], axis=0)
        listed = _listed(grid, scale, scores)
        results += listed
        leader = int((merit * scores).argmax())
        if best is None or merit * listed[leader].score > merit * best.score:
            best, details = listed[leader], scorer.details(*divmod(leader, len(grid.ks)))
    assert best is not None and details is not None
    scored, population = np.concatenate([fold.scored for fold in trial.folds]), trial.population
    outcome = Evaluation(
        task=task,
        target=experiment.request.target or "label",
        scoring=grid.scoring,
        method=experiment.method,
        results=results,
        best=best,
        evaluated=len(scored),
        duplicates=population.count_twins(scored, trial.held_out),
        **details._asdict(),
        notes=[],
        applied=False,
    )
    outcome.notes += notes.on_scores(outcome, trial.visible)
    outcome.notes += notes.on_classes(trial.known) if isinstance(trial.known, KnownClasses) else ()
    outcome.notes += notes.on_points(view.count(experiment.where) - len(population.ages), population.ungrouped)
    return outcome


def _score(scorer: ClassScorer | ValueScorer, trial: _Trial, view: View, fold: Fold) -> Floats:
    with closing(trial.neighbors(view, fold)) as slices:  # So that a slice's memory is given back after an error too.
        return scorer.score(fold, slices)


def _listed(grid: Grid, scale: Scale, scores: Floats) -> list[Score]:
    listed = []
    for ((class_weight, weights), k), score in zip(product(grid.ways, grid.ks.tolist()), scores.flat, strict=True):
        shown: dict[str, Any] = {"class_weight": class_weight} if class_weight else {}
        listed.append(Score(k=k, weights=weights, scale=scale, score=score, **shown))
    return listed


def _rescaled(view: View, scale: Scale) -> View:
    divisors = scaling.divisors_for(view, scale)
    return view if divisors == view.state.settings.divisors else view.rescaled(divisors)


def _prepare(view: View, experiment: Experiment, task_name: TaskName) -> _Trial:
    settings, request, targets = view.state.settings, experiment.request, experiment.targets
    ways = list(product(experiment.class_weights(settings, task_name), experiment.weightings(settings)))
    scoring = request.scoring or ("accuracy" if task_name == "classify" else "r2")
    task = CLASSIFY if task_name == "classify" else REGRESS
    task.require(view, targets)
    eligible = task.eligible(targets, experiment.where)
    count, per_fold = view.count(eligible), 2 if scoring == "r2" else 1  # One point has no R squared.
    _check_sizes(experiment, count, per_fold)
    population = read_population(view, targets, request.group, eligible)
    known: KnownClasses | list[KnownValues]
    if task is CLASSIFY:
        known = known_classes(population.targets[0], experiment.labels)
    else:
        known = known_values(population.targets, experiment.labels)
    folds, visible = _split(experiment, population, known.stored if isinstance(known, KnownClasses) else None)
    if min(len(fold.scored) for fold in folds) < per_fold:
        raise InvalidInputError("a fold has only one point, which has no R squared; ask for fewer folds")
    ks = np.unique(np.array(request.k or range(1, min(DEFAULT_LARGEST_K, visible) + 1), np.int64))
    grid = Grid(targets, scoring, ways, ks)
    _admit(grid, folds, len(known.classes) if isinstance(known, KnownClasses) else 0)
    held_out = None if experiment.vectors is None else view.space.checked(experiment.vectors)
    return _Trial(grid, folds, population, known, eligible, held_out, visible)


def _split(experiment: Experiment, population: Population, classes: Ints | None) -> tuple[list[Fold], int]:
    """The folds, and the fewest points that any scored point sees."""
    count, groups, drawn = len(population.ages), population.groups, (experiment.sample, experiment.seed)
    if experiment.vectors is not None:
        return [splits.one_fold(len(experiment.vectors), *drawn)], count
    if experiment.folds:
        folds = splits.k_folds(
            count, experiment.folds, groups, classes if experiment.request.stratified else None, *drawn
        )
        return folds, count - max(len(fold.hidden) for fold in folds)
    if groups is not None:
        return [splits.leave_groups_out(groups, *drawn)], count - int(np.bincount(groups).max())
    return [splits.one_fold(count, *drawn)], count - 1


def _check_sizes(experiment: Experiment, count: int, per_fold: int) -> None:
    held_out = experiment.vectors
    if count < (least := 2 if held_out is None else 1):
        raise InvalidInputError(f"{count} points match and have the target; this evaluation needs at least {least}")
    scored = min(experiment.sample, count if held_out is None else len(held_out))
    if scored < (needed := (experiment.folds or 1) * per_fold):
        raise InvalidInputError(f"{scored} points would be scored; this evaluation needs at least {needed}")


def _admit(grid: Grid, folds: list[Fold], class_count: int) -> None:
    """Refuse an evaluation that is too large, and hold the memory that its scorers keep."""
    if any(class_weight == "balanced" for class_weight, _ in grid.ways):
        census.check_balanceable(class_count)
    sizes, settings = [len(fold.scored) for fold in folds], len(grid.ks) * len(grid.ways)
    shares = class_count if grid.scoring == "roc_auc" else 0
    if sum(sizes) * settings * (shares or len(grid.targets)) > PREDICTIONS_PER_SCALE:
        raise InvalidInputError(
            f"this would make over {PREDICTIONS_PER_SCALE:,} predictions for each scale; "
            "try fewer values of k or a smaller sample"
        )
    if class_count:
        winner_bytes = np.min_scalar_type(-class_count).itemsize
        share_bytes = 8 * shares * max(sizes) * (settings + len(grid.ks))
        reservation.hold((winner_bytes + 1) * sum(sizes) * settings + share_bytes)
