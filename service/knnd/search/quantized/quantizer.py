"""Quantising points and queries. `kernels.quantized.codes` explains the scheme."""

import math

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.distance import metrics
from knnd.kernels.quantized.byte_products import STEP
from knnd.kernels.quantized.codes import QuantizedVectors, Quantizer, quantize
from knnd.model.arrays import Floats, Ints
from knnd.resources import threads
from knnd.search.buffers import aligned_empty
from knnd.search.space import Space

_SAMPLE = 512
_WORTH_ALIGNING = 16  # Queries.
_VALUES_PER_TASK = 1 << 20
_quantize = Direct(quantize)


def can_be_quantized(space: Space) -> bool:
    return space.kernel_metric.kind in (metrics.EUCLIDEAN, metrics.COSINE, metrics.DOT)


def likely_share(space: Space) -> float:
    """The share of a quantisation error that may lie along any one direction: three standard deviations."""
    return min(1.0, 3 / math.sqrt(space.dimension))


def fit_quantizer(space: Space, vectors: Floats, rows: Ints) -> Quantizer:
    """Fit the centre and the scale to a sample. Its furthest tenth is left out, so that outliers spoil no others."""
    size = min(len(rows), _SAMPLE, max(16, (_VALUES_PER_TASK >> 3) // space.dimension))
    sample = vectors[rows[np.arange(size) * len(rows) // size]].astype(np.float64)
    divisors = np.array(space.divisors or np.ones(space.dimension))
    if space.metric == "cosine":
        sample /= np.abs(sample).max(axis=1, keepdims=True)
        sample /= np.linalg.norm(sample, axis=1, keepdims=True)
    spreads = np.abs((sample - sample.mean(axis=0)) / divisors).sum(axis=1)
    sample = sample[np.argsort(spreads)[: size - size // 10]]
    centre = sample.mean(axis=0)
    unit = max(float(np.median(np.linalg.norm((sample - centre) / divisors, axis=1))), 1e-140)
    offset = math.hypot(*centre) if space.metric == "dot" else 0.0
    unit = max(unit, offset * 1e-6, 1e-9 * (space.metric == "cosine"))
    least_error = (1e-13 if space.metric == "cosine" else 1e-150 + offset * 2**-17) / unit
    with np.errstate(over="ignore"):
        return Quantizer(centre, 1 / unit / divisors, unit, least_error)


def empty_codes(space: Space, count: int, is_4bit: bool = False) -> QuantizedVectors:
    values = aligned_empty((count, _width(space) >> is_4bit), np.uint8)
    return QuantizedVectors(values, aligned_empty((count, 4), np.float32), is_4bit)


def quantize_points(
    space: Space, quantizer: Quantizer, vectors: Floats, rows: Ints, is_4bit: bool = False
) -> QuantizedVectors:
    """Quantise the int64 `rows` of `vectors`, on every core."""
    width, (values, terms, _) = _width(space), empty_codes(space, len(rows), is_4bit)

    def fill(span: tuple[int, int]) -> None:
        part, moved = slice(*span), np.zeros(width, np.float32)
        codes = QuantizedVectors(values[part], terms[part], is_4bit)
        _quantize[vectors.itemsize](space.kernel_metric, quantizer, vectors, rows[part], False, codes, moved)

    threads.run(fill, threads.spans(len(rows), len(rows) * width // _VALUES_PER_TASK))
    return QuantizedVectors(values, terms, is_4bit)


def quantize_queries(space: Space, quantizer: Quantizer, queries: Floats, numbers: Ints) -> QuantizedVectors:
    width = _width(space)
    if len(numbers) >= _WORTH_ALIGNING:
        codes = empty_codes(space, len(numbers))
    else:
        values, terms = np.empty((len(numbers), width), np.uint8), np.empty((len(numbers), 4), np.float32)
        codes = QuantizedVectors(values, terms, False)
    _quantize[queries.itemsize](
        space.kernel_metric, quantizer, queries, numbers, True, codes, np.zeros(width, np.float32)
    )
    return codes


def _width(space: Space) -> int:
    return -(-space.dimension // STEP) * STEP
