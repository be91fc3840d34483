"""The working memory of a quantised scan of many queries."""

import numpy as np

from knnd.kernels.quantized.byte_products import GROUP, STRETCH, TILE
from knnd.kernels.quantized.codes import QuantizedVectors
from knnd.kernels.quantized.shortlists import Panels
from knnd.kernels.simd import LANES
from knnd.model.arrays import Array
from knnd.search.buffers import aligned_empty
from knnd.search.space import Space


def new_panels(heads: QuantizedVectors, dimension: int, space: Space) -> Panels:
    """Empty panels for the queries that have these heads, or codes, of `dimension` coordinates."""
    count, stretches = -(-len(heads.values) // LANES), -(-dimension // STRETCH)
    return Panels(
        heads,
        words=_zeros(np.int32, count, -(-dimension // 4), LANES),
        starts=_zeros(np.int32, count, stretches, LANES),
        products=_zeros(np.int32, (stretches + 1) * TILE * LANES),
        tests=_zeros(np.float32, count, 4, LANES),
        scores=_zeros(np.float32, TILE, count * LANES),
        near=np.zeros((TILE, -(-count // 4) * 4), np.uint16),
        survivors=np.zeros(count * LANES + GROUP, np.uint32),
        point=aligned_empty((space.dimension,), np.float64),
    )


def _zeros(dtype: type, *shape: int) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


NO_PANELS = new_panels(QuantizedVectors(np.empty((0, 0), np.uint8), np.empty((0, 4), np.float32), False), 0, Space(0))
