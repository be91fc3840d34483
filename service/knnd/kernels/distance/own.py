"""How far a vector is from itself, which under DOT is not 0."""

from knnd.kernels.compiler.jit import keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import Metric, distance, prepare_query
from knnd.model.arrays import Floats


@kernel
def own_distances(metric: Metric, vectors: Floats, distances: Floats) -> None:
    keep_loops_rolled()
    for row in range(len(vectors)):
        distances[row] = distance(metric, prepare_query(metric, vectors[row]), vectors[row])
