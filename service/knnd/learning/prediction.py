"""Classification and regression."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.learning import voting
from knnd.learning.census import Census
from knnd.learning.classes import Classes, Label
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Weights
from knnd.resources import reservation
from knnd.store.filters.conditions import Filter
from knnd.store.filters.on_values import HasNumber, HasValue
from knnd.store.filters.parser import all_of
from knnd.store.protocol import Found, View


class Task(NamedTuple):
    """What a point's target must hold for the point to take part."""

    condition: Callable[[str], Filter]
    noun: str

    def eligible(self, targets: Sequence[str], where: Filter | None) -> Filter | None:
        """The points that match `where` and have every target."""
        having = _having(self.condition, *targets)
        return having if where is None else all_of(having, where)

    def require(self, view: View, targets: Sequence[str]) -> None:
        """Refuse a target that no point has."""
        for target in targets:
            if not view.count(self.condition(target)):
                raise InvalidInputError(
                    f'no point has {self.noun} in the metadata field "{target}"; '
                    "write or import labels, or name another field as target",
                    "no_target",
                )


@lru_cache(256)  # Looking one up is quicker than making it.
def _having(condition: Callable[[str], Filter], *targets: str) -> Filter | None:
    return all_of(*map(condition, targets))


CLASSIFY = Task(HasValue, "a string, number or boolean")
REGRESS = Task(HasNumber, "a number")


class Classified(NamedTuple):
    """The outcome of each query's vote."""

    classes: Classes
    winners: Ints  # Class numbers; -1 without a neighbour.
    confidence: Floats
    probabilities: Floats | None  # [query, class]


def rank_labels(
    found: Found, target: str, weights: Weights, balance: Census | None = None
) -> list[list[dict[str, Label]]]:
    """For each of a few queries, the labels that got a vote with their probabilities, the winner first."""
    classes = Classes()
    numbers = classes.number(found.points.fields[target].tolist())
    labels = classes.labels
    outcome = voting.rank(found, weights, numbers, len(labels), balance.sizes_of(labels) if balance else None)
    ranked, shares = outcome[0].tolist(), outcome[1].tolist()
    return [
        [{"label": labels[ranked[at]], "probability": shares[at]} for at in range(start, stop) if shares[at]]
        for start, stop in pairwise(found.offsets.tolist())
    ]


def classify(
    found: Found, target: str, weights: Weights, every_class: Classes | None = None, balance: Census | None = None
) -> Classified:
    """Hold each query's vote. With `every_class`, there are probabilities too, a column for each of those."""
    classes = Classes() if every_class is None else every_class
    numbers = classes.number_field(found.points.fields[target])
    sizes = balance.sizes_of(classes.labels) if balance else None
    winners, confidence = voting.elect(found, weights, numbers, len(classes), sizes=sizes)
    probabilities = None
    if every_class is not None:
        reservation.hold(8 * len(classes) * len(winners))
        probabilities = voting.tally(found, weights, numbers, len(classes), sizes)
    return Classified(classes, winners[:, 0], confidence, probabilities)


def regress(found: Found, targets: Sequence[str], weights: Weights) -> Floats:
    """The predictions as [query, target]; NaN without a neighbour."""
    means = [voting.average(found, weights, target) for target in targets]
    return means[0] if len(means) == 1 else np.hstack(means)


def every_class(view: View, target: str, where: Filter | None, most: int) -> Classes:
    """The classes of the matching points, sorted, so that the columns of probabilities do not depend on the queries."""
    seen = Census.of(view, target, where, most).classes
    if len(seen) > most:
        problem = f"{len(seen):,} classes or more make too many probabilities; send fewer queries at a time"
        raise InvalidInputError(problem, "too_many_results")
    classes, labels = Classes(), seen.labels
    classes.number(labels[number] for number in seen.sorted_numbers())
    return classes
