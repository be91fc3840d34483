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
    """The neighbour lists of some queries, and whether nearer neighbours weigh more."""

    offsets: Ints
    distances: Floats
    by_distance: bool


@inline
def _weight(voters: Voters, nearest: int, entry: int) -> float:
    """A neighbour's weight in its query's vote or mean.

    Proportional to 1/d, but it cannot overflow, and beside a neighbour at distance 0 the others get 0.
    """
    if not voters.by_distance or voters.distances[entry] == 0:
        return 1.0
    return float(voters.distances[nearest] / voters.distances[entry])


@kernel
def elect(voters: Voters, classes: Ints, ks: Ints, votes: Floats, firsts: Ints, winners: Ints, shares: Floats) -> None:
    """Classify by vote: fill winners[query, k], and shares[query] with the last winner's part of the vote.

    Of classes with equal votes, the one with the nearest neighbour wins.

    `votes` (zeros) and `firsts` are scratch space, one slot for each class.
    """
    for query in range(len(winners)):
        start, stop = voters.offsets[query], voters.offsets[query + 1]
        entry, winner, most, total = start, NO_CLASS, 0.0, 0.0
        for column, k in enumerate(ks):
            while entry < stop and entry - start < k:
                label, weight = classes[entry], _weight(voters, start, entry)
                if votes[label] == 0:
                    firsts[label] = entry
                votes[label] += weight
                total += weight
                if votes[label] > most or (votes[label] == most and firsts[label] < firsts[winner]):
                    winner, most = label, votes[label]
                entry += 1
            winners[query, column] = winner
        shares[query] = most / total
        for label in classes[start:entry]:
            votes[label] = 0


@kernel
def tally(voters: Voters, classes: Ints, shares: Floats) -> None:
    """Fill shares[query, class], which starts as zeros, with each class's part of the vote."""
    for query in range(len(shares)):
        start, stop = voters.offsets[query], voters.offsets[query + 1]
        total = 0.0
        for entry in range(start, stop):
            weight = _weight(voters, start, entry)
            shares[query, classes[entry]] += weight
            total += weight
        if total:
            for column in range(shares.shape[1]):
                shares[query, column] /= total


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
