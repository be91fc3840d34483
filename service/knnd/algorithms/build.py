"""Making search structures, as the index asks for them."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from knnd.algorithms.candidates import build_exact
from knnd.algorithms.protocol import Request, Rows, Structure, Tuning
from knnd.algorithms.search import search
from knnd.algorithms.selector import choose_exact
from knnd.algorithms.space import Space
from knnd.algorithms.tree_building import Shape, build_tree, restore_tree
from knnd.algorithms.tree_view import describe_tree as describe_tree
from knnd.algorithms.unbuilt import Unbuilt
from knnd.arrays import Array, Floats, Ints
from knnd.kernels.simd import LANES

_NO_TUNING = Tuning()


def unbuilt(space: Space, start: int, stop: int) -> Structure:
    """Rows start:stop, scanned as they were written. Costs nothing to make."""
    return Unbuilt(space, range(start, stop), partial(build_exact, space, _NO_TUNING, may_compile=False))


def quick(space: Space, tuning: Tuning, vectors: Floats, rows: Ints) -> Structure:
    """An exact structure over some rows of the table `vectors`, chosen by rule of thumb. `rows` ascend."""
    return build_exact(space, tuning, vectors, rows)


def best(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    """The structure for the largest segment, chosen by measuring."""
    return choose_exact(space, tuning, vectors, rows, cancelled)


def restore(space: Space, tuning: Tuning, arrays: Mapping[str, Array]) -> Structure | None:
    return restore_tree(space, arrays) if "tree" in arrays else None


def warm(space: Space, tuning: Tuning) -> None:
    """Compile, or load, what the first writes and searches need."""
    vectors = space.checked(np.ones((2 * LANES, space.dimension)))
    rows = Rows(vectors, np.zeros(len(vectors), np.int64), 0, False)
    tree = build_tree(space, Shape("kd_tree", leaf_size=1), vectors, np.arange(len(vectors)))
    search(space, rows, [tree], vectors[:1], Request(radius=1.0))
    tree.turns_of(space.kernel_metric, vectors[:1].astype(np.float64))
