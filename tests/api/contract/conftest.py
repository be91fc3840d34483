"""The contract holds for any server and any number of shards.

These tests reach a server only through `http`, `server`, `create_index`, `new_name` and `index_defaults`.
"""

import pytest

from tests.api.answers import ok


@pytest.fixture
def fill(http, create_index):
    """Creates an index with these vectors, and returns its path."""

    def create(vectors, ids=None, labels=None, metadata=None, **settings):
        vectors = vectors.tolist() if hasattr(vectors, "tolist") else vectors
        index = create_index(len(vectors[0]), **settings)
        ok(http.post(f"{index}/vectors", json={"vectors": vectors, "ids": ids, "labels": labels, "metadata": metadata}))
        return index

    return create


@pytest.fixture
def six(fill):
    vectors = [[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]]
    return fill(vectors, labels=[1, 1, 0, 0, 1, 1], metadata=[{"year": 2020 + i} for i in range(6)])


@pytest.fixture
def contents(http):
    """Everything that an index holds."""
    return lambda index: ok(http.post(f"{index}/vectors/list", json={"limit": 10_000}))
