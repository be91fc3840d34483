"""Choosing k, weighting and scale: one search for each scale, at the largest k, scores all the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.learning import splits
from knnd.learning.classes import Classes, Label
from knnd.learning.prediction import CLASSIFY, REGRESS
from knnd.learning.scoring import Accuracy, Grid, RSquared
from knnd.learning.splits import Fold, Population
from knnd.model.arrays import Floats, Ints
from knnd.model.predictions import DEFAULT_SAMPLE, Evaluate, Evaluation, Method, Score, TaskName
from knnd.model.settings import LP_METRICS, Changes, ScaleName, Settings, Weights
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.store import reads, scaling
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns
from knnd.store.protocol import Found, View

Scale = ScaleName | list[float]

DEFAULT_LARGEST_K = 30
PREDICTIONS_PER_SCALE = 200_000_000
_NEIGHBORS_PER_SEARCH = 500_000


@dataclass(frozen=True)
class Experiment:
    """A request to evaluate, with its filter and its held-out set read, and its defaults filled in."""

    request: Evaluate
    where: Filter | None = None
    vectors: Floats | None = None  # The held-out set, with `labels`.
    labels: Sequence[Label] = ()

    @property
    def target(self) -> str:
        return self.request.target or "label"

    @property
    def seed(self) -> int:
        return self.request.seed or 0

    @property
    def sample(self) -> int:
        return self.request.sample or DEFAULT_SAMPLE


class _Trial(NamedTuple):
    """What stays the same from one scale to the next."""

    grid: Grid
    folds: list[Fold]
    population: Population
    eligible: Filter | None
    held_out: Floats | None

    def search(self, view: View, fold: Fold, scored: Ints) -> Found:
        return reads.neighbors(
            view,
            vectors=None if self.held_out is None else self.held_out[scored],
            ids=self.population.ids.take(scored) if self.held_out is None else None,
            request=SearchParams(k=min(int(self.grid.ks[-1]), len(self.population.ages)), exact=True),
            where=all_of(self.eligible, fold.visible),
            columns=Columns(fields=(self.grid.target,)),
        )


def evaluate(view: View, experiment: Experiment) -> Evaluation:
    """Score every combination. Of equal scores the first is best: the order is by scale, weighting and k."""
    scales = _scales(view.state.settings, experiment)
    task = experiment.request.task or _infer_task(view, experiment)
    trial = _prepare(view, experiment, task)
    new_scorer = _scorers(experiment, task, trial)
    results: list[Score] = []
    best, confusion = None, None
    for scale in scales:
        cancellation.check()
        scorer = new_scorer()
        scores = _score(_rescaled(view, scale), trial, scorer)
        table = [
            [
                Score(k=k, weights=weights, scale=scale, score=score)
                for k, score in zip(trial.grid.ks.tolist(), row, strict=True)
            ]
            for weights, row in zip(trial.grid.weights, scores.tolist(), strict=True)
        ]
        results += [result for row in table for result in row]
        weighting, column = divmod(int(scores.argmax()), scores.shape[1])
        if best is None or table[weighting][column].score > best.score:
            best, confusion = table[weighting][column], scorer.confusion(weighting, column)
    assert best is not None
    method: Method = (
        "held-out" if trial.held_out is not None else "folds" if experiment.request.folds else "leave-one-out"
    )
    evaluated = sum(len(fold.scored) for fold in trial.folds)
    twins = splits.count_twins(trial.population, trial.folds, trial.held_out)
    return Evaluation(
        task=task,
        method=method,
        results=results,
        best=best,
        evaluated=evaluated,
        duplicates=twins,
        confusion=confusion,
        applied=False,
    )


def _score(view: View, trial: _Trial, scorer: Accuracy | RSquared) -> Floats:
    """The mean of the folds' scores, as [weighting, k]."""
    step = max(1, _NEIGHBORS_PER_SEARCH // int(trial.grid.ks[-1]))
    scores = []
    for fold in trial.folds:
        slices = np.split(fold.scored, range(step, len(fold.scored), step))
        losses = np.sum([_losses(view, trial, scorer, fold, scored) for scored in slices], axis=0)
        scores.append(scorer.score(losses, fold.scored))
    return np.asarray(np.mean(scores, axis=0))


def _losses(view: View, trial: _Trial, scorer: Accuracy | RSquared, fold: Fold, scored: Ints) -> Floats:
    cancellation.check()
    with reservation.temporary():
        return scorer.losses(trial.search(view, fold, scored), scored)


def _rescaled(view: View, scale: Scale) -> View:
    divisors = None
    if isinstance(scale, list):
        scaling.check_in_range(replace(view.space, divisors=tuple(scale)), scaling.stored_vectors(view))
        divisors = scale
    elif scale != "none":
        divisors = scaling.fit_divisors(scaling.stored_vectors(view), scale)
    return view if divisors == view.state.settings.divisors else view.rescaled(divisors)


def _scales(settings: Settings, experiment: Experiment) -> Sequence[Scale]:
    for scale in experiment.request.scale or ():
        settings.changed(Changes(scale=scale))  # Refuses what the index could not be set to.
    if experiment.request.scale:
        return experiment.request.scale
    if settings.metric not in LP_METRICS:
        return ["none"]
    return [settings.scale, *get_args(ScaleName)] if isinstance(settings.scale, list) else get_args(ScaleName)


def _weightings(settings: Settings, experiment: Experiment) -> Sequence[Weights]:
    for weights in experiment.request.weights or ():
        settings.changed(Changes(weights=weights))
    return list(
        dict.fromkeys(experiment.request.weights or (["uniform"] if settings.metric == "dot" else get_args(Weights)))
    )


def _infer_task(view: View, experiment: Experiment) -> TaskName:
    target = experiment.target
    for points in view.chunks(Columns(fields=(target,)), REGRESS.eligible([target], experiment.where)):
        cancellation.check()
        field = points.fields[target]
        numbers = field.numbers.take(field.codes)
        if (numbers != np.trunc(numbers)).any():
            return "regress"
    return "classify"


def _prepare(view: View, experiment: Experiment, task_name: TaskName) -> _Trial:
    weightings = _weightings(view.state.settings, experiment)
    task = CLASSIFY if task_name == "classify" else REGRESS
    task.require(view, [experiment.target])
    eligible = task.eligible([experiment.target], experiment.where)
    count = view.count(eligible)
    _check_sizes(experiment, task_name, count)
    population = splits.read_population(view, experiment.target, eligible)
    held_out = None if experiment.vectors is None else view.space.checked(experiment.vectors)
    if held_out is not None:
        folds, visible = splits.one_fold(len(held_out), experiment.sample, experiment.seed), count
    elif experiment.request.folds:
        folds = splits.k_folds(population, experiment.request.folds, experiment.sample, experiment.seed)
        visible = count * (experiment.request.folds - 1) // experiment.request.folds
    else:
        folds, visible = splits.one_fold(count, experiment.sample, experiment.seed), count - 1
    ks = np.unique(np.array(experiment.request.k or range(1, min(DEFAULT_LARGEST_K, visible) + 1), np.int64))
    if sum(len(fold.scored) for fold in folds) * len(ks) * len(weightings) > PREDICTIONS_PER_SCALE:
        raise InvalidInputError(
            f"this would make over {PREDICTIONS_PER_SCALE:,} predictions for each scale; "
            "try fewer values of k or a smaller sample"
        )
    return _Trial(Grid(experiment.target, weightings, ks), folds, population, eligible, held_out)


def _check_sizes(experiment: Experiment, task: TaskName, count: int) -> None:
    held_out = experiment.vectors
    if held_out is not None and experiment.request.folds:
        raise InvalidInputError("give folds, or a held-out set as vectors and labels, but not both")
    if (size := 0 if held_out is None else len(held_out)) != len(experiment.labels):
        raise InvalidInputError(f"the held-out set has {size} vectors and {len(experiment.labels)} labels")
    for position, label in enumerate(experiment.labels):
        if label is None or (isinstance(label, int) and not -(2**63) <= label < 2**64):
            raise InvalidInputError((Place("labels", position), " is null, or an integer beyond 64 bits"))
    if count < (least := 2 if held_out is None else 1):
        raise InvalidInputError(f"{count} points match and have the target; this evaluation needs at least {least}")
    scored = min(experiment.sample, count if held_out is None else size)
    needed = (experiment.request.folds or 1) * (2 if task == "regress" else 1)  # One point has no R squared.
    if scored < needed:
        raise InvalidInputError(f"{scored} points would be scored; this evaluation needs at least {needed}")


def _scorers(experiment: Experiment, task: TaskName, trial: _Trial) -> Callable[[], Accuracy | RSquared]:
    stored, given = trial.population.targets, experiment.labels
    if task == "classify":
        classes = Classes()
        truth = classes.number(given) if given else classes.number_field(stored)
        return lambda: Accuracy(trial.grid, classes, truth)
    for position, label in enumerate(given):
        if isinstance(label, str | bool):
            raise InvalidInputError((Place("labels", position), " is not a number, and the task is regress"))
    known = stored.numbers.take(stored.codes)
    values = np.array(given, float) if given else known
    return lambda: RSquared(trial.grid, values, float(max(np.abs(known).max(), np.abs(values).max())))
