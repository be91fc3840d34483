"""Reading and judging HTTP answers."""

import numpy as np


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status=422, mentions=""):
    """Check a problem document, and return its code."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem.keys() == {"status", "title", "code", "detail"}
    assert problem["status"] == status
    assert mentions in problem["detail"]
    return problem["code"]


def ids_of(answer):
    return [neighbor["id"] for neighbor in answer["neighbors"]]


def distances_of(answer):
    return [neighbor["distance"] for neighbor in answer["neighbors"]]


def nearest(points, queries, k):
    """Rows and euclidean distances by brute force, ties to the lower row."""
    distances = np.sqrt(((queries[:, None] - points[None]) ** 2).sum(axis=2))
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return rows, np.take_along_axis(distances, rows, axis=1)
