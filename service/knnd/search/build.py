"""Making search structures, as the index asks for them."""

from collections.abc import Callable, Mapping
from functools import partial

from knnd.model.arrays import Array, Floats, Ints
from knnd.search.graph.hnsw import Hnsw
from knnd.search.linear_scan import LinearScan
from knnd.search.pieces import Pieces, arrays_by_piece, kept_pieces
from knnd.search.protocol import SearchParams, Structure, Tuning
from knnd.search.quantized.scan import QuantizedScan, warm_quantized_scan
from knnd.search.selector import approximate
from knnd.search.selector.builders import build_exact, scans_quantized
from knnd.search.selector.exact import choose_exact
from knnd.search.selector.heads import with_heads
from knnd.search.space import Space
from knnd.search.tree.building import restore_tree, warm_trees
from knnd.search.tree.outline import describe_tree as describe_tree

_NO_TUNING = Tuning()


def linear_scan(space: Space, start: int, stop: int) -> Structure:
    """Rows start:stop, scanned as they were written. Costs nothing to make."""
    return LinearScan(space, range(start, stop), partial(build_exact, space, _NO_TUNING, may_compile=False))


def quick(space: Space, tuning: Tuning, vectors: Floats, rows: Ints) -> Structure:
    """An exact structure over some rows of the table `vectors`, chosen by rule of thumb. `rows` ascend."""
    return build_exact(space, tuning, vectors, rows)


def best(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    """The structure for the largest segment, chosen by measuring."""
    if tuning.recall < 1 and tuning.algorithm in ("auto", "hnsw"):
        return with_heads(approximate.choose(space, tuning, vectors, rows, previous, cancelled), vectors)
    parts, rest = kept_pieces(previous, rows)
    if not parts:
        return with_heads(choose_exact(space, tuning, vectors, rows, cancelled), vectors)
    if len(rest):
        parts.append(with_heads(build_exact(space, tuning._replace(algorithm="brute"), vectors, rest), vectors))
    return Pieces(parts) if len(parts) > 1 else parts[0]


def restore(space: Space, arrays: Mapping[str, Array]) -> Structure | None:
    """The structure that `Structure.arrays` saved. Its kind is told by the names of the arrays."""
    if pieces := arrays_by_piece(arrays):
        parts = [part for piece in pieces if (part := restore(space, piece)) is not None]
        return Pieces(parts) if len(parts) == len(pieces) else None
    if "links" in arrays:
        return Hnsw.restore(QuantizedScan.restore(space, arrays), arrays)
    if "fine_values" in arrays:
        return QuantizedScan.restore(space, arrays)
    return restore_tree(space, arrays) if "tree" in arrays else None


def next_query_seconds(structure: Structure, request: SearchParams | None) -> float:
    """A structure's `query_seconds` for the next such request. Only a graph's vary."""
    return structure.next_query_seconds(request) if request and isinstance(structure, Hnsw) else structure.query_seconds


def sample_bytes(structure: Structure) -> int:
    """The memory that a restricted structure keeps about its own queries."""
    return structure.sample_bytes if isinstance(structure, Hnsw) else 0


def warm(space: Space) -> None:
    """Compile, or load, what the first writes and searches need."""
    warm_trees(space)
    if scans_quantized(space):
        warm_quantized_scan(space)
