"""Compiling the commonest kernels while the server is idle, so that a newcomer's first call need not wait."""

import numpy as np

from knnd.engine import planner
from knnd.engine.database import Database
from knnd.engine.plans import Target
from knnd.model import operations
from knnd.model.validation import validated

_CALLS = (
    (operations.CREATE_INDEX, {"name": "ahead", "dimension": 2}),
    (operations.WRITE_VECTORS, {"vectors": np.eye(2), "labels": ["a", "b"]}),
    (operations.CLASSIFY, {"vector": [0, 1]}),
)


def compile_ahead() -> None:
    """Make the README's first calls on a database of their own. With compiled kernels on disk, this only loads them."""
    with Database(None) as database:
        for operation, fields in _CALLS:
            planner.plan(operation, Target(database, "ahead"), validated(operation.request, fields)).run()
