"""Kernels have no bounds checks, so a saved structure of another layout must never reach them.

If this fails, raise `STRUCTURES_LAYOUT` and add the new digest. Never change the digest of an existing version.
A change in what an array means, with its type and shape kept, needs a new version too, and no test can see it.
"""

import hashlib

import numpy as np

from knnd.search import build
from knnd.search.protocol import Tuning
from knnd.search.quantized.heads import Heads, Projection
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from knnd.storage.structures import STRUCTURES_LAYOUT

DIGESTS = {1: "47b135ac269f5d44", 2: "819909a601e51445"}
DIGESTS_WITH_HEADS = {2: "1e5aa9a856f9448d"}
MEASURED = {"settings", "children", "child_starts"}  # Their lengths depend on timings or on the data.


def structures():
    random, rows = np.random.default_rng(0), np.arange(1_000)
    for algorithm in ("kd_tree", "ball_tree", "brute"):
        yield build.quick(
            Space(3, "euclidean", "float64"), Tuning(algorithm, leaf_size=32), random.random((1_000, 3)), rows
        )
    space, vectors = Space(96, "euclidean", "float32"), random.random((1_000, 96), np.float32)
    yield QuantizedScan.build(space, vectors, rows, with_4bit=True)
    yield build.best(space, Tuning("hnsw", 0.9, m=8), vectors, rows, None, lambda: False)


def layout_of(structure):
    return [
        (name, "text" if array.dtype.kind == "U" else array.dtype.name, array.shape[name in MEASURED :])
        for name, array in sorted(structure.arrays().items())
    ]


def digest_of(layouts):
    return hashlib.sha256(layouts.encode()).hexdigest()[:16]


def test_the_layout_changes_only_with_its_version():
    layouts = repr(list(map(layout_of, structures())))
    assert digest_of(layouts) == DIGESTS[STRUCTURES_LAYOUT], layouts


def test_so_does_that_of_the_optional_heads():
    space, rows = Space(100, "euclidean", "float32"), np.arange(1_000)
    vectors = np.random.default_rng(0).random((1_000, 100), np.float32)
    scan = QuantizedScan.build(space, vectors, rows)
    scan.heads = Heads.build(Projection.onto(space, scan.quantizer, np.eye(100, 31)), vectors, rows, 10)
    layout = repr(layout_of(scan))
    assert digest_of(layout) == DIGESTS_WITH_HEADS[STRUCTURES_LAYOUT], layout
