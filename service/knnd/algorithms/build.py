"""Making search structures, as the index asks for them."""

from collections.abc import Callable, Mapping

import numpy as np

from knnd.algorithms.protocol import Request, Rows, Structure, Tuning
from knnd.algorithms.search import search
from knnd.algorithms.space import Space
from knnd.algorithms.tree_building import Shape, build_tree, restore_tree
from knnd.algorithms.tree_view import describe_tree as describe_tree
from knnd.algorithms.unbuilt import Unbuilt
from knnd.arrays import Array, Floats, Ints
from knnd.kernels.simd import LANES


def unbuilt(space: Space, start: int, stop: int) -> Structure:
    shape = _usual_shape(space, Tuning())
    return Unbuilt(space, range(start, stop), lambda vectors, rows: build_tree(space, shape, vectors, rows))


def quick(space: Space, tuning: Tuning, vectors: Floats, rows: Ints) -> Structure:
    return build_tree(space, _usual_shape(space, tuning), vectors, rows, may_widen=True)


def best(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    return quick(space, tuning, vectors, rows)


def _usual_shape(space: Space, tuning: Tuning) -> Shape:
    algorithm = tuning.algorithm
    if algorithm in ("auto", "hnsw"):
        algorithm = "kd_tree" if space.dimension <= 12 and space.metric != "dot" else "brute"
    return Shape(algorithm, tuning.split, tuning.leaf_size)


def restore(space: Space, tuning: Tuning, arrays: Mapping[str, Array]) -> Structure | None:
    return restore_tree(space, arrays) if "tree" in arrays else None


def warm(space: Space, tuning: Tuning) -> None:
    """Compile, or load, what the first writes and searches need."""
    vectors = space.checked(np.ones((2 * LANES, space.dimension)))
    rows = Rows(vectors, np.zeros(len(vectors), np.int64), 0, False)
    tree = build_tree(space, Shape("kd_tree", leaf_size=1), vectors, np.arange(len(vectors)))
    search(space, rows, [tree], vectors[:1], Request(radius=1.0))
    tree.turns_of(space.kernel_metric, vectors[:1].astype(np.float64))
