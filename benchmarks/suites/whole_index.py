"""Counts, pairs and outlier factors through `knnd.open`, beside SciPy and scikit-learn."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.datasets import load_digits
from sklearn.neighbors import LocalOutlierFactor

import knnd
from benchmarks.data import low_dimensional
from benchmarks.harness import Options, Table, geometric_mean, race, ratio, using_threads
from knnd.embedded import LocalClient
from knnd.model.arrays import Floats

ROWS = 100_000
_NEIGHBORS = {"count": (10, 1_000), "pairs": (10, 100)}  # Of the average point, which sets the radius.
_QUERIES = 20_000
_FEW_DIMENSIONS = 3  # Here a scan of all pairs takes many times as long as a tree, and is not timed.


def run(options: Options) -> None:
    with knnd.open() as db:
        sets = {name: _stored(db, name, points) for name, points in _sets()}
        for threads, (task, compare) in itertools.product(options.threads, _TASKS.items()):
            table, leads = Table(f"{task}, {threads} threads", "Case", "knnd, ms", "Peer, ms", "Lead"), []
            for (name, points), neighbors in itertools.product(sets.items(), _NEIGHBORS.get(task, (20,))):
                case = f"{name}, {len(points):,} x {points.shape[1]}, {neighbors:,} neighbours"
                if options.wants(f"{task}, {case}"):
                    with using_threads(threads):
                        own, peer = compare(db, name, points, neighbors, threads, options.repeats)
                    leads.append(peer / own)
                    table.add(case, own * 1e3, peer * 1e3, ratio(leads[-1]))
            if leads:
                table.add("geometric mean", "", "", ratio(geometric_mean(leads)))


def _sets() -> Iterator[tuple[str, Floats]]:
    random = np.random.default_rng(0)
    for load in (low_dimensional.cities, low_dimensional.depth_scan, low_dimensional.shuttle):
        yield load.__name__, random.permutation(load().vectors)[:ROWS].astype(np.float64)
    yield "digits", load_digits().data


def _stored(db: LocalClient, name: str, points: Floats) -> Floats:
    db.create(name, points.shape[1])
    db.write(name, points)
    db.wait_until_built(name)
    return points


def _radius(db: LocalClient, name: str, points: Floats, neighbors: int) -> float:
    """A radius that holds about so many, and is no distance that occurs: SciPy rounds differently."""
    sample = points[:: len(points) // 500]
    low, high = 0.0, float(np.linalg.norm(np.ptp(points, axis=0)))
    for _ in range(40):
        middle = (low + high) / 2
        is_small = db.count(name, sample, radius=middle)["counts"].mean() < neighbors + 1
        low, high = (middle, high) if is_small else (low, middle)
    return high * 1.0001


def _counts(db: LocalClient, name: str, points: Floats, neighbors: int, threads: int, repeats: int) -> list[float]:
    queries, radius = points[:_QUERIES], _radius(db, name, points, neighbors)
    peer = partial(KDTree(points).query_ball_point, queries, radius, return_length=True, workers=threads)
    own, other = race(
        {"knnd": lambda: db.count(name, queries, radius=radius)["counts"], "peer": peer}, repeats
    ).values()
    np.testing.assert_array_equal(own.result, other.result)
    return [own.seconds, other.seconds]


def _pairs(db: LocalClient, name: str, points: Floats, neighbors: int, threads: int, repeats: int) -> list[float]:
    """SciPy has no threads here, and gives neither distances nor an order."""
    radius = _radius(db, name, points, neighbors)
    peer = partial(KDTree(points).query_pairs, radius, output_type="ndarray")
    own, other = race({"knnd": lambda: list(db.pair_pages(name, radius)), "peer": peer}, repeats).values()
    found = np.concatenate([page["first"] * len(points) + page["second"] for page in own.result])
    np.testing.assert_array_equal(np.sort(found), np.sort(other.result @ [len(points), 1]))
    return [own.seconds, other.seconds]


def _outliers(db: LocalClient, name: str, points: Floats, k: int, threads: int, repeats: int) -> list[float]:
    """Ties at the k-th neighbour may be broken either way, so the points are moved a little to leave none."""
    points = points + np.random.default_rng(0).normal(0, 1e-4, points.shape)
    copies: list[str] = []

    def ours() -> Any:
        """Starts from the array, as scikit-learn's `fit` does."""
        copies.append(db.create(f"{name}-{len(copies)}", points.shape[1])["name"])
        db.write(copies[-1], points)
        return db.outliers(copies[-1], k=k)

    contenders: dict[str, Callable[[], Any]] = {"knnd": ours}
    for algorithm in ["kd_tree", "ball_tree"] + ["brute"] * (points.shape[1] > _FEW_DIMENSIONS):
        contenders[algorithm] = partial(LocalOutlierFactor(k, algorithm=algorithm, n_jobs=threads).fit, points)
    own, *others = race(contenders, repeats).values()
    everyone = db.outliers(copies[-1], k=k, limit=len(points))
    np.testing.assert_allclose(everyone["scores"], -others[0].result.negative_outlier_factor_[everyone["ids"]])
    for copy in copies:
        db.drop(copy)
    return [own.seconds, min(other.seconds for other in others)]


_TASKS = {"count": _counts, "pairs": _pairs, "outliers": _outliers}
