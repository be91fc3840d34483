"""The exact structures, by the names that the settings give them."""

from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Algorithm
from knnd.search.protocol import Structure, Tuning
from knnd.search.quantized.quantizer import can_be_quantized
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from knnd.search.tree.building import Shape, build_tree

_USUALLY_A_TREE = 12  # Dimensions.
_QUANTIZED_DIMENSION, _QUANTIZED_POINTS = 32, 256  # Below either, a plain scan is as fast.


def usual_algorithm(space: Space) -> Algorithm:
    """A rule of thumb, for when there is no time to look at the points."""
    return "kd_tree" if space.dimension <= _USUALLY_A_TREE and space.metric != "dot" else "brute"


def scans_quantized(space: Space) -> bool:
    """Whether brute force in this space tries quantised vectors."""
    return can_be_quantized(space) and space.dimension >= _QUANTIZED_DIMENSION


def build_exact(space: Space, tuning: Tuning, vectors: Floats, rows: Ints, may_compile: bool = True) -> Structure:
    """Build the exact structure that the tuning names, or the usual one.

    Without `may_compile`, it uses only the kernels that `build.warm` loads.
    """
    algorithm = usual_algorithm(space) if tuning.algorithm in ("auto", "hnsw") else tuning.algorithm
    if algorithm == "brute" and scans_quantized(space) and len(rows) >= _QUANTIZED_POINTS:
        scan = QuantizedScan.build(space, vectors, rows)
        if scan.beats_plain_scan:
            return scan
    return build_tree(space, Shape(algorithm, tuning.split, tuning.leaf_size), vectors, rows, may_compile)
