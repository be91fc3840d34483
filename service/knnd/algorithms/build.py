"""Making search structures, as the index asks for them."""

from collections.abc import Callable, Mapping
from functools import partial

from knnd.algorithms import approximate
from knnd.algorithms.candidates import build_exact, scans_codes
from knnd.algorithms.code_scan import CodeScan, warm_code_scan
from knnd.algorithms.hnsw import Hnsw
from knnd.algorithms.protocol import Structure, Tuning
from knnd.algorithms.selector import choose_exact
from knnd.algorithms.space import Space
from knnd.algorithms.tree_building import restore_tree, warm_trees
from knnd.algorithms.tree_view import describe_tree as describe_tree
from knnd.algorithms.unbuilt import Unbuilt
from knnd.arrays import Array, Floats, Ints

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
    if tuning.recall < 1 and tuning.algorithm in ("auto", "hnsw"):
        return approximate.choose(space, tuning, vectors, rows, previous, cancelled)
    return choose_exact(space, tuning, vectors, rows, cancelled)


def restore(space: Space, tuning: Tuning, arrays: Mapping[str, Array]) -> Structure | None:
    if "links" in arrays:
        return Hnsw.restore(CodeScan.restore(space, arrays), arrays)
    if "fine_values" in arrays:
        return CodeScan.restore(space, arrays)
    return restore_tree(space, arrays) if "tree" in arrays else None


def warm(space: Space, tuning: Tuning) -> None:
    """Compile, or load, what the first writes and searches need."""
    warm_trees(space)
    if scans_codes(space):
        warm_code_scan(space)
