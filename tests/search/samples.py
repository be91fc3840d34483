"""Spaces, and seeded points of the kinds that break searches."""

import numpy as np

from knnd.model.settings import METRICS_OF
from knnd.search import build
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import Tuning
from knnd.search.space import Space

TUNINGS = {
    "kd_tree": Tuning("kd_tree"),
    "cyclic": Tuning("kd_tree", split="cyclic", leaf_size=1),
    "ball_tree": Tuning("ball_tree"),
    "brute": Tuning("brute"),
    "linear_scan": Tuning("brute"),
}
METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine")
KINDS = ("gaussian", "grid", "duplicates", "offset", "far clusters", "outlier", "tiny", "huge")


def supports(engine, metric, dtype):
    return metric in METRICS_OF[TUNINGS[engine].algorithm] and (metric, dtype) != ("haversine", "float32")


def structure_of(engine, space, vectors, rows=None):
    rows = np.arange(len(vectors)) if rows is None else rows
    return LinearScan(space, rows) if engine == "linear_scan" else build.quick(space, TUNINGS[engine], vectors, rows)


def random_space(random, metric, dtype):
    dimension = 2 if metric == "haversine" else int(random.choice([1, 2, 3, 4, 5, 9, 16, 21]))
    p = float(random.choice([1, 1.5, 2, 3, 4, 7, 400.5])) if metric == "minkowski" else None
    is_scaled = metric in METRICS[:4] and random.random() < 0.3
    return Space(dimension, metric, dtype, p, tuple(random.uniform(0.5, 50, dimension).tolist()) if is_scaled else None)


def random_points(random, space, kind, count):
    points = random.standard_normal((count, space.dimension))
    offset, extreme = (1e4, 1e13) if space.dtype == "float32" else (1.7e9, 1e98)
    if kind == "grid":
        points = random.integers(1, 5, points.shape).astype(float)
    elif kind == "duplicates":
        points = points[random.integers(min(3, count), size=count)]
    elif kind == "offset":
        points += offset
    elif kind == "far clusters":
        points += offset * random.choice([-1, 1], (count, 1))
    elif kind == "outlier":
        points[[0, -1]] *= extreme
    elif kind == "tiny":
        points /= extreme**2 if space.dtype == "float32" else extreme
    elif kind == "huge":
        points *= extreme
    if space.metric == "haversine":
        points = np.fmod(points * (1e-5 if kind == "far clusters" else 40), [90, 360])
    return space.checked(points)
