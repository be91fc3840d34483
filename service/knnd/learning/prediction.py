"""Classification and regression."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning import voting
from knnd.learning.classes import Classes, Label
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Weights
from knnd.resources import cancellation, reservation
from knnd.store.filters.conditions import Filter, HasNumber, HasValue
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns
from knnd.store.protocol import Found, View


class Task(NamedTuple):
    """What a point's target must hold for the point to take part."""

    condition: Callable[[str], Filter]
    noun: str

    def eligible(self, targets: Sequence[str], where: Filter | None) -> Filter | None:
        """The points that match `where` and have every target."""
        return all_of(*map(self.condition, targets), where)

    def require(self, view: View, targets: Sequence[str]) -> None:
        """Refuse a target that no point has."""
        for target in targets:
            if not view.count(self.condition(target)):
                raise InvalidInputError(
                    f'no point has {self.noun} in the metadata field "{target}"; '
                    "write or import labels, or name another field as target",
                    "no_target",
                )


CLASSIFY = Task(HasValue, "a string, number or boolean")
REGRESS = Task(HasNumber, "a number")


class Classified(NamedTuple):
    """The outcome of each query's vote."""

    classes: Classes
    winners: Ints  # Class numbers; -1 without a neighbour.
    confidence: Floats
    probabilities: Floats | None  # [query, class]


def rank_labels(found: Found, target: str, weights: Weights) -> list[list[tuple[Label, float]]]:
    """For each of a few queries, the labels that got a vote with their probabilities, the winner first."""
    classes = Classes()
    numbers = classes.number(found.points.fields[target].tolist())
    tallies = voting.tally(found, weights, numbers, len(classes)).tolist()
    labels, entries, rankings = classes.labels, numbers.tolist(), []
    for shares, (start, stop) in zip(tallies, pairwise(found.offsets.tolist()), strict=True):
        nearest_first = dict.fromkeys(entries[start:stop])  # The sort is stable, so this settles ties.
        ranked = sorted(nearest_first, key=shares.__getitem__, reverse=True)
        rankings.append([(labels[number], shares[number]) for number in ranked if shares[number]])
    return rankings


def classify(found: Found, target: str, weights: Weights, every_class: Classes | None = None) -> Classified:
    """Hold each query's vote. With `every_class`, there are probabilities too, a column for each of those."""
    classes = Classes() if every_class is None else every_class
    numbers = classes.number_field(found.points.fields[target])
    winners, confidence = voting.elect(found, weights, numbers, len(classes))
    probabilities = None
    if every_class is not None:
        reservation.hold(8 * len(classes) * len(winners))
        probabilities = voting.tally(found, weights, numbers, len(classes))
    return Classified(classes, winners[:, 0], confidence, probabilities)


def regress(found: Found, targets: Sequence[str], weights: Weights) -> Floats:
    """The predictions as [query, target]; NaN without a neighbour."""
    means = [voting.average(found, weights, target) for target in targets]
    return means[0] if len(means) == 1 else np.hstack(means)


def every_class(view: View, target: str, where: Filter | None, most: int) -> Classes:
    """The classes of the matching points, sorted, so that the columns of probabilities do not depend on the queries."""
    seen = Classes()
    for points in view.chunks(Columns(fields=(target,)), where):
        cancellation.check()
        seen.number_field(points.fields[target])
        if len(seen) > most:
            problem = f"{len(seen):,} classes or more make too many probabilities; send fewer queries at a time"
            raise InvalidInputError(problem, "too_many_results")
    classes, labels = Classes(), seen.labels
    classes.number(labels[number] for number in seen.sorted_numbers())
    return classes
