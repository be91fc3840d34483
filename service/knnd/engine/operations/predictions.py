"""Classification, regression, and choosing their settings."""

import math
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from knnd.engine import answers, inputs, records
from knnd.engine.answers import Answer, Winners
from knnd.engine.operations.searches import SearchPlan
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError
from knnd.learning import census, evaluation, prediction
from knnd.learning.census import Census
from knnd.learning.experiment import Experiment
from knnd.learning.prediction import CLASSIFY, REGRESS, Task
from knnd.model.predictions import Classify, ClassifyBatch, Evaluate, Regress, RegressBatch
from knnd.model.settings import Changes
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import Found, State

Asked = TypeVar("Asked", bound=Classify | ClassifyBatch | Regress | RegressBatch)
Voted = TypeVar("Voted", bound=Classify | ClassifyBatch)

_VALUES_PER_NEIGHBOR = 4  # With several targets, an answer may hold so many values for each neighbour of the limit.


class PredictionPlan(SearchPlan[Asked]):
    """A search among the points that have the target."""

    task: Task

    def __init__(self, target: Target, request: Asked) -> None:
        super().__init__(target, request)
        settings = self.view.state.settings
        self.targets = _targets(request.target, self.view.state)
        self.weights = request.weights or settings.weights
        if settings.metric == "dot":
            settings.changed(Changes(weights=self.weights))  # Refuses distance weights.
        targets, most = len(self.targets), _VALUES_PER_NEIGHBOR * self.search.limit
        if targets > 1 and self.queries * (self.search.k or 1) * targets > most:
            problem = "too many values for so many targets; send fewer queries at a time"
            raise InvalidInputError(problem, "too_many_results")

    @property
    def eligible(self) -> Filter | None:
        return self.task.eligible(self.targets, self.where)

    def columns(self, k: int | None) -> Columns:
        if not isinstance(request := self.request, (Classify, Regress)):
            return Columns(fields=self.targets)
        return answers.neighbor_columns(self.view, k and k * self.queries, request.include, self.targets)

    def find(self, search: SearchParams) -> Found:
        found = super().find(search)
        if not len(found.distances):
            self.task.require(self.view, self.targets)
        return found


class VotePlan(PredictionPlan[Voted]):
    """A prediction by vote, in which rare classes may count for more."""

    task = CLASSIFY

    @property
    def is_balanced(self) -> bool:
        return (self.request.class_weight or self.view.state.settings.class_weight) == "balanced"

    def balance(self) -> Census | None:
        return census.for_balancing(self.view, self.targets[0], self.eligible) if self.is_balanced else None

    def cost(self) -> float:
        if self.is_balanced and not census.is_at_hand(self.view, self.targets[0], self.eligible):
            return math.inf
        return super().cost()


class ClassifyPlan(VotePlan[Classify]):
    """The vote of one query's neighbours."""

    def answers(self, found: Found) -> list[Answer]:
        rankings = prediction.rank_labels(found, self.targets[0], self.weights, self.balance())
        lists = answers.neighbor_lists(self.view, found, self.request.include)
        return [
            {
                "label": ranking[0]["label"] if ranking else None,
                "probabilities": ranking,
                "neighbors": neighbors,
                "exact": found.exact,
            }
            for ranking, neighbors in zip(rankings, lists, strict=True)
        ]


class ClassifyBatchPlan(VotePlan[ClassifyBatch]):
    """The winner of each query's vote."""

    is_single = False

    def cost(self) -> float:
        return math.inf if self.request.include else super().cost()  # Listing the classes reads every point.

    def answers(self, found: Found) -> list[Answer]:
        [target], every_class = self.targets, None
        if self.request.include:
            most = self.search.limit // max(1, self.queries)
            every_class = prediction.every_class(self.view, target, self.eligible, most)
        classes, winners, confidence, probabilities = prediction.classify(
            found, target, self.weights, every_class, self.balance()
        )
        labels = classes.field(np.arange(len(classes)))
        extra = {} if probabilities is None else {"classes": labels, "probabilities": probabilities}
        return [{"labels": Winners(winners, labels), "confidence": confidence, **extra, "exact": found.exact}]


class RegressPlan(PredictionPlan[Regress]):
    """The mean of one query's neighbours."""

    task = REGRESS

    def answers(self, found: Found) -> list[Answer]:
        means, as_lists = prediction.regress(found, self.targets, self.weights), isinstance(self.request.target, list)
        values = (None if math.isnan(row[0]) else row if as_lists else row[0] for row in means.tolist())
        lists = answers.neighbor_lists(self.view, found, self.request.include)
        return [
            {"value": value, "neighbors": neighbors, "exact": found.exact}
            for value, neighbors in zip(values, lists, strict=True)
        ]


class RegressBatchPlan(PredictionPlan[RegressBatch]):
    """The mean of each query's neighbours."""

    task, is_single = REGRESS, False

    def answers(self, found: Found) -> list[Answer]:
        means = prediction.regress(found, self.targets, self.weights)
        return [{"values": means if isinstance(self.request.target, list) else means[:, 0], "exact": found.exact}]


def evaluate(target: Target, request: Evaluate) -> Answer:
    index = target.index
    view = index.view
    with records.errors_as_given(request):
        outcome = evaluation.evaluate(view, _experiment(request, view.state))
    if request.apply:
        cancellation.check()
        index.configure(Changes(**outcome.best.model_dump(exclude={"score"})))
    return outcome.model_dump(exclude_unset=True) | {"applied": request.writes}


def _targets(target: str | list[str] | None, state: State) -> tuple[str, ...]:
    if target is None:
        return ("label",)
    return tuple(inputs.field(name, state) for name in (target if isinstance(target, list) else [target]))


def _experiment(request: Evaluate, state: State) -> Experiment:
    targets, is_list = _targets(request.target, state), isinstance(request.target, list)
    vectors = None if request.vectors is None and request.records is None else records.vectors_of(request, state)
    named: dict[str, Any] = {
        "target": request.target and (list(targets) if is_list else targets[0]),
        "group": request.group and inputs.field(request.group, state),
    }
    if request.records is not None and request.labels is None:
        named["labels"] = [row if is_list else row[0] for row in records.targets(request.records, targets, state)]
    request = request.model_copy(update=named)
    labels = () if request.labels is None else _held_out_labels(request)
    return Experiment(request, inputs.where(request.filter, state), vectors, labels)


def _held_out_labels(request: Evaluate) -> list[Any]:
    """A label for each vector or, for a list of targets, whatever stands for each row. The evaluation checks those."""
    labels: Any = request.labels
    if isinstance(request.target, list) and isinstance(labels, list | inputs.SlicedList):
        return labels if isinstance(labels, list) else list(chain.from_iterable(labels.converted(list)))
    return inputs.labels(labels)
