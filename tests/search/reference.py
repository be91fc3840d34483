"""A float64 brute force in NumPy, and a comparison with it that allows for rounding but not for wrong ties."""

import numpy as np

from benchmarks.data.sphere import unit_vectors
from knnd.search.protocol import VisibleRows

ROUNDING = 1e-12


def table_of(vectors, hidden=None):
    """Hidden rows died at sequence 5. Every third other row dies at 9, which a reader at 7 must not notice."""
    died = np.zeros(len(vectors), np.int64)
    if hidden is not None:
        died[::3] = 9
        died[hidden] = 5
    return VisibleRows(vectors, died, 7, hidden is not None)


def _unit(vectors):
    vectors = vectors / np.abs(vectors).max(axis=-1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def true_distances(space, vectors, query):
    """The distances, and the absolute rounding error that this way of computing them may have."""
    vectors, query = vectors.astype(np.float64), query.astype(np.float64)
    if space.metric == "dot":
        return -(vectors * query).sum(axis=1), ROUNDING * np.abs(vectors * query).sum(axis=1)
    if space.metric == "cosine":
        chords = np.linalg.norm(_unit(vectors) - _unit(query), axis=1)
        return chords**2 / 2, 1e-14 * (chords + 1e-14)
    if space.metric == "haversine":
        points, point = unit_vectors(vectors), unit_vectors(query[None])
        angles = 2 * np.arctan2(np.linalg.norm(points - point, axis=1), np.linalg.norm(points + point, axis=1))
        return 6_371_008.8 * angles, np.full(len(vectors), 1e-7)
    gaps = np.abs(vectors - query) / np.array(space.divisors or 1.0)
    widest = gaps.max(axis=1, keepdims=True, initial=1e-300)
    p = space.p or {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[space.metric]
    return widest[:, 0] * np.linalg.norm(gaps / widest, p, axis=1), np.full(len(vectors), 1e-150)


def assert_same(found, expected):
    """To the last bit."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_exact(space, vectors, queries, request, found, candidates=None):
    """`candidates` masks the rows that may be returned."""
    candidates = np.ones(len(vectors), bool) if candidates is None else candidates
    radius = np.inf if request.radius is None else request.radius
    assert found.exact
    assert len(found.offsets) == len(queries) + 1
    assert found.offsets[-1] == len(found.rows) == len(found.distances)
    for query, start, stop in zip(queries, found.offsets, found.offsets[1:], strict=False):
        rows, reported = found.rows[start:stop], found.distances[start:stop]
        true, error = true_distances(space, vectors, query)
        error = error + ROUNDING * np.abs(true)
        assert candidates[rows].all()
        assert len(set(rows)) == len(rows) <= (request.k or len(vectors))
        assert (np.abs(reported - true[rows]) <= error[rows]).all()
        assert (reported <= radius).all()
        assert (np.lexsort((rows, reported)) == np.arange(len(rows))).all()
        left_out = candidates.copy()
        left_out[rows] = False
        is_full = len(rows) == request.k
        assert ((true + error)[left_out] >= (reported[-1] if is_full else radius)).all()
        if is_full:
            older_twins = (vectors[: rows[-1]] == vectors[rows[-1]]).all(axis=1)
            assert not (older_twins & left_out[: rows[-1]]).any()
