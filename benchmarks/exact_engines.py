"""knnd's exact search and its peers in few dimensions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import napf
import numpy as np
from pykdtree.kdtree import KDTree as PyKdTree
from scipy.spatial import KDTree

import knnd
from benchmarks.harness import check_distances, race
from knnd.client.methods import BlockingMethods
from knnd.model.arrays import Floats
from knnd.resources import threads
from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import Neighbors, SearchParams, Structure, Tuning, VisibleRows
from knnd.search.space import Space

_PILOT_QUERIES = 1_000


class Knnd(NamedTuple):
    """A structure below the engine, for comparing knnd with itself."""

    space: Space
    rows: VisibleRows
    structure: Structure

    @classmethod
    def build(cls, space: Space, tuning: Tuning, points: Floats) -> "Knnd":
        structure = build.best(space, tuning, points, np.arange(len(points)), None, lambda: False)
        return cls(space, VisibleRows(points, np.zeros(len(points), np.int64), 0, False), structure)

    def search(self, queries: Floats, request: SearchParams) -> Neighbors:
        return search(self.space, self.rows, [self.structure], queries, request)


def fill(door: BlockingMethods, points: Floats, **settings: Any) -> None:
    """Build the points into the index "points". Their ids are their rows."""
    door.create("points", points.shape[1], dtype=points.dtype.name, **settings)
    door.write("points", points)
    door.wait_until_built("points")


@contextmanager
def opened(points: Floats, **settings: Any) -> Iterator[BlockingMethods]:
    with knnd.open() as db:
        fill(db, points, **settings)
        yield db


def pause_for_threads() -> float:
    """The `pause` of a race against libraries that may have several threads."""
    return 0.03 if threads.thread_count() > 1 else 0.0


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
    door: BlockingMethods, peers: dict[str, Peer], queries: Floats, k: int, repeats: int, tolerance: float = 1e-9
) -> dict[str, float]:
    """Microseconds a query, after checking every answer. Ours is under "knnd"."""
    door.query_batch("points", queries, k=k)  # It may compile.
    contenders = {name: partial(peer.nearest, queries, k) for name, peer in peers.items()}
    times = race(
        {"knnd": partial(door.query_batch, "points", queries, k=k), **contenders}, repeats, pause_for_threads()
    )
    for name, peer in peers.items():
        check_distances(name, peer.distances(times[name].result), times["knnd"].result["distances"], tolerance)
    return {name: run.seconds / len(queries) * 1e6 for name, run in times.items()}
