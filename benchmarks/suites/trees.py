"""Trees in few dimensions through `knnd.open`: batch queries, radius search, the ball tree, building and memory."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree as PyKdTree
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

import knnd.sklearn
from benchmarks.data import generated, low_dimensional
from benchmarks.exact_engines import Peer, at_their_best, kd_trees, opened, race_nearest
from benchmarks.harness import Options, Table, geometric_mean, race, ratio, using_threads
from knnd.model.arrays import Floats

TASKS = {  # k, p, and the most queries.
    "k = 10": (10, 2, 50_000),
    "k = 1": (1, 2, 50_000),
    "k = 100": (100, 2, 5_000),
    "k = 500": (500, 2, 1_000),
    "p = 2.5": (10, 2.5, 10_000),
    "1,000 queries": (10, 2, 1_000),
}
_RADIUS_QUERIES, _BALL_QUERIES = 8_000, 1_000


class Case(NamedTuple):
    name: str
    points: Floats
    queries: Floats


def cases(options: Options) -> Iterator[Case]:
    for name, load, held_out, most in (
        ("cities", low_dimensional.cities, 30_000, None),
        ("depth scan", low_dimensional.depth_scan, 50_000, None),
        ("building", low_dimensional.building, 30_000, None),
        ("building, part", low_dimensional.building, 10_000, 10_000),
        ("shuttle", low_dimensional.shuttle, 8_000, None),
        ("latitudes", low_dimensional.latitudes, 30_000, None),
        ("latitudes, part", low_dimensional.latitudes, 10_000, 10_000),
        ("uniform", partial(generated.uniform, 1_050_000, 3), 50_000, None),
    ):
        if options.wants(name):
            points, queries = load().held_out(held_out)
            yield Case(name, points[:most], queries)


def run(options: Options) -> None:
    chosen = list(cases(options))
    for threads in options.threads if chosen else ():
        with using_threads(threads):
            _nearest(chosen, threads, options.repeats)
    table = Table("Other work on one thread", "Data", "Radius", "Ball tree", "Building, ms", "Bytes a point")
    for case in chosen if 1 in options.threads else ():
        with using_threads(1):
            cells = [measure(case, options.repeats) for measure in (_radius, _ball_tree)]
            table.add(case.name, *cells, *_building(case, options.repeats))


def _nearest(chosen: list[Case], threads: int, repeats: int) -> None:
    table = Table(f"Microseconds a query on {threads} threads: knnd / the fastest peer", "Data", *TASKS)
    leads: dict[str, list[float]] = {task: [] for task in TASKS}
    for name, points, queries in chosen:
        cells, peers = [], {2: list(kd_trees(points)), 2.5: list(kd_trees(points, 2.5))}
        with opened(points) as euclidean, opened(points, metric="minkowski", p=2.5) as minkowski:
            for task, (k, p, most) in TASKS.items():
                tuned = at_their_best(peers[p], queries[:most], k)
                times = race_nearest(euclidean if p == 2 else minkowski, tuned, queries[:most], k, repeats)
                own = times.pop("knnd")
                leads[task].append(min(times.values()) / own)
                cells.append(_cell(own, min(times.values())))
        table.add(name, *cells)
    table.add("geometric mean", *(ratio(geometric_mean(each)) for each in leads.values()))


def _cell(own: float, peer: float) -> str:
    return f"{own:.3g} / {peer:.3g}, {ratio(peer / own)}"


def _radius(case: Case, repeats: int) -> str:
    """The radius is the median distance to the 10th neighbour. scipy returns neither distances nor an order."""
    tree, queries = KDTree(case.points, 16), case.queries[:_RADIUS_QUERIES]
    radius = float(np.median(tree.query(queries, [10])[0])) * 1.0001
    with opened(case.points) as db:
        contenders = {
            "knnd": partial(db.query_batch, "points", queries, radius=radius),
            "scipy": partial(tree.query_ball_point, queries, radius, return_sorted=False),
        }
        own, peer = race(contenders, repeats).values()
    if [set(ids.tolist()) for ids in own.result["ids"]] != list(map(set, peer.result)):
        raise AssertionError(f"{case.name}: the answers differ")
    return _cell(*(run.seconds / len(queries) * 1e6 for run in (own, peer)))


def _ball_tree(case: Case, repeats: int) -> str:
    peer = Peer("scikit-learn", NearestNeighbors(algorithm="ball_tree").fit(case.points).kneighbors)
    with opened(case.points, algorithm="ball_tree") as db:
        return _cell(*race_nearest(db, {peer.name: peer}, case.queries[:_BALL_QUERIES], 10, repeats).values())


def _building(case: Case, repeats: int) -> tuple[str, float]:
    """The estimator is timed, as an index builds in the background. The memory is that of a whole index."""
    fit = partial(knnd.sklearn.NearestNeighbors(n_jobs=1).fit, case.points)
    own, peer = race({"knnd": fit, "pykdtree": partial(PyKdTree, case.points)}, repeats).values()
    with opened(case.points) as db:
        return _cell(own.seconds * 1e3, peer.seconds * 1e3), db.describe("points")["memory_bytes"] / len(case.points)
