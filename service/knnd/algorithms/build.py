"""Making search structures, as the index asks for them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from knnd.algorithms.protocol import Request, Rows, Structure, Tuning
from knnd.algorithms.search import search
from knnd.algorithms.space import Space
from knnd.algorithms.unbuilt import Unbuilt
from knnd.arrays import Array, Floats, Ints


def unbuilt(space: Space, start: int, stop: int) -> Structure:
    return Unbuilt(space, range(start, stop))


def quick(space: Space, tuning: Tuning, vectors: Floats, rows: Ints) -> Structure:
    return Unbuilt(space, rows)


def best(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    return quick(space, tuning, vectors, rows)


def restore(space: Space, tuning: Tuning, arrays: Mapping[str, Array]) -> Structure | None:
    return Unbuilt(space, arrays["unbuilt_rows"]) if "unbuilt_rows" in arrays else None


def warm(space: Space, tuning: Tuning) -> None:
    vectors = space.checked(np.ones((1, space.dimension)))
    rows = Rows(vectors, np.zeros(1, np.int64), 0, False)
    search(space, rows, [unbuilt(space, 0, 1)], vectors, Request(radius=1.0))


def describe_tree(structure: Structure, depth: int) -> dict[str, Any]:
    return {"algorithm": structure.plan.algorithm, "root": None}
