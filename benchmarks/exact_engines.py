"""knnd's exact structures and their peers, each behind the same two calls."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import napf
import numpy as np
from pykdtree.kdtree import KDTree as PyKdTree
from scipy.spatial import KDTree

import knnd
from benchmarks.harness import check_distances, race
from knnd.model.arrays import Floats
from knnd.model.settings import Algorithm
from knnd.resources import threads
from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import Neighbors, SearchParams, Structure, Tuning, VisibleRows
from knnd.search.space import Space

_PILOT_QUERIES = 1_000


class Knnd(NamedTuple):
    space: Space
    rows: VisibleRows
    structure: Structure

    @classmethod
    def build(cls, space: Space, tuning: Tuning, points: Floats) -> "Knnd":
        structure = build.best(space, tuning, points, np.arange(len(points)), None, lambda: False)
        return cls(space, VisibleRows(points, np.zeros(len(points), np.int64), 0, False), structure)

    def search(self, queries: Floats, request: SearchParams) -> Neighbors:
        return search(self.space, self.rows, [self.structure], queries, request)


class Opened:
    """An index behind `knnd.open`, as users call it."""

    def __init__(self, points: Floats, algorithm: Algorithm) -> None:
        self._db = knnd.open()
        self._db.create("points", points.shape[1], algorithm=algorithm)
        self._db.write("points", points)
        self._db.wait_until_built("points")

    def search(self, queries: Floats, request: SearchParams) -> SimpleNamespace:
        return SimpleNamespace(**self._db.query_batch("points", queries, k=request.k))


class Peer(NamedTuple):
    """Only `nearest` is timed; `distances` turns its result into ours."""

    name: str
    nearest: Callable[[Floats, int], Any]
    distances: Callable[[Any], Floats] = lambda result: result[0]


def kd_trees(points: Floats, p: float = 2) -> Iterator[Peer]:
    """Each kd-tree library that knows the metric, under a few settings. They follow knnd's thread count."""
    for balanced in (True, False):
        tree = KDTree(points, 16, balanced_tree=balanced)
        yield Peer("scipy", lambda queries, k, tree=tree: tree.query(queries, k, p=p, workers=threads.thread_count()))
    for leaf_size in (10, 32):
        if p == 2:
            yield Peer("pykdtree", PyKdTree(points, leaf_size).query)
        if p in (1, 2):
            nearest = partial(_nanoflann_nearest, napf.KDT(points, int(p), leaf_size))
            yield Peer("nanoflann", nearest, lambda result: result[0] ** (1 / p))


def _nanoflann_nearest(tree: napf.KDT, queries: Floats, k: int) -> Any:
    return tree.knn_search(queries, k, threads.thread_count())


def at_their_best(peers: list[Peer], queries: Floats, k: int) -> dict[str, Peer]:
    """The fastest settings of each library on a few of the queries, fastest library first."""
    pilot = queries[: max(1, min(_PILOT_QUERIES, len(queries) // 4))]
    times = race({str(i): partial(peer.nearest, pilot, k) for i, peer in enumerate(peers)}, 2)
    best: dict[str, Peer] = {}
    for i in sorted(times, key=lambda i: times[i].seconds):
        best.setdefault(peers[int(i)].name, peers[int(i)])
    return best


def race_nearest(
    ours: Knnd | Opened, peers: dict[str, Peer], queries: Floats, k: int, repeats: int, tolerance: float = 1e-9
) -> dict[str, float]:
    """Microseconds a query, after checking every answer. Ours is under "knnd"."""
    contenders = {name: partial(peer.nearest, queries, k) for name, peer in peers.items()}
    times = race({"knnd": partial(ours.search, queries, SearchParams(k)), **contenders}, repeats)
    for name, peer in peers.items():
        check_distances(name, peer.distances(times[name].result), times["knnd"].result.distances, tolerance)
    return {name: run.seconds / len(queries) * 1e6 for name, run in times.items()}
