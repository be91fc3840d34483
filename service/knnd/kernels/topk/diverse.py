"""Maximal marginal relevance (Carbonell and Goldstein, SIGIR 1998), with distances in place of similarities."""

import math

from knnd.kernels.compiler.jit import keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric, distance, prepare_query
from knnd.model.arrays import Floats, Ints


@kernel
def choose(metric: Metric, vectors: Floats, distances: Floats, diversity: float, gaps: Floats, chosen: Ints) -> None:
    """Fill `chosen` after its first entry. Of equally good candidates, the earlier is taken.

    `gaps` holds each candidate's distance to the nearest one chosen before: infinite at first, and NaN once it is
    chosen itself. So a later call can go on from the last choice.
    """
    keep_loops_rolled()
    for step in range(1, len(chosen)):
        last, best, best_score = chosen[step - 1], -1, 0.0
        gaps[last], prepared = math.nan, prepare_query(metric, vectors[last])
        for i in range(len(gaps)):
            if not math.isnan(gaps[i]):
                gaps[i] = min(gaps[i], distance(metric, prepared, vectors[i]))
                score = diversity * gaps[i] - (1 - diversity) * distances[i]
                if best < 0 or score > best_score:
                    best, best_score = i, score
        chosen[step] = best
