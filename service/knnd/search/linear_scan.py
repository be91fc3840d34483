"""Rows that have no structure: the newest writes, or the few that a filter lets through."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.search.protocol import Choice, QueryBatch, Structure
from knnd.search.rerank import rerank_candidates
from knnd.search.space import Space

Builder = Callable[[Floats, Ints], Structure]

_BUILD_OVERHEAD = 100e-6  # Seconds.
_SCANS_PER_BUILD = 10
_QUICKLY_BUILT = 1 << 18  # Coordinates.
_WORTH_BUILDING = 32  # Rows.


class LinearScan:
    """Scans its rows as written, until the scans have cost as much as `builder` would. Then it builds, once."""

    plan = Choice("brute", "These points are scanned as they were written.")

    def __init__(self, space: Space, rows: Ints | range, builder: Builder | None = None) -> None:
        self._space, self._given, self._builder = space, rows, builder
        self.count = len(rows)
        self._built: Structure | None = None
        self._seconds_spent = 0.0
        self._lock = threading.Lock()
        per_value = 10e-9 if space.metric == "minkowski" else 0.3e-9
        self.query_seconds = len(rows) * (5e-9 + space.dimension * per_value)
        # No single query should wait for a long build: that is left to a batch that repays it alone.
        self._builds_quickly = self.count * space.dimension <= _QUICKLY_BUILT

    @cached_property
    def _rows(self) -> Ints:
        rows = self._given
        return np.arange(rows.start, rows.stop, dtype=np.int32) if isinstance(rows, range) else rows.astype(np.int32)

    @property
    def nbytes(self) -> int:
        return 4 * self.count + (self._built.nbytes if self._built else 0)

    def search(self, batch: QueryBatch) -> bool:
        """Rerank every row, or hand over to the built structure. The search that makes building pay also builds."""
        if self._built is None and self._builder and self.count >= _WORTH_BUILDING:
            self._seconds_spent = self._seconds_spent * self._builds_quickly + self.query_seconds * len(batch.queries)
            if self._seconds_spent > _BUILD_OVERHEAD + _SCANS_PER_BUILD * self.query_seconds:
                self._build(self._builder, batch.rows.vectors)
        if self._built is not None:
            return self._built.search(batch)
        rerank_candidates(batch, self._rows)
        return True

    def _build(self, builder: Builder, vectors: Floats) -> None:
        with self._lock:
            if self._built is None:
                self._built = builder(vectors, self._rows)
                self.query_seconds = self._built.query_seconds

    def restricted(self, mask: Mask) -> Structure:
        return LinearScan(self._space, self._rows[mask[self._rows]], self._builder)

    def renumbered(self, new_rows: Ints) -> Structure:
        rows = new_rows[self._rows]
        return LinearScan(self._space, rows[rows >= 0], self._builder)

    def arrays(self) -> dict[str, Array]:
        return {}
