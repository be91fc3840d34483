"""Some labelled points, and the right answers about them."""

import numpy as np

_random = np.random.default_rng(5)
VECTORS, QUERIES = _random.normal(size=(60, 3)), _random.normal(size=(4, 3))
LABELS = np.array(["red", "green", "blue"], object)[_random.integers(3, size=60)]
PRICES, YEARS = _random.uniform(1, 9, 60), 2000 + np.arange(60) % 7
METADATA = [{"price": price, "year": year} for price, year in zip(PRICES.tolist(), YEARS.tolist(), strict=True)]


def nearest(query, k=None, radius=np.inf, among=True, vectors=VECTORS):
    """The rows of the neighbours and their euclidean distances. `among` is a mask of the candidates."""
    distances = np.linalg.norm(vectors - query, axis=1)
    order = np.argsort(distances, kind="stable")
    rows = order[((distances <= radius) & among)[order]][:k]
    return rows, distances[rows]


def all_but(row):
    return np.arange(len(VECTORS)) != row


def weights_of(distances, weights):
    return 1 / distances if weights == "distance" else np.ones(len(distances))


def vote(rows, distances, weights="uniform"):
    """The winner, and each label's share. A tie goes to the label with the nearest member."""
    each = weights_of(distances, weights)
    shares = {label: each[LABELS[rows] == label].sum() / each.sum() for label in LABELS[rows]}
    return max(shares, key=shares.get), shares


def grouped(rows, values, k, size):
    """Of rows that are nearest first, `size` of each of the first k groups. A value of None is in no group."""
    groups = {}
    for row in rows.tolist():
        if values[row] is not None:
            groups.setdefault(values[row], []).append(row)
    return [row for members in list(groups.values())[:k] for row in members[:size]]


def diverse(rows, distances, k, diversity, vectors=VECTORS):
    """Of candidates that are nearest first, the k that maximal marginal relevance chooses."""
    gaps, chosen = np.linalg.norm(vectors[rows, None] - vectors[rows], axis=2), [0]
    while len(chosen) < min(k, len(rows)):
        scores = diversity * gaps[chosen].min(axis=0) - (1 - diversity) * distances
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
    return rows[chosen].tolist()
