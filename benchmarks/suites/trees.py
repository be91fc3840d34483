"""The kd-tree and the ball tree in few dimensions: batch queries, radius search, building and memory."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree as PyKdTree
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks.data import generated, low_dimensional
from benchmarks.exact_engines import Knnd, Opened, Peer, at_their_best, kd_trees, race_nearest
from benchmarks.harness import Options, Table, geometric_mean, race, ratio, using_threads
from knnd.model.arrays import Floats
from knnd.search import build
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.space import Space

KD_TREE = Tuning("kd_tree")
SLOW_QUERIES = 8_000  # For k = 100, radius search and ball trees.


class Case(NamedTuple):
    name: str
    space: Space
    points: Floats
    queries: Floats


def cases(options: Options) -> Iterator[Case]:
    for name, load, held_out in (
        ("cities", low_dimensional.cities, 30_000),
        ("depth scan", low_dimensional.depth_scan, 50_000),
        ("shuttle", low_dimensional.shuttle, 8_000),
        ("uniform 1M x 3", partial(generated.uniform, 1_050_000, 3), 50_000),
    ):
        if options.wants(name):
            points, queries = load().held_out(held_out)
            yield Case(name, Space(points.shape[1]), points, queries)


def run(options: Options) -> None:
    build.warm(Space(3), KD_TREE)
    if chosen := list(cases(options)):
        for measure in (nearest, building, ball_tree, radius):
            measure(chosen, options)


def nearest(chosen: list[Case], options: Options) -> None:
    libraries = ("scipy", "pykdtree", "nanoflann")
    table = Table("kd-tree, microseconds a query", "Data", "k", "Threads", "knnd", *libraries, "Lead")
    leads: dict[tuple[int, int], list[float]] = {}
    for name, _, points, all_queries in chosen:
        ours, peers = Opened(points, "kd_tree"), list(kd_trees(points))
        for k in (1, 10, 100):
            queries = all_queries[:SLOW_QUERIES] if k == 100 else all_queries
            with using_threads(1):
                tuned = at_their_best(peers, queries, k)
            for threads in options.threads:
                with using_threads(threads):
                    times = race_nearest(ours, tuned, queries, k, options.repeats)
                leads.setdefault((k, threads), []).append(lead := min(map(times.get, libraries)) / times["knnd"])
                table.add(name, k, threads, times["knnd"], *map(times.get, libraries), ratio(lead))
    for (k, threads), values in leads.items():
        table.add("geometric mean", k, threads, "", "", "", "", ratio(geometric_mean(values)))


def building(chosen: list[Case], options: Options) -> None:
    columns = ("Data", "Threads", "knnd, ms", "pykdtree, ms", "Lead", "Vector, bytes", "Tree, bytes a point")
    table = Table("Building a kd-tree", *columns)
    for threads in options.threads:
        leads = []
        for name, space, points, _ in chosen:
            with using_threads(threads):
                contenders = {"knnd": partial(Knnd.build, space, KD_TREE, points), "peer": partial(PyKdTree, points)}
                ours, peer = race(contenders, options.repeats).values()
            leads.append(peer.seconds / ours.seconds)
            sizes = points[0].nbytes, ours.result.structure.nbytes / len(points)
            table.add(name, threads, ours.seconds * 1e3, peer.seconds * 1e3, ratio(leads[-1]), *sizes)
        table.add("geometric mean", threads, "", "", ratio(geometric_mean(leads)), "", "")


def ball_tree(chosen: list[Case], options: Options) -> None:
    table = Table("Ball tree, microseconds a query", "Data", "k", "Threads", "knnd", "scikit-learn", "Lead")
    for name, _, points, queries in chosen:
        ours, model = Opened(points, "ball_tree"), NearestNeighbors(algorithm="ball_tree").fit(points)
        peers = {"scikit-learn": Peer("scikit-learn", model.kneighbors)}
        for k in (1, 10, 100):
            for threads in options.threads:
                model.set_params(n_jobs=threads)
                with using_threads(threads):
                    mine, peer = race_nearest(ours, peers, queries[: SLOW_QUERIES // 4], k, options.repeats).values()
                table.add(name, k, threads, mine, peer, ratio(peer / mine))


def radius(chosen: list[Case], options: Options) -> None:
    """The radius is the median distance to the 10th neighbour. scipy returns neither distances nor an order."""
    table = Table("Radius search, microseconds a query", "Data", "Mean found", "Threads", "knnd", "scipy", "Lead")
    for name, space, points, all_queries in chosen:
        ours, tree, queries = Knnd.build(space, KD_TREE, points), KDTree(points, 16), all_queries[:SLOW_QUERIES]
        radius_of_ten = float(np.median(ours.search(queries, SearchParams(10)).distances[9::10])) * 1.0001
        for threads in options.threads:
            contenders = {
                "knnd": partial(ours.search, queries, SearchParams(radius=radius_of_ten)),
                "scipy": partial(tree.query_ball_point, queries, radius_of_ten, workers=threads, return_sorted=False),
            }
            with using_threads(threads):
                mine, peer = race(contenders, options.repeats).values()
            found = np.split(mine.result.rows, mine.result.offsets[1:-1])
            if [set(rows.tolist()) for rows in found] != list(map(set, peer.result)):
                raise AssertionError(f"{name}: the answers differ")
            times = (run.seconds / len(queries) * 1e6 for run in (mine, peer))
            table.add(name, len(mine.result.rows) / len(queries), threads, *times, ratio(peer.seconds / mine.seconds))
