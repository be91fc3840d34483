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
