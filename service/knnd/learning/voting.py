"""Predictions from neighbour lists."""

from typing import NamedTuple

import numpy as np

from knnd.kernels.columns import votes as kernels
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Weights
from knnd.store.points import Field, Points
from knnd.store.protocol import Found
from knnd.store.texts import Texts

EVERY_NEIGHBOR = np.array([np.iinfo(np.int64).max])


class Votes(NamedTuple):
    """The winner of each vote."""

    winners: Ints  # [query, k]: a class number, or -1 without a neighbour.
    confidence: Floats  # [query]: the winner's share of the vote at the largest k, or NaN.


def elect(found: Found, weights: Weights, classes: Ints, class_count: int, ks: Ints = EVERY_NEIGHBOR) -> Votes:
    """A tied vote goes to the tied class with the nearest member."""
    queries = len(found.offsets) - 1
    outcome = Votes(np.empty((queries, len(ks)), np.int32), np.empty(queries))
    votes, firsts = np.zeros(class_count), np.empty(class_count, np.int64)
    kernels.elect(_voters(found, weights), classes, ks, votes, firsts, *outcome)
    return outcome


def tally(found: Found, weights: Weights, classes: Ints, class_count: int) -> Floats:
    """Each class's share of the vote, as [query, class]."""
    shares = np.zeros((len(found.offsets) - 1, class_count))
    kernels.tally(_voters(found, weights), classes, shares)
    return shares


def average(found: Found, weights: Weights, target: str, ks: Ints = EVERY_NEIGHBOR) -> Floats:
    """The neighbours' mean of `target`, as [query, k]; NaN without a neighbour."""
    field = found.points.fields[target]
    means = np.empty((len(found.offsets) - 1, len(ks)))
    kernels.average(_voters(found, weights), field.numbers.take(field.codes), ks, means)
    return means


def warm() -> None:
    """Load the kernels, so that the event loop never waits for the compiler."""
    codes = np.zeros(1, np.int64)
    points = Points(fields={"": Field(codes, Texts.blank(1), np.ones(1))})
    found = Found(np.arange(2), np.ones(1), points, True)
    elect(found, "uniform", codes, 1)
    tally(found, "uniform", codes, 1)
    average(found, "uniform", "")


def _voters(found: Found, weights: Weights) -> kernels.Voters:
    return kernels.Voters(found.offsets, found.distances, weights == "distance")
