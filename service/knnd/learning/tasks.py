"""Whether a target's values are classes or quantities."""

import numpy as np

from knnd.errors import InvalidInputError, Option
from knnd.learning.prediction import CLASSIFY
from knnd.model.arrays import Floats
from knnd.model.predictions import TaskName
from knnd.resources import cancellation
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View

_FEW_VALUES = 20
_POINTS_PER_CLASS = 5  # With so many on average, a few values are classes even if they are not consecutive.
_POINTS_PER_QUANTITY = 3  # With no more on average, scattered values are measurements,
_LEAST_QUANTITIES = 10  # if there are enough of them to tell.


def suited_task(view: View, target: str, where: Filter | None) -> TaskName:
    """The task that the matching points' values suit. Where they leave it open, the caller has to say."""
    parts: list[Floats] = [np.zeros(0)]
    for points in view.chunks(Columns(fields=(target,)), CLASSIFY.eligible([target], where)):
        cancellation.check()
        field = points.fields[target]
        parts.append(field.numbers.take(field.codes))
    values = np.concatenate(parts)
    numbers = values[~np.isnan(values)]
    if 2 * len(numbers) <= len(values):
        return "classify"
    distinct = np.unique(numbers)
    if task := task_of_numbers(distinct, len(numbers)):
        return task
    problem = (
        f'"{target}" holds {len(distinct):,} different whole numbers, from {distinct[0]:.15g} to {distinct[-1]:.15g}, '
        "which may be classes or quantities; give "
    )
    raise InvalidInputError((problem, Option("task", "classify"), " or ", Option("task", "regress")), "ambiguous_task")


def task_of_numbers(distinct: Floats, points: int) -> TaskName | None:
    """The task that suits so many points with these values, in ascending order. None if either may."""
    if (distinct != np.trunc(distinct)).any():
        return "regress"
    count = len(distinct)
    if count <= 2:
        return "classify"
    if count == points:  # No point could be given its own class.
        return "regress"
    are_consecutive = distinct[0] + (count - 1) == distinct[-1]  # As the codes of classes usually are.
    if count <= _FEW_VALUES and (are_consecutive or points >= _POINTS_PER_CLASS * count):
        return "classify"
    if count >= _LEAST_QUANTITIES and not are_consecutive and points <= _POINTS_PER_QUANTITY * count:
        return "regress"
    return None
