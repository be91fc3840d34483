"""Predictions from neighbour lists."""

from typing import NamedTuple

import numpy as np

from knnd.kernels.columns import votes as kernels
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Weights
from knnd.search.protocol import Neighbors
from knnd.store.points import Field, Points
from knnd.store.protocol import Found
from knnd.store.texts import Texts

EVERY_NEIGHBOR = np.array([np.iinfo(np.int64).max])
_FEW_ONES = np.ones(1024)  # Made once, since a single query would notice the cost.
_NO_FACTORS = np.empty(0)

Lists = Found | Neighbors
Weighing = Weights | Floats  # An array has the weight of each entry.
Sizes = Floats | None  # The points in each class, for a balanced vote.


class Votes(NamedTuple):
    """The winner of each vote."""

    winners: Ints  # [query, k]: a class number, or -1 without a neighbour.
    confidence: Floats  # [query]: the winner's share of the vote at the largest k, or NaN.


def elect(
    found: Lists,
    weights: Weighing,
    classes: Ints,
    class_count: int,
    ks: Ints = EVERY_NEIGHBOR,
    sizes: Sizes = None,
    ties_to_lowest: bool = False,
) -> Votes:
    """The winning class for each query and each k. By default a tie goes to the class with the nearest member."""
    queries = len(found.offsets) - 1
    outcome = Votes(np.empty((queries, len(ks)), np.int32), np.empty(queries))
    kernels.elect(_voters(found, weights), classes, ks, _ballot(class_count, sizes, ties_to_lowest), *outcome)
    return outcome


def rank(found: Lists, weights: Weighing, classes: Ints, class_count: int, sizes: Sizes = None) -> tuple[Ints, Floats]:
    """In each query's entries: the classes that got a vote, the winner first, and their shares, followed by zeros."""
    ranked, shares = np.empty(len(classes), np.int64), np.zeros(len(classes))
    kernels.rank(_voters(found, weights), classes, _ballot(class_count, sizes), ranked, shares)
    return ranked, shares


def tally(found: Lists, weights: Weighing, classes: Ints, class_count: int, sizes: Sizes = None) -> Floats:
    """Each class's share of the vote, as [query, class]."""
    return tally_by_k(found, weights, classes, class_count, EVERY_NEIGHBOR, sizes)[:, 0]


def tally_by_k(found: Lists, weights: Weighing, classes: Ints, class_count: int, ks: Ints, sizes: Sizes) -> Floats:
    """Each class's share of the vote, as [query, k, class]."""
    shares = np.zeros((len(found.offsets) - 1, len(ks), class_count))
    kernels.tally(_voters(found, weights), classes, ks, _ballot(class_count, sizes), shares)
    return shares


def average(found: Found, weights: Weights, target: str, ks: Ints = EVERY_NEIGHBOR) -> Floats:
    """The neighbours' mean of `target`, as [query, k]; NaN without a neighbour."""
    field = found.points.fields[target]
    return mean(found, weights, field.numbers.take(field.codes), ks)


def mean(found: Lists, weights: Weighing, values: Floats, ks: Ints = EVERY_NEIGHBOR) -> Floats:
    """The mean of each query's entries of `values`, as [query, k]; NaN without a neighbour."""
    means = np.empty((len(found.offsets) - 1, len(ks)))
    kernels.average(_voters(found, weights), values, ks, means)
    return means


def warm() -> None:
    """Load the kernels, so that the event loop never waits for the compiler."""
    codes = np.zeros(1, np.int64)
    points = Points(fields={"": Field(codes, Texts.blank(1), np.ones(1))})
    found = Found(np.arange(2), np.ones(1), points, True)
    elect(found, "uniform", codes, 1)
    rank(found, "uniform", codes, 1)
    tally(found, "uniform", codes, 1)
    average(found, "uniform", "")


def _voters(found: Lists, weights: Weighing) -> kernels.Voters:
    if isinstance(weights, str):
        return kernels.Voters(found.offsets, found.distances, weights == "distance", _NO_FACTORS)
    return kernels.Voters(found.offsets, found.distances, False, weights)


def _ballot(class_count: int, sizes: Sizes, ties_to_lowest: bool = False) -> kernels.Ballot:
    if sizes is None:
        sizes = _FEW_ONES if class_count <= len(_FEW_ONES) else np.ones(class_count)
    return kernels.Ballot(sizes, np.zeros(class_count), np.empty(class_count, np.int64), ties_to_lowest)
