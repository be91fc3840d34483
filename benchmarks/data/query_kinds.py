"""Points with queries that are like them and with queries that are not, to put a recall target to the test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.data.sentences import minilm


class QueryKinds(NamedTuple):
    metric: str
    points: np.ndarray
    like: np.ndarray
    unlike: np.ndarray


def twins(count: int, queries: int) -> QueryKinds:
    """Rank 12 in 64 dimensions, each point stored twice. The unlike queries are means of three points."""
    random = np.random.default_rng(1)
    vectors = random.standard_normal((count // 2 + queries, 12)) @ random.standard_normal((12, 64))
    points = np.repeat(vectors[queries:], 2, axis=0)
    return QueryKinds("euclidean", points, vectors[:queries], _means_of_three(points, queries))


def clusters(count: int, queries: int) -> QueryKinds:
    """Separate Gaussian clusters. The unlike queries lie in none of them."""
    random = np.random.default_rng(2)
    centres = 4 * random.standard_normal((100, 64))
    vectors = centres[random.integers(100, size=count + queries)] + random.standard_normal((count + queries, 64))
    return QueryKinds("euclidean", vectors[queries:], vectors[:queries], 4 * random.standard_normal((queries, 64)))


def uneven_dot(count: int, queries: int) -> QueryKinds:
    """Positive vectors of very uneven length. The unlike queries have either sign."""
    random, total = np.random.default_rng(3), count + queries
    vectors = random.random((total, 16)) ** 3 @ random.random((16, 64)) ** 3 * random.lognormal(0, 1, (total, 1))
    return QueryKinds("dot", vectors[queries:], vectors[:queries], random.standard_normal((queries, 64)))


def means(count: int, queries: int) -> QueryKinds:
    """Touching clusters of rank 16 in 128 dimensions. The unlike queries are means of three points."""
    random, total = np.random.default_rng(4), count + queries
    vectors = random.standard_normal((total, 16)) @ random.standard_normal((16, 128)) / 4
    vectors += random.standard_normal((200, 128))[random.integers(200, size=total)]
    return QueryKinds("cosine", vectors[queries:], vectors[:queries], _means_of_three(vectors[queries:], queries))


def titles(count: int, queries: int) -> QueryKinds:
    """MiniLM passages. The unlike queries are titles."""
    vectors = minilm()
    return QueryKinds("cosine", vectors["passage"][:count], vectors["passage"][-queries:], vectors["title"][:queries])


def questions(count: int, queries: int) -> QueryKinds:
    """MiniLM passages. The unlike queries are questions."""
    return titles(count, queries)._replace(unlike=minilm()["question"][:queries])


def _means_of_three(points: np.ndarray, queries: int) -> np.ndarray:
    return points[np.random.default_rng(0).integers(len(points), size=(queries, 3))].mean(axis=1)


GENERATED: tuple[Callable[[int, int], QueryKinds], ...] = (twins, clusters, uneven_dot, means)
