from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import knnd


@pytest.fixture(scope="module")
def database():
    with knnd.open() as opened:
        yield opened


@pytest.fixture
def filled(database):
    """Makes an index in this process, and returns its methods. Further columns become metadata."""
    names = []

    def fill(vectors, labels=None, **columns):
        vectors, name = np.asarray(vectors, float), f"index-{len(names)}"
        database.create(name, vectors.shape[1])
        names.append(name)
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        metadata = [dict(zip(columns, row, strict=True)) for row in rows] or None
        database.write(name, vectors, labels=labels, metadata=metadata)
        methods = ("evaluate", "classify", "classify_batch", "configure", "describe", "write")
        return SimpleNamespace(**{method: partial(getattr(database, method), name) for method in methods})

    yield fill
    for name in names:
        database.drop(name)
