"""Choosing k, weighting and scale: one search for each scale, at the largest k, scores all the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning import splits
from knnd.learning.classes import Classes, Label
from knnd.learning.prediction import CLASSIFY, REGRESS
from knnd.learning.scoring import Accuracy, Confusion, Grid, RSquared
from knnd.learning.splits import Fold, Population
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import LP_METRICS, Changes, ScaleName, Settings, Weights
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.store import reads, scaling
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns
from knnd.store.protocol import Found, View

TaskName = Literal["classify", "regress"]
Method = Literal["leave-one-out", "folds", "held-out"]
Scale = ScaleName | list[float]

DEFAULT_LARGEST_K = 30
DEFAULT_SAMPLE = 100_000
PREDICTIONS_PER_SCALE = 200_000_000
_NEIGHBORS_PER_SEARCH = 500_000


@dataclass(frozen=True)
class Experiment:
    """What to try, and how. None picks the default."""

    task: TaskName | None = None
    target: str = "label"
    where: Filter | None = None
    ks: Sequence[int] | None = None
    weights: Sequence[Weights] | None = None
    scales: Sequence[Scale] | None = None
    folds: int | None = None
    seed: int = 0
    sample: int = DEFAULT_SAMPLE
    vectors: Floats | None = None  # The held-out set, with `labels`.
    labels: Sequence[Label] = ()


class Result(NamedTuple):
    k: int
    weights: Weights
    scale: Scale
    score: float


class Evaluation(NamedTuple):
    task: TaskName
    method: Method
    results: list[Result]
    best: Result
    evaluated: int
    duplicates: int
    confusion: Confusion | None


class _Trial(NamedTuple):
    """What stays the same from one scale to the next."""

    grid: Grid
    folds: list[Fold]
    population: Population
    candidates: Filter | None
    held_out: Floats | None

    def search(self, view: View, fold: Fold, scored: Ints) -> Found:
        return reads.neighbors(
            view,
            vectors=None if self.held_out is None else self.held_out[scored],
            ids=self.population.ids.take(scored) if self.held_out is None else None,
            request=SearchParams(k=min(int(self.grid.ks[-1]), len(self.population.ages)), exact=True),
            where=all_of(self.candidates, fold.visible),
            columns=Columns(fields=(self.grid.target,)),
        )


def evaluate(view: View, experiment: Experiment) -> Evaluation:
    """Of equal scores the first is best: the order is by scale, then weighting, then k."""
    scales = _scales(view.state.settings, experiment)
    task = experiment.task or _infer_task(view, experiment)
    trial = _prepare(view, experiment, task)
    new_scorer = _scorers(experiment, task, trial)
    results: list[Result] = []
    best, confusion = None, None
    for scale in scales:
        cancellation.check()
        scorer = new_scorer()
        scores = _score(_rescaled(view, scale), trial, scorer)
        table = [
            [Result(k, weights, scale, score) for k, score in zip(trial.grid.ks.tolist(), row, strict=True)]
            for weights, row in zip(trial.grid.weights, scores.tolist(), strict=True)
        ]
        results += [result for row in table for result in row]
        weighting, column = divmod(int(scores.argmax()), scores.shape[1])
        if best is None or table[weighting][column].score > best.score:
            best, confusion = table[weighting][column], scorer.confusion(weighting, column)
    assert best is not None
    method: Method = "held-out" if trial.held_out is not None else "folds" if experiment.folds else "leave-one-out"
    evaluated = sum(len(fold.scored) for fold in trial.folds)
    twins = splits.count_twins(trial.population, trial.folds, trial.held_out)
    return Evaluation(task, method, results, best, evaluated, twins, confusion)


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
    for scale in experiment.scales or ():
        settings.changed(Changes(scale=scale))  # Refuses what the index could not be set to.
    if experiment.scales:
        return experiment.scales
    if settings.metric not in LP_METRICS:
        return ["none"]
    return [settings.scale, *get_args(ScaleName)] if isinstance(settings.scale, list) else get_args(ScaleName)


def _weightings(settings: Settings, experiment: Experiment) -> Sequence[Weights]:
    for weights in experiment.weights or ():
        settings.changed(Changes(weights=weights))
    return list(dict.fromkeys(experiment.weights or (["uniform"] if settings.metric == "dot" else get_args(Weights))))


def _infer_task(view: View, experiment: Experiment) -> TaskName:
    target = experiment.target
    for points in view.chunks(Columns(fields=(target,)), REGRESS.candidates([target], experiment.where)):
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
    candidates = task.candidates([experiment.target], experiment.where)
    count = view.count(candidates)
    _check_sizes(experiment, task_name, count)
    population = splits.read_population(view, experiment.target, candidates)
    held_out = None if experiment.vectors is None else view.space.checked(experiment.vectors)
    if held_out is not None:
        folds, visible = splits.one_fold(len(held_out), experiment.sample, experiment.seed), count
    elif experiment.folds:
        folds = splits.k_folds(population, experiment.folds, experiment.sample, experiment.seed)
        visible = count * (experiment.folds - 1) // experiment.folds
    else:
        folds, visible = splits.one_fold(count, experiment.sample, experiment.seed), count - 1
    ks = np.unique(np.array(experiment.ks or range(1, min(DEFAULT_LARGEST_K, visible) + 1), np.int64))
    if sum(len(fold.scored) for fold in folds) * len(ks) * len(weightings) > PREDICTIONS_PER_SCALE:
        raise InvalidInputError(
            f"this would make over {PREDICTIONS_PER_SCALE:,} predictions for each scale; "
            "try fewer values of k or a smaller sample"
        )
    return _Trial(Grid(experiment.target, weightings, ks), folds, population, candidates, held_out)


def _check_sizes(experiment: Experiment, task: TaskName, count: int) -> None:
    held_out = experiment.vectors
    if held_out is not None and experiment.folds:
        raise InvalidInputError("give folds, or a held-out set as vectors and labels, but not both")
    if (size := 0 if held_out is None else len(held_out)) != len(experiment.labels):
        raise InvalidInputError(f"the held-out set has {size} vectors and {len(experiment.labels)} labels")
    for position, label in enumerate(experiment.labels):
        if label is None or (isinstance(label, int) and not -(2**63) <= label < 2**64):
            raise InvalidInputError(f"labels[{position}] is null, or an integer beyond 64 bits")
    if count < (least := 2 if held_out is None else 1):
        raise InvalidInputError(f"{count} points match and have the target; this evaluation needs at least {least}")
    scored = min(experiment.sample, count if held_out is None else size)
    needed = (experiment.folds or 1) * (2 if task == "regress" else 1)  # One point has no R squared.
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
            raise InvalidInputError(f"labels[{position}] is not a number, and the task is regress")
    known = stored.numbers.take(stored.codes)
    values = np.array(given, float) if given else known
    return lambda: RSquared(trial.grid, values, float(max(np.abs(known).max(), np.abs(values).max())))
