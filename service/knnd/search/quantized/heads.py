"""The quantised heads of a scan's points. `kernels.quantized.heads` explains what a head is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from knnd.kernels.compiler.direct import Direct
from knnd.kernels.quantized.codes import BIAS, ERROR, QuantizedVectors, Quantizer
from knnd.kernels.quantized.heads import HEAD_STEP, project
from knnd.kernels.simd import LANES
from knnd.model.arrays import Array, Floats, Ints
from knnd.resources import threads
from knnd.search import buffers
from knnd.search.quantized.quantizer import empty_codes, quantize_queries
from knnd.search.space import Space

_ROWS_PER_TASK, _SAMPLE = 2_048, 256
_STRANGE_REST = 1.5  # Queries whose rests are this many times the points' lie off the axes: most pairs would survive.
_project = Direct(project)


class Projected(NamedTuple):
    """Some heads before they are quantised, and how far rounding may have moved each."""

    heads: Floats
    slacks: Floats

    @property
    def usual_rest(self) -> float:
        return float(np.sort(self.heads[:, -1])[len(self.heads) // 2])


@dataclass(frozen=True)
class Projection:
    """Turns vectors into heads."""

    space: Space
    quantizer: Quantizer  # That of the full codes.
    axes: Floats  # As `project` takes them.
    usual_rest: float = 0.0  # Taken off each rest, which would otherwise set its head's scale.

    @classmethod
    def onto(cls, space: Space, quantizer: Quantizer, columns: Floats) -> Self:
        """`columns` are orthonormal float64 axes, one fewer than a multiple of HEAD_STEP."""
        padded = np.pad(columns, ((0, -space.dimension % LANES), (0, 1)))
        axes = padded.reshape(len(padded), -1, HEAD_STEP).transpose(1, 0, 2)
        return cls(space, quantizer, buffers.aligned(axes, np.float32))

    @cached_property
    def head_space(self) -> Space:
        return Space(len(self.axes) * HEAD_STEP, "euclidean", "float32")

    @cached_property
    def _head_quantizer(self) -> Quantizer:
        centre = np.append(np.zeros(self.head_space.dimension - 1), self.usual_rest)
        return self.quantizer._replace(centre=centre, weights=np.ones_like(centre))

    def project(self, vectors: Floats, rows: Ints) -> Projected:
        """The heads of the int64 `rows` of `vectors`."""
        projected = Projected(np.empty((len(rows), self.head_space.dimension), np.float32), np.empty(len(rows)))
        moved, metric = np.zeros(self.axes.shape[1], np.float32), self.space.kernel_metric
        _project[vectors.itemsize](metric, self.quantizer, self.axes, vectors, rows, *projected, moved)
        return projected

    def quantize(self, projected: Projected) -> QuantizedVectors:
        """Codes whose errors include the slacks. Points and queries get the same."""
        heads, slacks = projected
        codes = quantize_queries(self.head_space, self._head_quantizer, heads, np.arange(len(heads)))
        codes.terms[:, BIAS] -= slacks * (slacks + 2 * codes.terms[:, ERROR])
        codes.terms[:, ERROR] += slacks
        return codes


@dataclass(frozen=True)
class Heads:
    """The heads of a scan's nodes."""

    projection: Projection
    codes: QuantizedVectors
    most_k: int  # For more neighbours, so many pairs survive that the heads would not pay.

    @classmethod
    def build(cls, projection: Projection, vectors: Floats, rows: Ints, most_k: int) -> Self:
        """Make the heads of the int64 `rows` of `vectors`, on every core."""
        sample = rows[:: 1 + len(rows) // _SAMPLE].copy()
        projection = replace(projection, usual_rest=projection.project(vectors, sample).usual_rest)
        codes = empty_codes(projection.head_space, len(rows))

        def fill(span: tuple[int, int]) -> None:
            part = slice(*span)
            codes.values[part], codes.terms[part], _ = projection.quantize(projection.project(vectors, rows[part]))

        threads.run(fill, threads.spans(len(rows), len(rows) // _ROWS_PER_TASK))
        return cls(projection, codes, most_k)

    @property
    def nbytes(self) -> int:
        return self.projection.axes.nbytes + self.codes.values.nbytes + self.codes.terms.nbytes

    def of_queries(self, queries: Floats, numbers: Ints) -> QuantizedVectors | None:
        """The heads of those queries, unless they are too unlike the points to gain by them."""
        projected = self.projection.project(queries, numbers)
        is_strange = projected.usual_rest > _STRANGE_REST * self.projection.usual_rest + 0.05
        return None if is_strange else self.projection.quantize(projected)

    def arrays(self) -> dict[str, Array]:
        return {
            "head_axes": self.projection.axes,
            "head_rest": np.asarray(self.projection.usual_rest),
            "head_values": self.codes.values,
            "head_terms": self.codes.terms,
            "head_most_k": np.asarray(self.most_k),
        }

    @classmethod
    def restore(cls, space: Space, quantizer: Quantizer, arrays: Mapping[str, Array]) -> Self:
        names = "axes", "rest", "values", "terms", "most_k"
        axes, rest, values, terms, most_k = (buffers.restored(arrays[f"head_{name}"]) for name in names)
        heads = cls(Projection(space, quantizer, axes, rest), QuantizedVectors(values, terms, False), most_k)
        none = heads.projection.project(np.empty((0, space.dimension), space.dtype), np.empty(0, np.int64))
        heads.projection.quantize(none)  # Or the first batch would wait for the kernels.
        return heads
