"""Seeded data of any shape, in float64 unless stated."""

import numpy as np

from benchmarks.data.store import Dataset


def uniform(count: int, dimension: int) -> Dataset:
    return Dataset(np.random.default_rng(1).random((count, dimension)))


def gaussian(count: int, dimension: int) -> Dataset:
    return Dataset(np.random.default_rng(2).standard_normal((count, dimension)))


def clustered(count: int, dimension: int, clusters: int = 100) -> Dataset:
    """Gaussian clusters, labelled by cluster, whose centres are spread four times as widely as their points."""
    random = np.random.default_rng(3)
    labels = random.integers(clusters, size=count)
    vectors = random.standard_normal((count, dimension))
    vectors += 4 * random.standard_normal((clusters, dimension))[labels]
    return Dataset(vectors, labels)


def low_rank(count: int, dimension: int, rank: int = 3) -> Dataset:
    """Gaussian points of `rank` dimensions, rotated into more."""
    random = np.random.default_rng(4)
    basis, _ = np.linalg.qr(random.standard_normal((dimension, rank)))
    return Dataset(random.standard_normal((count, rank)) @ basis.T)


def embedding_like(count: int, dimension: int, clusters: int = 1000, rank: int = 24, seed: int = 1) -> np.ndarray:
    """float32 clusters that touch, and vary along `rank` directions with a little noise on top, as embeddings do."""
    shape, draw = np.random.default_rng(0), np.random.default_rng(seed)
    centres = shape.standard_normal((clusters, dimension), np.float32)
    directions = shape.standard_normal((rank, dimension), np.float32) / np.float32(rank**0.5)
    points = draw.standard_normal((count, rank), np.float32) @ directions
    points += centres[draw.integers(clusters, size=count)]
    points += np.float32(0.2) * draw.standard_normal(points.shape, np.float32)
    return points
