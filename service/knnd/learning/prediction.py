"""Classification and regression."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning import voting
from knnd.learning.classes import Classes, Label
from knnd.model import limits
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Changes, Weights
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.store import reads
from knnd.store.filters.conditions import Filter, HasNumber, HasValue
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns, Ids
from knnd.store.protocol import Found, View


class Task(NamedTuple):
    """What a point's target must hold for the point to be a candidate."""

    condition: Callable[[str], Filter]
    noun: str

    def candidates(self, targets: Sequence[str], where: Filter | None) -> Filter | None:
        return all_of(*map(self.condition, targets), where)

    def require(self, view: View, targets: Sequence[str]) -> None:
        for target in targets:
            if not view.count(self.condition(target)):
                raise InvalidInputError(
                    f'no point has {self.noun} in the metadata field "{target}"; '
                    "write or import labels, or name another field as target",
                    "no_target",
                )


CLASSIFY = Task(HasValue, "a string, number or boolean")
REGRESS = Task(HasNumber, "a number")


class Question(NamedTuple):
    """One of `vectors` and `ids` is set."""

    task: Task
    targets: tuple[str, ...]
    candidates: Filter | None  # From `task.candidates`.
    request: SearchParams
    weights: Weights
    vectors: Floats | None = None
    ids: Ids | None = None


class Ballot(NamedTuple):
    """The neighbours that answer a question."""

    question: Question
    found: Found


class Classified(NamedTuple):
    classes: Classes
    winners: Ints  # Class numbers; -1 without a neighbour.
    confidence: Floats
    probabilities: Floats | None  # [query, class]


def poll(view: View, question: Question, columns: Columns, place: str = "vectors[{}]") -> Ballot:
    """Find the neighbours, with `columns`, which include the targets."""
    if view.space.metric == "dot":
        view.state.settings.changed(Changes(weights=question.weights))  # Refuses distance weights.
    found = reads.neighbors(
        view,
        vectors=question.vectors,
        ids=question.ids,
        request=question.request,
        where=question.candidates,
        columns=columns,
        place=place,
    )
    if not len(found.distances):
        question.task.require(view, question.targets)
    return Ballot(question, found)


def rank_labels(ballot: Ballot) -> list[list[tuple[Label, float]]]:
    """For each of a few queries, the labels that got a vote with their probabilities, the winner first."""
    question, found = ballot
    classes = Classes()
    numbers = classes.number(found.points.fields[question.targets[0]].tolist())
    tallies = voting.tally(found, question.weights, numbers, len(classes)).tolist()
    labels, entries, rankings = classes.labels, numbers.tolist(), []
    for shares, (start, stop) in zip(tallies, pairwise(found.offsets.tolist()), strict=True):
        nearest_first = dict.fromkeys(entries[start:stop])  # The sort is stable, so this settles ties.
        ranked = sorted(nearest_first, key=shares.__getitem__, reverse=True)
        rankings.append([(labels[number], shares[number]) for number in ranked if shares[number]])
    return rankings


def classify(view: View, ballot: Ballot, with_probabilities: bool = False) -> Classified:
    question, found = ballot
    classes = _every_class(view, ballot) if with_probabilities else Classes()
    numbers = classes.number_field(found.points.fields[question.targets[0]])
    winners, confidence = voting.elect(found, question.weights, numbers, len(classes))
    probabilities = voting.tally(found, question.weights, numbers, len(classes)) if with_probabilities else None
    return Classified(classes, winners[:, 0], confidence, probabilities)


def regress(ballot: Ballot) -> Floats:
    """The predictions as [query, target]; NaN without a neighbour."""
    question, found = ballot
    means = [voting.average(found, question.weights, target) for target in question.targets]
    return means[0] if len(means) == 1 else np.hstack(means)


def _every_class(view: View, ballot: Ballot) -> Classes:
    """The candidates' classes, sorted, so that the columns of a probability matrix do not depend on the queries."""
    seen, queries, targets = Classes(), len(ballot.found.offsets) - 1, ballot.question.targets
    for points in view.chunks(Columns(fields=targets), ballot.question.candidates):
        cancellation.check()
        seen.number_field(points.fields[targets[0]])
        if len(seen) * queries > limits.NEIGHBORS_PER_RESPONSE:
            raise InvalidInputError(
                f"{queries:,} queries and {len(seen):,} classes or more make over "
                f"{limits.NEIGHBORS_PER_RESPONSE:,} probabilities; send fewer queries at a time",
                "too_many_results",
            )
    reservation.hold(8 * len(seen) * queries)
    classes, labels = Classes(), seen.labels
    classes.number(labels[number] for number in seen.sorted_numbers())
    return classes
