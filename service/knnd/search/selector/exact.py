"""Choosing the fastest exact structure for some points, by measuring.

Each algorithm is tried on an eighth of the points, with leaves and k cut alike. The cells and the search radius are
then about as large as in the real thing, so a query does about an eighth of the real work. The ball tree is not tried:
its bounds are looser than the kd-tree's boxes, and it is ahead on no shape in the benchmark.
"""

import math
import time
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Algorithm
from knnd.search.batch import search_on_this_thread
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import BuildCancelledError, Choice, Structure, Tuning, none_hidden
from knnd.search.selector.builders import build_exact, scans_quantized, usual_algorithm
from knnd.search.space import Space

_NAMES = {"kd_tree": "a kd-tree", "brute": "a scan"}
_QUERIES = 16
_SAMPLE_SHARE = 8
_FEW_POINTS = 2_048
_FEW_DIMENSIONS = 8  # A kd-tree wins here whatever the points look like.
_DIMENSIONS_PER_HALVING = 0.75  # A tree skips too little if the intrinsic dimension is above this times log2(points).
_CLEARLY = 1.5
_CACHED_COORDINATES, _MODEST_DIMENSIONS = 1 << 18, 64
_USUALLY_A_SCAN = 256  # Dimensions.
_QUICKLY_SCANNED = 256  # Rows. A few queries over so few cost less than any build.


def choose_exact(space: Space, tuning: Tuning, vectors: Floats, rows: Ints, cancelled: Callable[[], bool]) -> Structure:
    """Build the structure that answers fastest. Its plan says why, and its `query_seconds` is measured."""
    trial = _SpeedTrial(space, tuning, vectors, rows, cancelled)
    points = f"{len(rows):,} points of {space.dimension:,} dimension{'s' * (space.dimension > 1)}"
    if tuning.algorithm not in ("auto", "hnsw"):
        return trial.final(tuning.algorithm, f"The algorithm is set to {tuning.algorithm}")
    if space.metric == "dot":
        return trial.final("brute", "No tree can bound the dot product")
    if space.dimension <= _FEW_DIMENSIONS or len(rows) < _FEW_POINTS:
        algorithm = usual_algorithm(space)
        return trial.final(algorithm, f"For {points}, {_NAMES[algorithm]} needs no trial")
    intrinsic = trial.intrinsic_dimension()
    points = f"The {points} behave like points of {min(intrinsic, space.dimension):.0f}"
    if intrinsic > _DIMENSIONS_PER_HALVING * math.log2(len(rows)):
        return trial.final("brute", f"{points}, which is too many for a tree to skip much")
    return _fastest(trial, points)


def choose_cheaply(space: Space, tuning: Tuning, vectors: Floats) -> Structure:
    """An exact structure over all of `vectors`, for a caller who waits, and may ask fewer queries than there are rows.

    Trials cost about as much as a build, so they are held only where a rule of thumb can lose much.
    """
    rows = np.arange(len(vectors))
    is_cached = vectors.size <= _CACHED_COORDINATES and space.dimension <= _MODEST_DIMENSIONS and space.metric != "dot"
    if tuning.algorithm == "auto" and (is_cached or usual_algorithm(space) == "kd_tree"):
        tuning = tuning._replace(algorithm="kd_tree")
    elif tuning.algorithm == "auto" and space.dimension > _USUALLY_A_SCAN and scans_quantized(space):
        tuning = tuning._replace(algorithm="brute")
    if len(rows) < _QUICKLY_SCANNED:
        return LinearScan(space, rows, partial(build_exact, space, tuning))
    if tuning.algorithm != "auto":
        return build_exact(space, tuning, vectors, rows)
    return choose_exact(space, tuning, vectors, rows, lambda: False)


def _fastest(trial: "_SpeedTrial", points: str) -> Structure:
    algorithms: tuple[Algorithm, ...] = ("brute", "kd_tree")
    seconds = {algorithm: trial.predicted_seconds(algorithm) for algorithm in algorithms}
    figures = " and ".join(f"{microseconds(seconds[algorithm])} for {_NAMES[algorithm]}" for algorithm in algorithms)
    reason = f"{points}, and trials on {len(trial.sample):,} of them predict {figures}"
    winner = trial.final(min(algorithms, key=seconds.__getitem__), reason)
    if winner.plan.algorithm != "brute" and winner.query_seconds > _CLEARLY * seconds["brute"]:
        return trial.final("brute", f"{reason}, but the full tree took {microseconds(winner.query_seconds)}")
    return winner


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-5)}f} µs"


class _SpeedTrial:
    """Builds structures over some rows, and times them with a few of those rows as queries."""

    def __init__(
        self, space: Space, tuning: Tuning, vectors: Floats, rows: Ints, cancelled: Callable[[], bool]
    ) -> None:
        self._space, self._tuning, self._rows, self._cancelled = space, tuning, rows, cancelled
        self._table = none_hidden(vectors)
        self._query_rows = _spread(rows, min(_QUERIES, len(rows)))
        self._queries = vectors[self._query_rows]

    @cached_property
    def sample(self) -> Ints:
        return self._others(len(self._rows) // _SAMPLE_SHARE)

    def _others(self, count: int) -> Ints:
        rows = _spread(self._rows, count)
        return rows.compress(self._query_rows.take(self._query_rows.searchsorted(rows), mode="clip") != rows)

    def intrinsic_dimension(self) -> float:
        """Estimate how many dimensions the points really spread in.

        In d dimensions, a ball that holds n times the points is the d-th root of n times as wide.
        """
        others = self._others(min(max(len(self._rows) // 128, 128), 4_096))
        k, queries = len(others) // _SAMPLE_SHARE, self._queries[::2]
        found = search_on_this_thread(self._space, self._table, LinearScan(self._space, others), queries, k)
        nearest, furthest = found.distances.reshape(-1, k)[:, [0, -1]].sum(axis=0) ** (
            0.5 if self._space.metric == "cosine" else 1
        )
        return math.log(k) / math.log(furthest / nearest) if furthest > nearest > 0 else math.inf if nearest else 0.0

    def predicted_seconds(self, algorithm: Algorithm) -> float:
        leaf_size = (self._tuning.leaf_size or LANES) // _SAMPLE_SHARE or 1
        structure = self._build(self._tuning._replace(algorithm=algorithm, leaf_size=leaf_size), self.sample)
        return self._seconds(structure, 1) * len(self._rows) / len(self.sample)

    def final(self, algorithm: Algorithm, reason: str) -> Structure:
        """Build the chosen structure over all rows, with `reason` in its plan."""
        structure = self._build(self._tuning._replace(algorithm=algorithm), self._rows)
        if algorithm != "brute":  # A scan's cost is known, and timing it would take longer than building it.
            structure.query_seconds = self._seconds(structure, 11)
            reason += f"; the tree answers a query in {microseconds(structure.query_seconds)}"
        structure.plan = Choice(algorithm, f"{reason}.")
        return structure

    def _build(self, tuning: Tuning, rows: Ints) -> Structure:
        if self._cancelled():
            raise BuildCancelledError
        structure = build_exact(self._space, tuning, self._table.vectors, rows)
        search_on_this_thread(self._space, self._table, structure, self._queries[:1], 1)  # It may compile.
        return structure

    def _seconds(self, structure: Structure, k: int) -> float:
        """Time a query by this thread's own clock, which other work on the machine hardly moves."""
        start = time.thread_time()
        search_on_this_thread(self._space, self._table, structure, self._queries, k)
        return (time.thread_time() - start) / len(self._queries)


def _spread(rows: Ints, count: int) -> Ints:
    """One row from each of `count` even stretches, at places that follow no period in the data."""
    stretches, length = np.arange(count), len(rows) // count
    places: Ints = stretches * len(rows) // count + (stretches + count) * 2_654_435_761 % 1_000_003 % length
    return rows[places]
