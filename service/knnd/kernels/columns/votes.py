"""Votes and means over neighbour lists.

Query i owns entries offsets[i]:offsets[i + 1], nearest first. `ks` ascends, and a kernel answers for each of them
in one pass over a list, since the k nearest are a prefix of it.
"""

import math
from typing import NamedTuple

from knnd.kernels.compiler.jit import inline, kernel
from knnd.model.arrays import Floats, Ints

NO_CLASS = -1
_HEADROOM = 2.0**32  # Sums are kept this much smaller, so that the mean of finite values is finite.


class Voters(NamedTuple):
    """The neighbour lists of some queries, and how their neighbours are weighed."""

    offsets: Ints
    distances: Floats
    by_distance: bool
    factors: Floats  # The weight of each entry, which may be 0; or empty.


class Ballot(NamedTuple):
    """The count of one query's votes, with a slot for each class. A kernel finds `votes` as zeros and leaves it so."""

    sizes: Floats  # A class's votes are divided by this. Dividing last keeps equal fractions equal.
    votes: Floats
    firsts: Ints  # Who wins a tie, lowest first: the entry of each class's nearest member,
    ties_to_lowest: bool  # or under this, as in scikit-learn, the class's own number.


@inline
def _weight(voters: Voters, nearest: int, entry: int) -> float:
    """A neighbour's weight in its query's vote or mean.

    Proportional to 1/d, but it cannot overflow, and beside a neighbour at distance 0 the others get 0.
    """
    if len(voters.factors):
        return float(voters.factors[entry])
    if not voters.by_distance or voters.distances[entry] == 0:
        return 1.0
    return float(voters.distances[nearest] / voters.distances[entry])


@inline
def _cast(ballot: Ballot, label: int, entry: int, weight: float) -> bool:
    """Count one neighbour's vote, and say whether it is the first for its class."""
    is_first = ballot.votes[label] == 0 and weight > 0
    if is_first:
        ballot.firsts[label] = label if ballot.ties_to_lowest else entry
    ballot.votes[label] += weight
    return bool(is_first)


@inline
def _support(ballot: Ballot, label: int) -> float:
    return float(ballot.votes[label] / ballot.sizes[label])


@inline
def _beats(ballot: Ballot, label: int, other: int) -> bool:
    """The rule of every vote: more support wins, and of classes with equal support, the one that came first."""
    own, others = _support(ballot, label), _support(ballot, other)
    return bool(own > others or (own == others and ballot.firsts[label] < ballot.firsts[other]))


@inline
def _close(ballot: Ballot, labels: Ints) -> float:
    """Clear the votes for these classes, which may repeat, and return their total support."""
    total = 0.0
    for label in labels:
        total += _support(ballot, label)
        ballot.votes[label] = 0
    return total


@kernel
def elect(voters: Voters, classes: Ints, ks: Ints, ballot: Ballot, winners: Ints, shares: Floats) -> None:
    """Classify by vote: fill winners[query, k], and shares[query] with the last winner's part of the vote."""
    for query in range(len(winners)):
        start, stop = voters.offsets[query], voters.offsets[query + 1]
        entry, winner = start, NO_CLASS
        for column, k in enumerate(ks):
            while entry < stop and entry - start < k:
                label, weight = classes[entry], _weight(voters, start, entry)
                _cast(ballot, label, entry, weight)
                if weight and label != winner and (winner == NO_CLASS or _beats(ballot, label, winner)):
                    winner = label
                entry += 1
            winners[query, column] = winner
        most = math.nan if winner == NO_CLASS else _support(ballot, winner)
        shares[query] = most / _close(ballot, classes[start:entry])


@kernel
def rank(voters: Voters, classes: Ints, ballot: Ballot, ranked: Ints, shares: Floats) -> None:
    """List the classes that got a vote, the winner first, with their parts of the vote.

    A query's list starts at its first entry. `shares` starts as zeros, and the entries after a list stay so.
    """
    for query in range(len(voters.offsets) - 1):
        start = end = voters.offsets[query]
        for entry in range(start, voters.offsets[query + 1]):
            if _cast(ballot, classes[entry], entry, _weight(voters, start, entry)):
                ranked[end] = classes[entry]
                end += 1
        _sort(ballot, ranked[start:end])
        for place in range(start, end):
            shares[place] = _support(ballot, ranked[place])
        total = _close(ballot, classes[start : voters.offsets[query + 1]])
        for place in range(start, end):
            shares[place] /= total


@inline
def _sort(ballot: Ballot, labels: Ints) -> None:
    """Put each class before those that it beats. This is Shell's sort, which needs no memory."""
    gap = len(labels)
    while gap > 1:
        gap = gap // 3 + 1
        for first in range(gap, len(labels)):
            label, place = labels[first], first
            while place >= gap and _beats(ballot, label, labels[place - gap]):
                labels[place] = labels[place - gap]
                place -= gap
            labels[place] = label


@kernel
def tally(voters: Voters, classes: Ints, ks: Ints, ballot: Ballot, shares: Floats) -> None:
    """Fill shares[query, k, class], which starts as zeros, with each class's part of the vote."""
    for query in range(len(shares)):
        start, stop = voters.offsets[query], voters.offsets[query + 1]
        entry = start
        for column, k in enumerate(ks):
            while entry < stop and entry - start < k:
                _cast(ballot, classes[entry], entry, _weight(voters, start, entry))
                entry += 1
            total = 0.0
            for label in range(len(ballot.votes)):
                if ballot.votes[label]:
                    total += _support(ballot, label)
            for label in classes[start:entry]:
                shares[query, column, label] = _support(ballot, label) / total if total else 0.0
        _close(ballot, classes[start:entry])


@kernel
def average(voters: Voters, values: Floats, ks: Ints, means: Floats) -> None:
    """Fill means[query, k] with the weighted mean of the k nearest values; NaN without a neighbour."""
    for query in range(len(means)):
        start, stop = voters.offsets[query], voters.offsets[query + 1]
        entry, weighted, total = start, 0.0, 0.0
        for column, k in enumerate(ks):
            while entry < stop and entry - start < k:
                weight = _weight(voters, start, entry)
                weighted += weight * (values[entry] / _HEADROOM)
                total += weight
                entry += 1
            means[query, column] = weighted / total * _HEADROOM if total else math.nan
